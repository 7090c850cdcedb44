"""A study's measurements, gathered over seeds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cvaudit.results.metrics import CLEAN, NORMALISED, Metrics
from cvaudit.results.summary import Summary
from cvaudit.study.record import Member

Floats = NDArray[np.float64]


class Network(NamedTuple):
    """The members that differ only in their seed."""

    arch: str
    kind: str
    training: str


class Curves:
    def __init__(self, summaries: Mapping[Member, Summary]) -> None:
        self._seeds: dict[Network, list[Metrics]] = {}
        for member, summary in summaries.items():
            self._seeds.setdefault(Network(member.arch, member.kind, member.training), []).append(Metrics(summary))
        self.networks = list(self._seeds)
        self.archs = list(dict.fromkeys(network.arch for network in self.networks))
        first = self._seeds[self.networks[0]][0]
        self.eps = [first.summary.results[row].eps for row in first.attacks["regular"]]
        self.metric = first.headline
        """Accuracy, balanced if the classes are uneven."""

    def clean(self, network: Network) -> Floats:
        """One value for each seed."""
        return np.array([metrics.read(self.metric, [CLEAN]).values[0] for metrics in self._seeds[network]])

    def normalised(self, network: Network, attack: str) -> Floats:
        """The share of the clean figure that is left, shaped (seeds, epsilons)."""
        metric, nothing = NORMALISED[self.metric], np.zeros(len(self.eps))
        seeds = self._seeds[network]
        return np.array([m.read(metric, m.attacks[attack]).values if m.has(metric, CLEAN) else nothing for m in seeds])

    def score(self, network: Network, threat: str, methods: Sequence[str] = ()) -> Floats:
        """For each seed, the mean height of the search's curve, or of the curves of these methods of the paper's."""
        attacks = [f"{threat}:{method}" for method in methods] or [threat]
        scores: Floats = np.mean([self.normalised(network, attack) for attack in attacks], (0, 2))
        return scores
