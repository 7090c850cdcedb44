"""The options of `cvaudit.config.model`."""

from cvaudit.choices import InputForm
from cvaudit.cli.options.group import Group, Option

MODEL = Group(
    "Model",
    [
        Option(
            "model", "FILE.py:NAME, MODULE:NAME, timm:NAME or torchvision:NAME; 'NAME(a=1)' passes arguments.", "SPEC"
        ),
        Option("weights_key", "Which weights, if the checkpoint has several sets.", "KEY"),
        Option("trust_checkpoint", "Load a pickled module, TorchScript or .pt2, which can run code."),
        Option("input", f"What the network takes: {', '.join(InputForm)}.", "FORM", "complex"),
        Option("input_mean", "Subtracted from the network's input channels.", "LIST"),
        Option("input_std", "Then divides them. Epsilon keeps its units.", "LIST"),
        Option("output", "Its scores: a key or index, then abs, real or imag if complex.", "LIST"),
    ],
)
