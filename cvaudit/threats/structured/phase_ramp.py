"""Linear phase along the spatial or time axes, zero at their centre: an off-centre echo, or a carrier offset."""

from cvaudit.threats.field import PhaseField


class PhaseRamp(PhaseField):
    within = ("smooth-phase",)
    degrees = (1,)
