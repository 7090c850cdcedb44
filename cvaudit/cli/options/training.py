"""The options of `cvaudit.config.training`."""

from cvaudit.cli.options.group import Group, Option

ARCHITECTURES = "resnet6, resnet8, resnet18, convnext-mini, convnext-atto, convnext-tiny"

NETWORK = Group(
    "Network",
    [
        Option("arch", f"{ARCHITECTURES}.", "NAME"),
        Option("complex", "With complex layers."),
        Option("real", "With real layers, on the real and imaginary parts."),
        Option("width", "Multiplies the widths of all layers.", "X", "1"),
        Option("match", "What a complex network shares with the real one: parameters, width.", "WHAT", "parameters"),
        Option("norm", "Of a complex network: split, whitening.", "NAME", "split"),
        Option("activation", "Of a complex network: split, modrelu, cardioid.", "NAME", "split"),
        Option("init", "Start as a real network: twin (a fresh one), timm:NAME, or a checkpoint.", "FROM"),
        Option("dims", "1 for signals, 2 for images.", "N", "from the shape"),
    ],
)

TRAINING = Group(
    "Training",
    [
        Option("epochs", "Passes over the data.", "N", "25"),
        Option("batch_size", "Samples in one step.", "N", "32"),
        Option("learning_rate", "Adam's, at its peak.", "X", "by --arch"),
        Option("schedule", "Of the learning rate: cosine, constant.", "NAME", "cosine"),
        Option("weight_decay", "Decoupled, as in AdamW.", "X", "0"),
        Option("validation", "The share held out, in whole groups, to choose the epoch.", "X", "0.1"),
        Option("class_weights", "balanced, none, or one number for each class.", "LIST", "balanced"),
        Option("augment", "Any of phase, flip, shift; or none.", "LIST", "shift"),
        Option("adversarial", "Train on attacked samples. EPS is in the threat's units.", "THREAT:EPS"),
        Option("adversarial_steps", "Of that attack.", "N", "3"),
        Option("precision", "mixed: bfloat16 inside the blocks, if the device has it. Or float32.", "NAME", "mixed"),
        Option("seed", "For the weights, the split and the order.", "N", "0"),
    ],
)

SAVING = Group(
    "Results",
    [
        Option("out", "The checkpoint: .safetensors or .pt.", "FILE", "ARCH-KIND.safetensors"),
        Option("overwrite", "Replace --out, and another training's resume file."),
    ],
)

STUDY = Group(
    "Study",
    [
        Option("test_data", "The samples to audit on; --data is for training.", "PATH"),
        Option("test_labels", "As --labels, for those.", "PATH"),
        Option("test_split", "As --split, for those.", "NAME"),
        Option("arch", f"Any of {ARCHITECTURES}.", "LIST", "resnet8,convnext-mini"),
        Option("seeds", "How often each network is trained.", "N", "3"),
        Option("training_eps", "Of adversarial training, in the data's units.", "X", "4% of the typical RMS"),
        Option("phase_training", "Which also get phase-adversarial training: resnets, all, none.", "WHICH", "resnets"),
        Option("out", "Receives networks, audits, report.md and figures.", "DIR", "cvaudit-study"),
        Option("overwrite", "Replace another study in --out."),
    ],
)
