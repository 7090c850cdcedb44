"""Every chosen attack at every epsilon on some samples, ending in confirmed verdicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf

import torch
from torch import Tensor

from cvaudit.attacks.backstop import Backstop
from cvaudit.attacks.cuts import CUTS
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Ascent
from cvaudit.attacks.paper import Method, PaperAttacks
from cvaudit.attacks.rivals import Rivals, find_rivals
from cvaudit.attacks.search import Search
from cvaudit.attacks.targets import Targets
from cvaudit.audit.confirm import Judge
from cvaudit.audit.diagnostics import Doubt
from cvaudit.audit.steering import Guide, Steering
from cvaudit.audit.subject import Subject
from cvaudit.audit.verdict import Verdict, lowest_level
from cvaudit.choices import Attack
from cvaudit.models.outputs import OutputKind, is_saturated
from cvaudit.threats import THREATS, counts_for

Meter = Callable[[float], None]


@dataclass(frozen=True)
class Battery:
    attacks: Sequence[Attack]
    eps: Sequence[float]
    """Rising, and positive throughout."""
    budget: Budget
    methods: dict[str, Method]
    subject: Subject
    judge: Judge
    shape: tuple[int, ...]
    """Of one sample."""

    def run(self, targets: Targets, steering: Steering, on_work: Meter) -> dict[Attack, Verdict]:
        """`on_work` is told of each piece of work done, in units that add up to one for each sample."""
        guides = steering.guides()
        verdicts = _Volley(self, next(guides), targets).fire(on_work)
        while (doubted := torch.stack([verdict.in_doubt() for verdict in verdicts.values()]).any(0)).any():
            if (guide := next(guides, None)) is None:
                break
            rows = doubted.nonzero()[:, 0]
            for attack, later in _Volley(self, guide, targets[rows]).fire(lambda _: None).items():
                verdicts[attack].revise(rows, later)
        if steering.second_opinion:
            _Volley(self, steering.second_opinion, targets).add_breaks(verdicts)
        return verdicts

    def expected_gradients(self, attack: Attack) -> int:
        """For one sample."""
        return self.methods[attack.method].steps * len(self.eps) if attack.method else self.budget.steps // 2


@dataclass
class _Volley:
    """The attacks, steered by one guide."""

    battery: Battery
    guide: Guide
    targets: Targets

    def fire(self, on_work: Meter) -> dict[Attack, Verdict]:
        battery, verdicts = self.battery, {}
        total = sum(map(battery.expected_gradients, battery.attacks))

        def meter(attack: Attack) -> Meter:
            return lambda samples: on_work(samples * battery.expected_gradients(attack) / total)

        paper = PaperAttacks(self.guide.classifier, self.targets)
        for attack in battery.attacks:
            if attack.method:
                strike = partial(self._paper_strike, paper, attack, battery.methods[attack.method])
                verdicts[attack] = self._level_by_level(attack, strike, meter(attack))
        for attack in self._searches():
            search = self._expected if battery.subject.is_random else self._searched
            known = self._known(attack, verdicts)
            verdict = verdicts[attack] = search(attack, known, meter(attack))
            verdict.break_from(known)
        return verdicts

    def add_breaks(self, verdicts: dict[Attack, Verdict]) -> None:
        """Search below the verdicts' breaks. Whatever is not confirmed is dropped, and raises no doubt."""
        for attack in self._searches():
            search, known = self._search(attack), self._known(attack, verdicts)
            found, verdict = search.begin(known), verdicts[attack]
            search.improve(found, known.nonzero()[:, 0], self.battery.budget)
            rows = self._confirm(attack, found.adversarial, found.level, found.level < known)
            verdict.example_level[rows], verdict.example[rows] = found.level[rows], found.adversarial[rows]
            verdict.break_from(known)

    def _searches(self) -> list[Attack]:
        """Narrow threats go first: their breaks bound the search in the threats that contain them."""
        return sorted((a for a in self.battery.attacks if not a.method), key=lambda a: -len(THREATS[a.threat].within))

    def _known(self, attack: Attack, verdicts: dict[Attack, Verdict]) -> Tensor:
        """A break counts at every larger epsilon, whichever attack found it and in whichever narrower threat."""
        known = torch.full_like(self.targets.labels, len(self._levels))
        for other, verdict in verdicts.items():
            if counts_for(other.threat, attack.threat):
                known = known.minimum(lowest_level(verdict.broken))
        return known

    @cached_property
    def _rivals(self) -> Rivals:
        return find_rivals(self.guide.classifier, self.targets, self.battery.budget.rivals, self.battery.eps[0])

    @cached_property
    def _saturated(self) -> Tensor:
        if self.battery.subject.output in (OutputKind.LOGITS, OutputKind.ONE_LOGIT):
            return torch.zeros_like(self.targets.labels, dtype=torch.bool)
        return is_saturated(self.guide.classifier.logits(self.targets.clean))

    @cached_property
    def _levels(self) -> Tensor:
        return torch.arange(len(self.battery.eps), device=self.targets.labels.device)

    def _search(self, attack: Attack) -> Search:
        cuts = [CUTS[degrees] for degrees in self.battery.subject.branch_cuts]
        return Search(self.guide.classifier, self.targets, self._rivals, THREATS[attack.threat], self.battery.eps, cuts)

    def _searched(self, attack: Attack, known: Tensor, on_samples: Meter) -> Verdict:
        battery, search = self.battery, self._search(attack)
        found, rows = search.begin(known), torch.arange(len(known), device=known.device)
        search.improve(found, rows, battery.budget, on_samples)
        backstop = Backstop(search, found, battery.budget, battery.shape)
        trusted = self.guide.is_trusted and backstop.run()
        if self.guide.is_last and not battery.subject.is_unsteady:
            backstop.take_over(rows[~(found.finite & found.guided & self.guide.is_trusted)])

        claimed = found.level < known
        confirmed = self._confirm(attack, found.adversarial, found.level, claimed)
        # A false break misleads the search below it too, so it leaves every level in doubt.
        doubts = self._doubts(torch.stack([claimed & ~confirmed, found.finite, found.guided])[..., None], trusted)
        level = found.level.masked_fill(~confirmed, len(battery.eps))
        return Verdict(self._levels >= level[:, None], doubts, level, found.adversarial)

    def _expected(self, attack: Attack, known: Tensor, on_samples: Meter) -> Verdict:
        """A random model has no break level: at each epsilon its expected error is raised as far as it will go."""
        budget = replace(self.battery.budget, steps=self.battery.budget.steps // 3, patience=inf)
        return self._level_by_level(attack, partial(self._search(attack).strike, budget=budget), on_samples)

    def _paper_strike(self, paper: PaperAttacks, attack: Attack, method: Method, level: int) -> Ascent:
        return paper.run(THREATS[attack.threat], method, self.battery.eps[level])

    def _level_by_level(self, attack: Attack, strike: Callable[[int], Ascent], on_samples: Meter) -> Verdict:
        """Each epsilon stays as it was measured."""
        example, columns = self.targets.clean, []
        is_random, count = self.battery.subject.is_random, len(self.battery.eps)
        for level in reversed(range(count)):
            ascent = strike(level)
            levels = torch.full_like(self.targets.labels, level)
            confirmed = self._confirm(attack, ascent.point, levels, ascent.broken | is_random)
            example = torch.where(confirmed[:, None], ascent.point, example)
            columns.append(torch.stack([confirmed, ascent.broken & ~confirmed, ascent.finite, ascent.guided]))
            on_samples(len(self.targets) / count)
        table = torch.stack(columns[::-1], 2)
        return Verdict(table[0], self._doubts(table[1:], self.guide.is_trusted), lowest_level(table[0]), example)

    def _confirm(self, attack: Attack, points: Tensor, level: Tensor, claimed: Tensor) -> Tensor:
        eps = level.new_tensor([*self.battery.eps, 0], dtype=torch.float64)[level]
        return self.battery.judge.confirm(THREATS[attack.threat], self.targets, points, eps, claimed)

    def _doubts(self, signs: Tensor, trusted: bool) -> dict[Doubt, Tensor]:
        """`signs` stacks three masks: a break was refuted, all gradients were finite, one was other than zero."""
        refuted, finite, guided = signs.expand(-1, -1, len(self._levels))
        guided = guided & ~self._saturated[:, None]
        return {
            Doubt.BREAK_NOT_CONFIRMED: refuted.clone(),
            Doubt.GRADIENT_NOT_FINITE: ~finite,
            Doubt.NO_GRADIENT: ~guided & finite & ~refuted,
            Doubt.GRADIENT_MISLEADS: guided & finite & (not trusted),
        }
