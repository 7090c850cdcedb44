"""Estimates as curves for `figure`."""

from collections.abc import Sequence

from cvaudit.config.policy import Metric
from cvaudit.reports.blocks import Figure
from cvaudit.reports.figure import Curve, Panel, draw_panel
from cvaudit.reports.findings import families
from cvaudit.reports.wording import TITLES, axis_label
from cvaudit.results.compare import Comparison
from cvaudit.results.intervals import Estimate
from cvaudit.results.metrics import CLEAN, NORMALISED, Metrics
from cvaudit.results.summary import Row

_REACHES = (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 1)
"""Of an axis of differences: each has round ticks."""


def audit_curves(metrics: Metrics) -> Figure:
    """A panel for each family of attacks and figure."""
    panels = []
    for family, attacks in families(metrics).items():
        level = metrics.summary.results[metrics.attacks[attacks[0]][0]]
        for metric in filter(lambda metric: metrics.has(metric, metrics.attacks[attacks[0]][0]), metrics.featured):
            curves = [attack_curve(metrics, attack, metric, attack, dash) for dash, attack in enumerate(attacks)]
            clean = None if metric in NORMALISED.values() else metrics.estimates(metric, [CLEAN])[0].value
            panels.append(
                Panel(family.capitalize(), curves, axis_label(level), f"{TITLES[metric]}, %", reference=clean)
            )
    columns = 3 if len(panels) == 3 * len(families(metrics)) else 2
    return Figure("curves.svg", [draw_panel(panel) for panel in panels], columns)


def comparison_curves(comparison: Comparison, metric: Metric, file_name: str) -> Figure:
    """A panel for each attack, with a curve for each model."""
    panels = []
    for attack in comparison.attacks:
        models = {name: audit.metrics for name, audit in comparison.audits.items()}
        curves = [
            attack_curve(metrics, attack, metric, name, number)
            for number, (name, metrics) in enumerate(models.items())
            if metrics.has(metric, metrics.attacks[attack][0])
        ]
        if curves:
            level = next(contrast.rows[0] for contrast in comparison.contrasts if contrast.attack == attack)
            panels.append(Panel(attack, curves, axis_label(level), f"{TITLES[metric]}, %"))
    return Figure(file_name, [draw_panel(panel) for panel in panels], columns=3)


def difference_curves(comparison: Comparison) -> Figure:
    """A panel for each attack, with a curve for each pair of models, all on one scale."""
    contrasts = [contrast for contrast in comparison.contrasts if contrast.metric == comparison.metric]
    widest = max(abs(end) for contrast in contrasts for difference in contrast.differences for end in difference)
    reach, panels = next(reach for reach in _REACHES if reach >= min(widest, 1)), []
    for attack in comparison.attacks:
        pairs = [contrast for contrast in contrasts if contrast.attack == attack]
        curves = [
            _curve(f"{pair.one} minus {pair.other}", pair.rows, pair.differences, len(comparison.audits) + number)
            for number, pair in enumerate(pairs)
        ]
        labels = axis_label(pairs[0].rows[0]), f"{TITLES[comparison.metric]}, points"
        panels.append(Panel(attack, curves, *labels, y_range=(-reach, reach), reference=0))
    return Figure("differences.svg", [draw_panel(panel) for panel in panels], columns=3)


def attack_curve(metrics: Metrics, attack: str, metric: Metric, name: str, style: int) -> Curve:
    """With its band. `style` picks the colour and the dashes."""
    rows = metrics.attacks[attack]
    levels = [metrics.summary.results[row] for row in rows]
    return _curve(name, levels, metrics.estimates(metric, rows), colour=style, dash=style)


def _curve(name: str, levels: Sequence[Row], estimates: Sequence[Estimate], colour: int, dash: int = 0) -> Curve:
    values, low, high = zip(*estimates, strict=True)
    return Curve(name, [level.eps for level in levels], values, (low, high), colour, dash)
