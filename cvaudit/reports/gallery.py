"""The most fragile samples: clean, attacked and their difference, as images or as I/Q traces."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.image import imsave
from numpy.typing import NDArray

from cvaudit.reports.blocks import Drawing, Figure, Note, Section
from cvaudit.reports.templating import fill
from cvaudit.reports.text import roughly, shortened
from cvaudit.reports.wording import amount
from cvaudit.results.gallery import Exhibit
from cvaudit.results.intervals import Floats
from cvaudit.results.metrics import Metrics

_Complexes = NDArray[np.complex128]

_WIDTH, _TILE = 380, 112
_SHORTEST_SIDE, _MOST_PIXELS, _MOST_POINTS = 8, 256, 256
"""With a shorter side, a sample is a few signals rather than an image."""
_ROUNDING = 1e-5
"""A change below this share of the value is taken for rounding."""

_LEGEND = (
    "Each sample is shown at the smallest epsilon that broke it, and ± gives the scale of a difference. In images, "
    "phase has a cyclic colour map, and a difference is red for more and blue for less. This section holds your data: "
    "share the report as you would share the data."
)


class _Tile(NamedTuple):
    image: str = ""
    """A data URL."""
    traces: Sequence[str] = ()
    """The points of each polyline."""


class _Strip(NamedTuple):
    name: str
    tiles: Sequence[_Tile]
    change: str
    """What the last tile's scale is; empty where nothing changed."""


def gallery_section(title: str, file_name: str, exhibits: Sequence[Exhibit], metrics: Metrics) -> Section:
    drawings = [_draw(exhibit, metrics) for exhibit in exhibits]
    return Section(title, [Note(_LEGEND, tone="quiet"), Figure(file_name, drawings, columns=3)], holds_data=True)


def _draw(exhibit: Exhibit, metrics: Metrics) -> Drawing:
    clean, attacked, part = _excerpt(exhibit)
    strips = list((_images if clean.ndim == 2 else _traces)(clean, attacked))
    truth, mistake = (
        shortened(metrics.class_name(label), 22) if label >= 0 else "no answer"
        for label in (exhibit.label, exhibit.mistaken_for)
    )
    level = metrics.summary.results[metrics.attacks[exhibit.attack][0]]
    title = f"{exhibit.attack} at {amount(level, exhibit.eps)}"
    height = 62 + len(strips) * (_TILE + 22)
    about = {"title": title, "sample": f"sample {exhibit.id}{part}", "mistake": f"{truth} → {mistake}"}
    return Drawing(fill("exhibit.svg", strips=strips, width=_WIDTH, height=height, side=_TILE, **about), _WIDTH, height)


def _excerpt(exhibit: Exhibit) -> tuple[_Complexes, _Complexes, str]:
    """The strongest image or signal of the sample, at a size that a page can hold, and what to say of that."""
    both = np.stack([np.atleast_1d(array.squeeze()) for array in (exhibit.clean, exhibit.adversarial)]).astype(complex)
    by_length = sorted(range(1, both.ndim), key=lambda axis: both.shape[axis])
    kept = sorted(by_length[-2:] if both.ndim > 2 and both.shape[by_length[-2]] >= _SHORTEST_SIDE else by_length[-1:])
    both = np.moveaxis(both, kept, range(-len(kept), 0)).reshape(2, -1, *(both.shape[axis] for axis in kept))
    strongest = int((np.abs(both[0]) ** 2).reshape(both.shape[1], -1).sum(1).argmax())
    part, both = f", channel {strongest}" * (both.shape[1] > 1), both[:, strongest]
    if len(kept) == 2:
        down, across = (-(length // -_MOST_PIXELS) for length in both.shape[1:])
        both = both[:, ::down, ::across]
    elif (length := both.shape[1]) > _MOST_POINTS:
        start = min(max(int(np.abs(both[0]).argmax()) - _MOST_POINTS // 2, 0), length - _MOST_POINTS)
        part, both = f"{part}, from {start}", both[:, start : start + _MOST_POINTS]
    return both[0], both[1], part


def _images(clean: _Complexes, attacked: _Complexes) -> Iterator[_Strip]:
    brightest = float(np.percentile(np.abs(clean), 99) or np.abs(clean).max() or 1)
    growth, reach = _growth(clean, attacked), float(np.abs(attacked - clean).max()) or 1
    tiles = [_image(np.abs(each), "gray", 0, brightest) for each in (clean, attacked)]
    yield _Strip("magnitude", [*tiles, _image(growth, "coolwarm", -reach, reach)], _scale(growth, reach))

    turn = np.angle(attacked * clean.conj(), deg=True)
    turn[(np.abs(turn) < np.degrees(_ROUNDING)) | (np.abs(attacked) <= _ROUNDING * np.abs(clean)) | (clean == 0)] = 0
    # Faint elements turn the furthest. They saturate, so that the change in the bright ones can be seen.
    reach = min(2 * np.sqrt(np.average(turn**2, weights=np.abs(clean) ** 2)), np.abs(turn).max()) if turn.any() else 1
    tiles = [_image(np.angle(each), "twilight", -np.pi, np.pi) for each in (clean, attacked)]
    yield _Strip("phase", [*tiles, _image(turn, "coolwarm", -reach, reach)], _scale(turn, reach, "°"))


def _traces(clean: _Complexes, attacked: _Complexes) -> Iterator[_Strip]:
    change, growth = attacked - clean, _growth(clean, attacked)
    peak, reach = float(np.abs(np.stack([clean, attacked])).max()) or 1, float(np.abs(change).max()) or 1
    tiles = [_trace([each.real / peak, each.imag / peak]) for each in (clean, attacked)]
    changes = _trace([change.real / reach, change.imag / reach])
    yield _Strip("I (blue), Q (orange)", [*tiles, changes], _scale(np.abs(change), reach))
    tiles = [_trace([2 * np.abs(each) / peak - 1]) for each in (clean, attacked)]
    yield _Strip("magnitude", [*tiles, _trace([growth / reach])], _scale(growth, reach))


def _growth(clean: _Complexes, attacked: _Complexes) -> Floats:
    growth = np.abs(attacked) - np.abs(clean)
    return np.where(np.abs(growth) > _ROUNDING * np.abs(clean), growth, 0)


def _scale(change: Floats, reach: float, unit: str = "") -> str:
    return f"±{roughly(reach)}{unit}" if change.any() else ""


def _image(values: Floats, colours: str, low: float, high: float) -> _Tile:
    file = BytesIO()
    imsave(file, values, low, high, colormaps[colours], "png", "upper")
    return _Tile(image=f"data:image/png;base64,{b64encode(file.getvalue()).decode()}")


def _trace(lines: Sequence[Floats]) -> _Tile:
    """Of values from -1 to 1."""
    across = np.linspace(2, _TILE - 2, len(lines[0]))
    points = (zip(across, _TILE / 2 * (1 - 0.94 * line), strict=True) for line in lines)
    return _Tile(traces=[" ".join(f"{x:.1f},{y:.1f}" for x, y in line) for line in points])
