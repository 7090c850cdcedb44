"""Keeping track of how near an attempt has come to a break."""

import torch
from torch import Tensor

from cvaudit.attacks.loop import Iterate


class Progress:
    """Progress is the share of a rival's deficit that has been made up: 0 at the clean input, 1 at a break.

    `classes` and `deficits` describe all of each sample's rivals.
    """

    def __init__(self, classes: Tensor, deficits: Tensor, start: Tensor) -> None:
        self.classes, self.deficits = classes, deficits
        self.reached = torch.full_like(deficits, -torch.inf)
        """The best of every rival."""
        self.nearest = start.clone()
        """The offset at which the best of all was reached."""

    def note(self, iterate: Iterate) -> Tensor:
        """Returns every rival's progress at this iterate."""
        rows, logits = iterate.rows, iterate.logits
        lead = logits.gather(1, self.classes[rows]) - logits.gather(1, iterate.labels[:, None])
        now, before = (1 + lead / self.deficits[rows]).nan_to_num(-torch.inf), self.reached[rows]
        nearer = now.amax(1, keepdim=True) > before.amax(1, keepdim=True)
        self.nearest.index_copy_(0, rows, torch.where(nearer, iterate.offset, self.nearest.index_select(0, rows)))
        self.reached[rows] = before.maximum(now)
        return now
