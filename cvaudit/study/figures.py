"""The paper's Figures 3 and 4, and one that compares the trainings. Each row shows the same networks three ways."""

from collections.abc import Callable, Iterator
from itertools import product

from cvaudit.choices import THREAT_NAMES
from cvaudit.reports.figure import Curve, Panel
from cvaudit.study.curves import Curves, Network
from cvaudit.study.record import KINDS, PLAIN, TRAININGS

COLUMNS = {"one step": ("fgsm", "ffgsm"), "iterative": ("ifgsm", "mifgsm"), "our search": ("",)}

_Rivals = dict[str, tuple[Network, str]]
"""By name: a network and a threat."""


def _real_against_complex(curves: Curves) -> Iterator[Panel]:
    for training, arch in product(TRAININGS, curves.archs):
        rivals = {kind: (Network(arch, kind, training), "regular") for kind in KINDS}
        yield from _row(curves, f"{arch}, {training} training", rivals)


def _threat_against_threat(curves: Curves) -> Iterator[Panel]:
    for arch, kind in product(curves.archs, KINDS):
        yield from _row(curves, f"{arch}, {kind}", {name: (Network(arch, kind, PLAIN), name) for name in THREAT_NAMES})


def _training_against_training(curves: Curves) -> Iterator[Panel]:
    for arch, kind in product(curves.archs, KINDS):
        yield from _row(curves, f"{arch}, {kind}", {name: (Network(arch, kind, name), "phase") for name in TRAININGS})


FIGURES: dict[str, tuple[str, Callable[[Curves], Iterator[Panel]]]] = {
    "figure-3.svg": ("Figure 3: real and complex networks under regular attacks", _real_against_complex),
    "figure-4.svg": ("Figure 4: regular, phase and magnitude attacks on plain networks", _threat_against_threat),
    "trainings.svg": ("Plain, regular and phase training under phase attacks", _training_against_training),
}
"""By file name: the caption, and what makes the panels."""


def _row(curves: Curves, title: str, rivals: _Rivals) -> Iterator[Panel]:
    """Lines are means over seeds. The solid ones have a band that spans the seeds."""
    trained = {name: rival for name, rival in rivals.items() if rival[0] in curves.networks}
    for column, methods in COLUMNS.items() if trained else ():
        lines = []
        for (colour, name), (dash, method) in product(enumerate(trained), enumerate(methods)):
            network, threat = trained[name]
            seeds = curves.normalised(network, f"{threat}:{method}" if method else threat)
            band = None if dash else (seeds.min(0).tolist(), seeds.max(0).tolist())
            label = f"{name} {method.upper()}".strip()
            lines.append(Curve(label, curves.eps, seeds.mean(0).tolist(), band, colour, dash))
        yield Panel(f"{title}: {column}", lines)
