"""What one attack established about some samples."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.auditing.diagnostics import Doubt
from cvaudit.choices import Attack
from cvaudit.threats import counts_for


@dataclass(frozen=True)
class Verdict:
    """Every mask is (samples, levels)."""

    broken: Tensor
    doubts: dict[Doubt, Tensor]
    """They matter only where a sample is not broken."""
    example_level: Tensor
    example: Tensor
    """Each sample's smallest break that this attack found itself; the number of levels and any point if none."""

    def in_doubt(self) -> Tensor:
        """For each sample, whether it is neither broken nor robust at some level."""
        return (torch.stack(list(self.doubts.values())).any(0) & ~self.broken).any(1)

    def break_from(self, known_level: Tensor) -> None:
        """Mark each sample broken from this level or its example's, whichever is lower, upwards."""
        levels = torch.arange(self.broken.shape[1], device=self.broken.device)
        self.broken.copy_(levels >= known_level.minimum(self.example_level)[:, None])

    def add_examples(self, level: Tensor, points: Tensor) -> None:
        """Keep those that are smaller."""
        lower = level < self.example_level
        self.example_level[lower], self.example[lower] = level[lower], points[lower]

    def revise(self, rows: Tensor, later: "Verdict") -> None:
        """Take the doubts of a later attack on these samples, and the breaks of both.

        Distrust of the gradient stays: it comes from a check of a few samples, which a repeat could pass by luck.
        """
        self.broken[rows] |= later.broken
        for doubt, mask in self.doubts.items():
            mask[rows] = later.doubts[doubt] | (mask[rows] & (doubt is Doubt.GRADIENT_MISLEADS))
        lower = later.example_level < self.example_level[rows]
        self.example_level[rows[lower]], self.example[rows[lower]] = later.example_level[lower], later.example[lower]


def known_level(attack: Attack, verdicts: dict[Attack, Verdict], none: Tensor) -> Tensor:
    """A break counts at every larger epsilon, whichever attack found it and in whichever narrower threat."""
    found = (lowest_level(v.broken) for other, v in verdicts.items() if counts_for(other.threat, attack.threat))
    return torch.stack([none, *found]).amin(0)


def spread_breaks(verdicts: dict[Attack, Verdict]) -> None:
    """Let the searches' new examples count wherever they do."""
    searches = {attack: verdict for attack, verdict in verdicts.items() if not attack.method}
    for attack, verdict in [*searches.items()] * 2:  # once for its own, and once for those of the others
        verdict.break_from(known_level(attack, verdicts, verdict.example_level))


def lowest_level(broken: Tensor) -> Tensor:
    """Of each sample's breaks; the number of levels if it has none."""
    levels = torch.arange(broken.shape[1], device=broken.device)
    return torch.where(broken, levels, len(levels)).amin(1)
