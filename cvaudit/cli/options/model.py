"""The options of `cvaudit.config.model`."""

from cvaudit.choices import InputForm
from cvaudit.cli.options.group import Group, Option

MODEL = Group(
    "Model",
    [
        Option("model", "What builds the network: FILE.py:NAME or MODULE:NAME.", "SPEC"),
        Option("input", f"What the network takes: {', '.join(InputForm)}.", "FORM", "complex"),
        Option("input_mean", "Subtracted from the network's input channels.", "LIST"),
        Option("input_std", "Then divides them. Epsilon keeps its units.", "LIST"),
        Option("output", "Its scores: a key or index, then abs, real or imag if complex.", "LIST"),
    ],
)
