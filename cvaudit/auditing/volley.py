"""A battery's attacks on some samples, steered by one guide after another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import torch
from torch import Tensor

from cvaudit.attacks.backstop import Backstop
from cvaudit.attacks.cuts import CUTS
from cvaudit.attacks.effort import Budget
from cvaudit.attacks.loop import Ascent
from cvaudit.attacks.paper import PaperAttacks
from cvaudit.attacks.rivals import Rivals, find_rivals
from cvaudit.attacks.scan import Scan
from cvaudit.attacks.search import Search
from cvaudit.attacks.targets import Targets
from cvaudit.auditing.battery import Battery, Meter
from cvaudit.auditing.diagnostics import Doubt
from cvaudit.auditing.steering import Guide, Steering
from cvaudit.auditing.verdict import Verdict, known_level, lowest_level, spread_breaks
from cvaudit.choices import NOISE, Attack
from cvaudit.models.classifier import Classifier
from cvaudit.models.outputs import OutputKind, is_saturated
from cvaudit.threats import THREATS
from cvaudit.threats.field import PhaseField


def reach_verdicts(battery: Battery, targets: Targets, steering: Steering, on_work: Meter) -> dict[Attack, Verdict]:
    """`targets` are in the battery's domain. `on_work` is told of the expected gradients that have been dealt with."""
    guides = steering.guides()
    verdicts = Volley(battery, next(guides), targets).fire(on_work)
    while (doubted := torch.stack([verdict.in_doubt() for verdict in verdicts.values()]).any(0)).any():
        if (guide := next(guides, None)) is None:
            break
        rows = doubted.nonzero()[:, 0]
        for attack, later in Volley(battery, guide, targets[rows]).fire(lambda _: None).items():
            verdicts[attack].revise(rows, later)
    if steering.second_opinion:
        Volley(battery, steering.second_opinion, targets).add_breaks(verdicts)
    return verdicts


