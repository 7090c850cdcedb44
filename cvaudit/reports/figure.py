"""Curves over a log epsilon axis, as SVG. Importing a plotting library would take longer than all the reports do."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from pathlib import Path

from rich.cells import cell_len

from cvaudit.files import replacing
from cvaudit.reports.blocks import Drawing
from cvaudit.reports.templating import fill
from cvaudit.reports.text import roughly, shortened

_COLOURS = ("#2a78c8", "#e0661b", "#14987a", "#b65bb0", "#b08d00", "#d1425a", "#3fa7c9", "#7d8590")
_DASHES = ("none", "7 4", "1 4", "9 4 1 4")
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 380, 50, 364, 34, 234
_LEGEND_TOP, _LINE_HEIGHT = 292, 18
_LETTER_WIDTH = 6.8
_MOST_TICKS, _MOST_DOTS = 9, 24


@dataclass(frozen=True)
class Curve:
    name: str
    eps: Sequence[float]
    """Rising. A point at 0 has no place on the axis, and is left out."""
    values: Sequence[float]
    """Shares, where 1 is drawn as 100."""
    band: tuple[Sequence[float], Sequence[float]] | None = None
    """The lower and the upper ends."""
    colour: int | None = None
    """A position in the palette; by default the curve's own position in its panel."""
    dash: int = 0
    """Solid, dashed, dotted or dash-dotted. The paper draws regular, phase and magnitude in that order."""


@dataclass(frozen=True)
class Panel:
    title: str
    curves: Sequence[Curve]
    x_label: str = "ε"
    y_label: str = "Normalised accuracy, %"
    y_range: tuple[float, float] = (0, 1)
    """Ticks divide it into four."""
    reference: float | None = None
    """A level to mark, such as the clean accuracy."""


def write_figure(path: Path, panels: Sequence[Panel], columns: int = 2) -> None:
    """An SVG file with the panels in a grid, row by row."""
    with replacing(path) as scratch:
        scratch.write_text(arrange([draw_panel(panel) for panel in panels], columns), encoding="utf-8")


def arrange(drawings: Sequence[Drawing], columns: int) -> str:
    """The text of an SVG file."""
    width, height = max(drawing.width for drawing in drawings), max(drawing.height for drawing in drawings)
    columns = min(columns, len(drawings))
    placed = [(n % columns * width, n // columns * height, drawing) for n, drawing in enumerate(drawings)]
    return fill("figure.svg", placed=placed, width=columns * width, height=ceil(len(drawings) / columns) * height)


def draw_panel(panel: Panel) -> Drawing:
    """In the text colour of its surroundings."""
    axes, legend = _Axes(panel), _legend(panel)
    lines = [_line(curve, number, axes) for number, curve in enumerate(panel.curves)]
    height = max((y for _, y, _ in legend), default=_LEGEND_TOP) + _LINE_HEIGHT
    frame = {"width": _WIDTH, "height": height, "left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM}
    return Drawing(fill("panel.svg", panel=panel, axes=axes, lines=lines, legend=legend, **frame), _WIDTH, height)


class _Axes:
    def __init__(self, panel: Panel) -> None:
        self._eps = sorted({eps for curve in panel.curves for eps in curve.eps if eps > 0})
        first, last = (log10(self._eps[0]), log10(self._eps[-1])) if self._eps else (0, 0)
        margin = 0.03 * (last - first) or 0.5
        self._x_range, self._y_range = (first - margin, last + margin), panel.y_range

    def x(self, eps: float) -> float:
        low, high = self._x_range
        return _LEFT + (_RIGHT - _LEFT) * (log10(eps) - low) / (high - low)

    def y(self, value: float) -> float:
        low, high = self._y_range
        return _BOTTOM - (_BOTTOM - _TOP) * min(max((value - low) / (high - low), 0), 1)

    def x_ticks(self) -> list[tuple[float, str]]:
        """The epsilons themselves if they are few, and otherwise round numbers; never so close that labels touch."""
        low, high = self._x_range
        decades = range(floor(low), ceil(high))
        digits = (1, 2, 5) if len(decades) <= 4 else (1,)
        steps = [float(f"{digit}e{power}") for power in decades for digit in digits]
        steps = [step for step in steps if step and low <= log10(step) <= high]
        ticks, free_from = [], 0.0
        for eps in self._eps if len(self._eps) <= _MOST_TICKS or len(steps) < 2 else steps:
            label = roughly(eps)
            reach = len(label) * 0.42 * _LETTER_WIDTH + 1
            if self.x(eps) - reach >= free_from:
                ticks.append((self.x(eps), label))
                free_from = self.x(eps) + reach
        return ticks

    def y_ticks(self) -> list[tuple[float, str]]:
        low, high = self._y_range
        return [(self.y(value), f"{100 * value:.3g}") for value in (low + (high - low) * n / 4 for n in range(5))]


def _line(curve: Curve, number: int, axes: _Axes) -> dict[str, object]:
    def points(values: Sequence[float]) -> list[tuple[str, str]]:
        pairs = zip(curve.eps, values, strict=True)
        return [(f"{axes.x(eps):.1f}", f"{axes.y(value):.1f}") for eps, value in pairs if eps > 0]

    path = points(curve.values)
    outline = points(curve.band[0]) + points(curve.band[1])[::-1] if curve.band else []
    return {
        "colour": _COLOURS[(number if curve.colour is None else curve.colour) % len(_COLOURS)],
        "dash": _DASHES[curve.dash % len(_DASHES)],
        "path": " ".join(map(",".join, path)),
        "outline": " ".join(map(",".join, outline)),
        "dots": path if len(path) <= _MOST_DOTS else [],
    }


def _legend(panel: Panel) -> list[tuple[float, float, str]]:
    """Where each curve's name goes, flowing like text."""
    entries: list[tuple[float, float, str]] = []
    x, y = float(_LEFT), _LEGEND_TOP
    for curve in panel.curves:
        name = shortened(curve.name, 42)
        width = 32 + (cell_len(name) + sum(map(str.isupper, name)) / 3) * _LETTER_WIDTH
        if entries and x + width > _WIDTH:
            x, y = _LEFT, y + _LINE_HEIGHT
        entries.append((x, y, name))
        x += width + 6
    return entries
