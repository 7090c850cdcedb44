"""The paper's Figures 3 and 4, and one that compares the trainings. Lines are means over seeds; bands span them."""

from collections.abc import Callable
from itertools import product

from cvaudit.choices import PAPER_METHODS, THREAT_NAMES
from cvaudit.reports.figure import Curve, Panel
from cvaudit.study.curves import Curves, Network
from cvaudit.study.record import KINDS, PLAIN

_METHODS = (None, *PAPER_METHODS)
"""None is our search."""
_TRAININGS = (PLAIN, "regular", "phase")


def real_against_complex(curves: Curves) -> list[Panel]:
    panels = []
    for training, arch in product(_TRAININGS, curves.archs):
        if Network(arch, "real", training) in curves.networks:
            lines = [
                _line(
                    curves, Network(arch, kind, training), "regular", method, f"{kind}, {_name(method)}", colour, dash
                )
                for (colour, method), (dash, kind) in product(enumerate(_METHODS), enumerate(reversed(KINDS)))
            ]
            panels.append(Panel(f"{arch}, {training} training", lines))
    return panels


def threat_against_threat(curves: Curves) -> list[Panel]:
    panels = []
    for kind, arch in product(KINDS, curves.archs):
        lines = [
            _line(curves, Network(arch, kind, PLAIN), threat, method, f"{threat} {_name(method)}", colour, dash)
            for (colour, method), (dash, threat) in product(enumerate(_METHODS), enumerate(THREAT_NAMES))
        ]
        panels.append(Panel(f"{arch}, {kind}", lines))
    return panels


def training_against_training(curves: Curves) -> list[Panel]:
    panels = []
    for kind, arch in product(KINDS, curves.archs):
        lines = [
            _line(curves, Network(arch, kind, training), "phase", None, f"{training} training", colour, 0)
            for colour, training in enumerate(_TRAININGS)
            if Network(arch, kind, training) in curves.networks
        ]
        panels.append(Panel(f"{arch}, {kind}: phase search", lines))
    return panels


FIGURES: dict[str, tuple[str, Callable[[Curves], list[Panel]]]] = {
    "figure-3.svg": ("Figure 3: real and complex networks under regular attacks", real_against_complex),
    "figure-4.svg": ("Figure 4: regular, phase and magnitude attacks on plain networks", threat_against_threat),
    "trainings.svg": ("What each training does against phase attacks", training_against_training),
}
"""By file name: the caption, and what makes the panels."""


def _name(method: str | None) -> str:
    return method.upper() if method else "search"


def _line(
    curves: Curves, network: Network, threat: str, method: str | None, name: str, colour: int, dash: int
) -> Curve:
    """Only the search has a band: fifteen would hide each other."""
    seeds = curves.normalised(network, f"{threat}:{method}" if method else threat)
    band = None if method else (seeds.min(0).tolist(), seeds.max(0).tolist())
    return Curve(name, curves.eps, seeds.mean(0).tolist(), band, colour, dash)
