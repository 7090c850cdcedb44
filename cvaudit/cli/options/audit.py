"""The options of `cvaudit.config.audit`."""

from cvaudit.choices import STRUCTURED_THREATS, Effort
from cvaudit.cli.options.group import Group, Option

ATTACKS = Group(
    "Attacks",
    [
        Option(
            "attacks",
            "regular, phase, magnitude: our strongest search. THREAT:fgsm, :ffgsm, :ifgsm, :mifgsm: one of the "
            "paper's attacks. paper: all twelve. THREAT:noise: one random draw. "
            f"{', '.join(STRUCTURED_THREATS)}: structured phase errors.",
            "LIST",
            "regular,phase,magnitude",
        ),
        Option("eps", "How far an element may move, in the data's units.", "LIST", "from the data"),
        Option("angles", "How far a structured threat may turn an element, in degrees.", "LIST", "1 to 180"),
        Option("domain", "kspace: move the elements of the input's Fourier transform.", "NAME", "data"),
        Option("axes", "A sample's axes of space or time, counted from 0.", "LIST", "all but channels"),
        Option("effort", f"Of the search: {', '.join(Effort)}.", "EFFORT", "standard"),
        Option("metric", "auroc: also find each sample's worst score. Two classes; costlier.", "NAME"),
        Option("threshold", "Two classes: the probability above which class 1 is the answer.", "P", "0.5"),
        Option("steps", "Of the paper's iterative attacks.", "N", "10"),
        Option("alpha", "Their step, as a share of epsilon.", "X", "0.25"),
        Option("beta", "The weight of MIFGSM's momentum.", "X", "1"),
        Option("limit", "Audit a random subset; classes keep their shares.", "N"),
        Option("seed", "For random starts and --limit.", "N", "0"),
    ],
)

RESULTS = Group(
    "Results",
    [
        Option("out", "Receives summary.json and the reports.", "DIR", "one in cvaudit-runs"),
        Option("overwrite", "Replace another audit in --out."),
        Option("policy", "Rules that decide the exit code, as in `gate`.", "FILE"),
        Option("baseline", "The summary that a rule's max_drop is measured against.", "FILE"),
        Option("gallery", "Show the most fragile samples in the report. It then holds your data."),
        Option("save_examples", "Keep the breaks, for `verify`."),
    ],
)

RANKS = Group("Running", [Option("devices", "Share the work between GPUs: all, or their numbers.", "LIST")])

RUNNING = Group(
    "Running",
    [
        Option("device", "auto, cpu, cuda or cuda:N.", "DEVICE", "auto"),
        Option("batch_size", "Samples in one pass.", "N", "from size and memory"),
        Option("eager", "Make no fast copy of the model."),
        Option("config", "A YAML file of options. The command line wins.", "FILE"),
    ],
)
