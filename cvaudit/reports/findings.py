"""An audit's figures, as tables and curves."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cvaudit.config.policy import Metric
from cvaudit.reports.blocks import Cell, Facts, Table
from cvaudit.reports.text import shortened
from cvaudit.reports.wording import (
    TITLES,
    amount,
    brief_cell,
    counted,
    level_cells,
    level_headings,
    median_cell,
    share_cell,
)
from cvaudit.results.metrics import CLEAN, NORMALISED, Metrics

_MOST_CLASSES, _MOST_LEVELS, _MOST_WITH_NORMALISED = 40, 12, 3


def families(metrics: Metrics) -> dict[str, list[str]]:
    """The attacks that share a table or a panel, by its title. Each has one grid."""
    found: dict[str, list[str]] = {}
    for attack in sorted(metrics.attacks, key=lambda attack: ":" in attack):
        row = metrics.summary.results[metrics.attacks[attack][0]]
        if attack == row.threat:
            title = "structured phase errors" if row.unit == "degrees" else "strongest search"
        else:
            title = "random noise" if attack.endswith(":noise") else f"the paper's {row.threat} attacks"
        found.setdefault(title, []).append(attack)
    return found


def glance(metrics: Metrics) -> Facts:
    """The clean figures and the median breaks. Those of weak attacks are left out, unless there are no others."""
    summary = metrics.summary
    attacks = [attack for attack in metrics.attacks if ":" not in attack] or list(metrics.attacks)

    def clean(metric: Metric, label: int = 0) -> Cell:
        return share_cell(metrics.estimates(metric, [CLEAN], label)[0], suffix="%")

    items = {
        "Classified correctly": Cell(f"{summary.clean_correct:,}", f"of {counted(summary.samples, 'sample')}"),
        "Clean accuracy": clean(Metric.ACCURACY),
    }
    if metrics.headline != Metric.ACCURACY:
        label = min(metrics.class_sizes, key=lambda label: metrics.read(Metric.RECALL, [CLEAN], label).values[0])
        items["Clean balanced accuracy"] = clean(Metric.BALANCED_ACCURACY)
        items[f"Lowest clean recall: {shortened(metrics.class_name(label), 24)}"] = clean(Metric.RECALL, label)
    if metrics.has(Metric.AUROC, CLEAN):
        items["Clean AUROC"] = clean(Metric.AUROC)
    if summary.clean_correct:
        items |= {f"Median break, {attack}": median_cell(metrics, attack) for attack in attacks}
    return Facts(list(items.items()), are_prominent=True)


def metric_tables(metrics: Metrics) -> Iterator[Table]:
    """Every featured figure, with plain accuracy beside a balanced one."""
    for family, attacks in families(metrics).items():
        for metric in _measured(metrics, attacks, [*metrics.featured, Metric.ACCURACY]):
            columns = [(_heading(attack), _cells(metrics, metric, metrics.attacks[attack])) for attack in attacks]
            yield _by_level(metrics, metric, family, columns)


def brief_tables(metrics: Metrics) -> Iterator[Table]:
    """The headline figure, with its normalised value beside it where a terminal has room; and AUROC."""
    for family, attacks in families(metrics).items():
        beside = [NORMALISED[metrics.headline]] * (len(attacks) <= _MOST_WITH_NORMALISED)
        for figures in ([metrics.headline, *beside], [Metric.AUROC]):
            if not (figures := _measured(metrics, attacks, figures)):
                continue
            columns = []
            for attack in attacks:
                main, *others = (_cells(metrics, each, metrics.attacks[attack], cell=brief_cell) for each in figures)
                columns.append((_heading(attack), main))
                columns += [("norm", [Cell(cell.text, tone="quiet") for cell in cells]) for cells in others]
            yield replace(_by_level(metrics, figures[0], family, columns), span=len(figures))


def _measured(metrics: Metrics, attacks: list[str], figures: list[Metric]) -> list[Metric]:
    return [metric for metric in dict.fromkeys(figures) if metrics.has(metric, metrics.attacks[attacks[0]][0])]


def _heading(attack: str) -> str:
    """The title of a table of the paper's attacks names their threat."""
    return attack if attack.endswith(":noise") else attack.rpartition(":")[2]


def _by_level(metrics: Metrics, metric: Metric, family: str, columns: list[tuple[str, list[Cell]]]) -> Table:
    levels = [metrics.summary.results[row] for row in metrics.attacks[families(metrics)[family][0]]]
    keys, (headings, cells) = level_headings(levels[0]), zip(*columns, strict=True)
    rows = [[*level_cells(level), *row] for level, *row in zip(levels, *cells, strict=True)]
    return Table(f"{TITLES[metric]}, %: {family}", [*keys, *headings], rows, len(keys))


def class_tables(metrics: Metrics) -> Iterator[Table]:
    """For each attack, each class's recall. Of many classes, the weakest; of many epsilons, an even choice."""
    every_row = range(CLEAN, len(metrics.summary.results))
    recalls = {label: metrics.estimates(Metric.RECALL, every_row, label)[1:] for label in metrics.class_sizes}
    for number, (attack, rows) in enumerate(metrics.attacks.items()):
        title, labels = f"Recall, %: {attack}", list(metrics.class_sizes)
        if len(labels) > _MOST_CLASSES:
            labels.sort(key=lambda label: sum(recalls[label][row].value for row in rows))
            title, labels = f"{title}, the {_MOST_CLASSES} weakest classes", labels[:_MOST_CLASSES]
        rows = rows[:: -(len(rows) // -_MOST_LEVELS)]
        levels = [metrics.summary.results[row] for row in rows]
        headings = ["class", "samples", "clean", *map(amount, levels)]
        lines = [
            [
                Cell(metrics.class_name(label)),
                Cell(f"{metrics.class_sizes[label]:,}", tone="quiet"),
                *_cells(metrics, Metric.RECALL, [CLEAN, *rows], label),
            ]
            for label in labels
        ]
        yield Table(title, headings, lines, is_folded=number > 0)


def _cells(
    metrics: Metrics, metric: Metric, rows: list[int], label: int = 0, cell: Callable[..., Cell] = share_cell
) -> list[Cell]:
    estimates = zip(rows, metrics.estimates(metric, rows, label), strict=True)
    return [cell(estimate, row != CLEAN and metrics.unjudged(metric, row) > 0) for row, estimate in estimates]
