"""A phase field of the second order, as shims leave it: field inhomogeneity, or a drifting carrier."""

from cvaudit.threats.field import PhaseField


class SmoothPhase(PhaseField):
    degrees = (0, 1, 2)
