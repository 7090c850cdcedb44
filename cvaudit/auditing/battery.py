"""Attacks that share a grid of epsilons, ending in confirmed verdicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import radians

import torch
from torch import Tensor

from cvaudit.attacks.effort import Budget
from cvaudit.attacks.paper import Method
from cvaudit.attacks.targets import Targets
from cvaudit.auditing.confirm import Judge, resolution
from cvaudit.auditing.diagnostics import Doubt
from cvaudit.auditing.subject import Subject
from cvaudit.choices import NOISE, Attack
from cvaudit.threats import THREATS, Geometry, Region

Meter = Callable[[float], None]


@dataclass(frozen=True)
class Battery:
    attacks: Sequence[Attack]
    """All in one unit."""
    eps: Sequence[float]
    """Rising, and positive throughout."""
    budget: Budget
    methods: dict[str, Method]
    subject: Subject
    judge: Judge
    geometry: Geometry

    @property
    def is_structured(self) -> bool:
        return self.attacks[0].unit == "degrees"

    @property
    def searches(self) -> list[Attack]:
        """Narrow threats go first: their breaks bound the search in the threats that contain them."""
        return sorted((a for a in self.attacks if not a.method), key=lambda a: -len(THREATS[a.threat].within))

    def threat(self, name: str) -> type[Region]:
        return THREATS[name].on(self.geometry)

    def expected_gradients(self, attack: Attack) -> int:
        """For one sample. Three forward passes count as one."""
        if attack.method:
            return (
                len(self.eps) // 3 + 1 if attack.method == NOISE else self.methods[attack.method].steps * len(self.eps)
            )
        scan = int(self.eps[-1] / self.budget.spacing / 3) if self.is_structured else 0
        return scan + self.budget.steps // 2

    def doubts_of_any_attack(self, targets: Targets) -> dict[Doubt, Tensor]:
        """`targets` are the model's input, which is where rounding happens in any domain."""
        real = targets.clean.real
        if self.is_structured:
            turns = real.new_tensor([radians(angle) for angle in self.eps])
            unresolved = (turns < torch.finfo(real.dtype).eps).expand(len(targets), -1)
        else:
            unresolved = real.new_tensor(self.eps) < resolution(targets.clean)[:, None]
        unsteady = torch.full_like(unresolved, self.subject.is_unsteady)
        return {Doubt.BELOW_RESOLUTION: unresolved, Doubt.UNSTEADY_MODEL: unsteady}