@dataclass
class Volley:
    battery: Battery
    guide: Guide
    targets: Targets

    def fire(self, on_work: Meter) -> dict[Attack, Verdict]:
        battery, verdicts = self.battery, {}

        def meter(attack: Attack) -> Meter:
            return lambda samples: on_work(samples * battery.expected_gradients(attack))

        for attack in battery.attacks:
            if attack.method == NOISE:
                verdicts[attack] = self._drawn(attack, meter(attack))
            elif attack.method:
                threat, method = battery.threat(attack.threat), battery.methods[attack.method]
                ascents = (self._paper.run(threat, method, eps) for eps in battery.eps)
                verdicts[attack] = self._level_by_level(attack, ascents, meter(attack))
        for attack in battery.searches:
            known = known_level(attack, verdicts, self._none)
            if battery.subject.is_random:  # it has no break level: its expected error is raised at each epsilon
                ascents = (ascent for _, ascent in self.extremes(attack))
                verdicts[attack] = self._level_by_level(attack, ascents, meter(attack))
            else:
                search = self._scanned if battery.is_structured else self._searched
                verdicts[attack] = search(attack, known, meter(attack))
            verdicts[attack].break_from(known)
        return verdicts

    def add_breaks(self, verdicts: dict[Attack, Verdict]) -> None:
        """Search below the verdicts' breaks. Whatever is not confirmed is dropped, and raises no doubt."""
        for attack in self.battery.searches:
            known = known_level(attack, verdicts, self._none)
            if self.battery.is_structured:
                scanned = self._scanned(attack, known, lambda _: None)
                level, points = scanned.example_level, scanned.example
            else:
                found = (search := self._search(attack, self._classifier)).begin(known)
                search.improve(found, known.nonzero()[:, 0], self.battery.budget)
                level, points = self._confirmed_level(attack, found.adversarial, found.level, known), found.adversarial
            verdicts[attack].add_examples(level, points)
            spread_breaks(verdicts)

    def extremes(self, attack: Attack) -> Iterator[tuple[int, Ascent]]:
        """Every sample's worst point at each level, however far past a break. A level may come more than once."""
        budget = replace(self.battery.budget, steps=self.battery.budget.steps // 3, patience=inf)
        classifier = replace(self._classifier, is_graded=True)
        if self.battery.is_structured:
            scan = self._scan(attack.threat, classifier, budget)
            yield from enumerate(ascent for _, ascent in scan.ascend(self.battery.eps, self._none))
        else:
            search = self._search(attack, classifier)
            for level in range(len(self.battery.eps)):
                yield from ((level, search.strike(level, budget, cut)) for cut in search.sweeps)

    def is_sighted(self, attack: Attack, ascent: Ascent) -> Tensor:
        """For each sample, whether this ascent had a gradient to go by, if it needed one."""
        if self._is_dense(attack):
            return torch.ones_like(ascent.finite)
        return ascent.guided & ~self._saturated & self.guide.is_trusted

    @cached_property
    def _classifier(self) -> Classifier:
        return self.guide.classifier.after(self.battery.geometry.to_input)

    @cached_property
    def _paper(self) -> PaperAttacks:
        return PaperAttacks(self._classifier, self.targets)

    @cached_property
    def _rivals(self) -> Rivals:
        return find_rivals(self._classifier, self.targets, self.battery.budget.rivals, self.battery.eps[0])

    @cached_property
    def _saturated(self) -> Tensor:
        if self.battery.subject.output in (OutputKind.LOGITS, OutputKind.ONE_LOGIT):
            return torch.zeros_like(self.targets.labels, dtype=torch.bool)
        return is_saturated(self._classifier.logits(self.targets.clean))

    @cached_property
    def _none(self) -> Tensor:
        """The level of a sample without a break."""
        return torch.full_like(self.targets.labels, len(self.battery.eps))

    def _field(self, name: str) -> type[PhaseField]:
        threat = self.battery.threat(name)
        assert issubclass(threat, PhaseField)
        return threat

    def _is_dense(self, attack: Attack) -> bool:
        return self.battery.is_structured and len(self._field(attack.threat).basis(self.targets.clean)) == 1

    def _scan(self, name: str, classifier: Classifier, budget: Budget) -> Scan:
        return Scan(classifier, self.targets, self._field(name), budget, jumps=bool(self.battery.subject.branch_cuts))

    def _search(self, attack: Attack, classifier: Classifier) -> Search:
        battery = self.battery
        cuts = [CUTS[degrees] for degrees in battery.subject.branch_cuts]
        return Search(
            classifier, self.targets, self._rivals, battery.threat(attack.threat), battery.eps, cuts, battery.geometry
        )

    def _searched(self, attack: Attack, known: Tensor, on_samples: Meter) -> Verdict:
        battery, search = self.battery, self._search(attack, self._classifier)
        found, rows = search.begin(known), torch.arange(len(known), device=known.device)
        search.improve(found, rows, battery.budget, on_samples)
        backstop = Backstop(search, found, battery.budget)
        trusted = self.guide.is_trusted and backstop.run()
        if self.guide.is_last and not battery.subject.is_unsteady:
            backstop.take_over(rows[~(found.finite & found.guided & self.guide.is_trusted)])
        return self._judged(attack, known, found.level, found.adversarial, (found.finite, found.guided), trusted)

    def _scanned(self, attack: Attack, known: Tensor, on_samples: Meter) -> Verdict:
        """The narrower threats are scanned more densely, so they go first even if nobody asked for them."""
        battery, level, points = self.battery, known.clone(), self.targets.clean.clone()
        narrower = [n for n, t in THREATS.items() if attack.threat in t.within and Attack(n) not in battery.attacks]
        for name in [*narrower, attack.threat]:
            scan = self._scan(name, self._classifier, battery.budget)
            for here, (rows, ascent) in enumerate(scan.ascend(battery.eps, level)):
                level[rows[ascent.broken]], points[rows[ascent.broken]] = here, ascent.point[ascent.broken]
            on_samples(len(known) / (len(narrower) + 1))
        return self._judged(attack, known, level, points, (scan.finite, scan.guided), self.guide.is_trusted)

    def _judged(
        self, attack: Attack, known: Tensor, level: Tensor, points: Tensor, sight: tuple[Tensor, Tensor], trusted: bool
    ) -> Verdict:
        confirmed = self._confirmed_level(attack, points, level, known)
        # A false break misleads the search below it too, so it leaves every level in doubt.
        signs = torch.stack([(level < known) & (confirmed > level), *sight])[..., None]
        broken = torch.arange(len(self.battery.eps), device=level.device) >= confirmed[:, None]
        return Verdict(broken, self._doubts(attack, signs, trusted), confirmed, points)

    def _drawn(self, attack: Attack, on_samples: Meter) -> Verdict:
        """One draw for each sample, scaled to each epsilon. Nothing steers it, so there is nothing to doubt."""
        clean, uniform = self.targets.clean, self.targets.uniform([NOISE] * len(self.targets))
        threat, unbroken = self.battery.threat(attack.threat), torch.zeros_like(self._none, dtype=torch.bool)
        regions = (threat.around(clean, clean.real.new_full((len(clean), 1), eps)) for eps in self.battery.eps)
        draws = (Ascent(region.place(region.sample(uniform)), unbroken, ~unbroken, ~unbroken) for region in regions)
        return self._level_by_level(attack, draws, on_samples)

    def _level_by_level(self, attack: Attack, ascents: Iterable[Ascent], on_samples: Meter) -> Verdict:
        """Each epsilon stays as it was measured."""
        example, is_shown, columns = self.targets.clean, torch.zeros_like(self._none, dtype=torch.bool), []
        judges_all = self.battery.subject.is_random or attack.method == NOISE
        for level, ascent in enumerate(ascents):
            confirmed = self._confirm(
                attack, ascent.point, torch.full_like(self._none, level), ascent.broken | judges_all
            )
            example = torch.where((confirmed & ~is_shown)[:, None], ascent.point, example)
            is_shown = is_shown | confirmed
            refuted = ascent.broken & ~confirmed & (not judges_all)
            columns.append(torch.stack([confirmed, refuted, ascent.finite, ascent.guided]))
            on_samples(len(self.targets) / len(self.battery.eps))
        table = torch.stack(columns, 2)
        return Verdict(
            table[0], self._doubts(attack, table[1:], self.guide.is_trusted), lowest_level(table[0]), example
        )

    def _confirmed_level(self, attack: Attack, points: Tensor, level: Tensor, known: Tensor) -> Tensor:
        return torch.where(self._confirm(attack, points, level, level < known), level, self._none)

    def _confirm(self, attack: Attack, points: Tensor, level: Tensor, claimed: Tensor) -> Tensor:
        eps = level.new_tensor([*self.battery.eps, 0], dtype=torch.float64)[level]
        return self.battery.judge.confirm(self.battery.threat(attack.threat), self.targets, points, eps, claimed)

    def _doubts(self, attack: Attack, signs: Tensor, trusted: bool) -> dict[Doubt, Tensor]:
        """`signs` stacks three masks: a break was refuted, all gradients were finite, one was other than zero."""
        refuted, finite, guided = signs.expand(-1, -1, len(self.battery.eps))
        if attack.method == NOISE or self._is_dense(attack):
            return {Doubt.BREAK_NOT_CONFIRMED: refuted.clone()}
        guided = guided & ~self._saturated[:, None]
        return {
            Doubt.BREAK_NOT_CONFIRMED: refuted.clone(),
            Doubt.GRADIENT_NOT_FINITE: ~finite,
            Doubt.NO_GRADIENT: ~guided & finite & ~refuted,
            Doubt.GRADIENT_MISLEADS: guided & finite & (not trusted),
        }
