"""Every chosen attack at every epsilon on some samples, ending in confirmed verdicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.attacks.cuts import CUTS
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.paper import Method, paper_attack
from cvaudit.attacks.rivals import find_rivals
from cvaudit.attacks.search import Search
from cvaudit.attacks.targets import Targets
from cvaudit.audit.confirm import confirm, resolution
from cvaudit.audit.diagnostics import Doubt
from cvaudit.audit.subject import Subject
from cvaudit.choices import Attack
from cvaudit.models.classifier import Classifier
from cvaudit.threats import THREATS


@dataclass(frozen=True)
class Verdict:
    """Of one attack. Every mask is (samples, levels), or broadcasts to it."""

    broken: Tensor
    doubts: dict[Doubt, Tensor]
    """They matter only where a sample is not broken."""


@dataclass(frozen=True)
class Battery:
    classifier: Classifier
    attacks: Sequence[Attack]
    eps: Sequence[float]
    """Rising, and positive throughout."""
    budget: Budget
    methods: dict[str, Method]
    subject: Subject

    def run(self, targets: Targets, on_work: Callable[[float], None]) -> dict[Attack, Verdict]:
        """`on_work` is told of each piece of work done, in units that add up to one for each sample."""
        total = sum(map(self._expected_gradients, self.attacks))

        def meter(attack: Attack) -> Callable[[float], None]:
            return lambda samples: on_work(samples * self._expected_gradients(attack) / total)

        verdicts = {attack: self._named(attack, targets, meter(attack)) for attack in self.attacks if attack.method}
        # Narrow threats go first: their breaks bound the search in the threats that contain them.
        searches = sorted((a for a in self.attacks if not a.method), key=lambda a: -len(THREATS[a.threat].within))
        if searches:
            rivals = find_rivals(self.classifier, targets, self.budget.rivals)
            cuts = [CUTS[degrees] for degrees in self.subject.branch_cuts]
            search = Search(self.classifier, targets, rivals, self.eps, self.budget, cuts)
            for attack in searches:
                verdicts[attack] = self._searched(attack, search, verdicts, meter(attack))
        unresolved = targets.clean.real.new_tensor(self.eps) < resolution(targets.clean)[:, None]
        general = {
            Doubt.BELOW_RESOLUTION: unresolved,
            Doubt.UNSTEADY_MODEL: unresolved.new_tensor(not self.subject.is_steady),
        }
        return {attack: Verdict(verdict.broken, verdict.doubts | general) for attack, verdict in verdicts.items()}

    def _expected_gradients(self, attack: Attack) -> int:
        return self.methods[attack.method].steps * len(self.eps) if attack.method else self.budget.steps

    def _named(self, attack: Attack, targets: Targets, on_samples: Callable[[float], None]) -> Verdict:
        """Each epsilon stays as it was measured."""
        assert attack.method is not None
        threat, columns = THREATS[attack.threat], []
        for eps in self.eps:
            ascent = paper_attack(self.classifier, targets, threat, self.methods[attack.method], eps)
            bound = targets.labels.new_full((len(targets),), eps, dtype=torch.float64)
            confirmed = confirm(self.classifier, threat, targets, ascent.point, bound, ascent.broken)
            columns.append(torch.stack([confirmed, ascent.broken, ascent.finite, ascent.guided]))
            on_samples(len(targets) / len(self.eps))
        return _verdict(*torch.stack(columns, 2))

    def _searched(
        self, attack: Attack, search: Search, earlier: dict[Attack, Verdict], on_samples: Callable[[float], None]
    ) -> Verdict:
        """A break counts at every larger epsilon, whichever attack found it and in whichever narrower threat."""
        threat, targets = THREATS[attack.threat], search.targets
        levels = torch.arange(len(self.eps), device=targets.labels.device)
        known = torch.full_like(targets.labels, len(levels))
        for other, verdict in earlier.items():
            if attack.threat in (other.threat, *THREATS[other.threat].within):
                known = known.minimum(torch.where(verdict.broken, levels, len(levels)).amin(1))

        found = search.run(threat, known, on_samples)
        bound = levels.new_tensor([*self.eps, 0], dtype=torch.float64)[found.level]
        confirmed = confirm(self.classifier, threat, targets, found.adversarial, bound, found.level < known)
        broken = levels >= torch.where(confirmed, found.level, known)[:, None]
        # A false break misleads the search below it too, so it leaves every level in doubt.
        claimed = broken | ((found.level < known) & ~confirmed)[:, None]
        return _verdict(broken, claimed, found.finite[:, None], found.guided[:, None])


def _verdict(confirmed: Tensor, claimed: Tensor, finite: Tensor, guided: Tensor) -> Verdict:
    doubts = {
        Doubt.BREAK_NOT_CONFIRMED: claimed,
        Doubt.GRADIENT_NOT_FINITE: ~finite,
        Doubt.NO_GRADIENT: ~guided & finite & ~claimed,
    }
    return Verdict(confirmed, doubts)
