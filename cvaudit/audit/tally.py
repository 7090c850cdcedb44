"""Collecting each sample's outcomes, and counting them."""

from collections import Counter
from collections.abc import Sequence
from math import log10

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cvaudit.audit.diagnostics import Doubt
from cvaudit.audit.verdict import Verdict
from cvaudit.choices import Attack
from cvaudit.results.summary import Outcome, Row


class Tally:
    def __init__(self, attacks: Sequence[Attack], eps: Sequence[float], correct: NDArray[np.bool_]) -> None:
        self._attacks, self._eps = attacks, eps
        self.doubts: Counter[Doubt] = Counter()
        """How many samples each doubt has left inconclusive somewhere."""
        # A correct sample is inconclusive until its verdict arrives, so one that is skipped can never look robust.
        self._letters = np.full((len(attacks), len(eps), len(correct)), ord(Outcome.WRONG), np.uint8)
        self._letters[:, :, correct] = ord(Outcome.INCONCLUSIVE)
        self._first_attacked = eps.count(0)
        self._letters[:, : self._first_attacked, correct] = ord(Outcome.ROBUST)

    def add(self, positions: NDArray[np.intp], verdicts: dict[Attack, Verdict], shared: dict[Doubt, Tensor]) -> None:
        """Record the verdicts at the positive epsilons on the samples at these positions. `shared` holds for all."""
        ordered = [verdicts[attack] for attack in self._attacks]
        broken = torch.stack([verdict.broken for verdict in ordered])
        letters = torch.where(broken, ord(Outcome.BROKEN), broken.new_tensor(ord(Outcome.ROBUST), dtype=torch.uint8))
        for doubt in Doubt:
            doubted = torch.stack([(verdict.doubts | shared)[doubt] & ~verdict.broken for verdict in ordered])
            letters.masked_fill_(doubted, ord(Outcome.INCONCLUSIVE))
            self.doubts[doubt] += int(doubted.any(2).any(0).sum())
        self._letters[:, self._first_attacked :, positions] = letters.transpose(1, 2).cpu().numpy()

    def outcomes(self) -> list[str]:
        return [letters.tobytes().decode() for by_level in self._letters for letters in by_level]

    def rows(self, rms: float) -> list[Row]:
        grid = [(attack, eps) for attack in self._attacks for eps in self._eps]
        return [
            Row(
                attack=str(attack),
                threat=attack.threat,
                eps=eps,
                eps_db=round(20 * (log10(eps) - log10(rms)), 2) if eps else None,
                robust=outcomes.count(Outcome.ROBUST),
                inconclusive=outcomes.count(Outcome.INCONCLUSIVE),
            )
            for (attack, eps), outcomes in zip(grid, self.outcomes(), strict=True)
        ]
