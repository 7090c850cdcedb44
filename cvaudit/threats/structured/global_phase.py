"""One rotation for the whole sample: the receiver's arbitrary reference phase."""

from cvaudit.threats.field import PhaseField


class GlobalPhase(PhaseField):
    within = ("smooth-phase",)
    degrees = (0,)
