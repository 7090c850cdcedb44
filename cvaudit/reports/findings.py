"""An audit's figures, as tables and curves."""

from collections.abc import Iterator

from cvaudit.config.policy import Metric
from cvaudit.reports.blocks import Cell, Facts, Table
from cvaudit.reports.text import shortened
from cvaudit.reports.wording import TITLES, amount, counted, level_cells, level_headings, median_cell, share_cell
from cvaudit.results.metrics import CLEAN, Metrics

_MOST_CLASSES, _MOST_LEVELS = 40, 12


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


def glance(metrics: Metrics, attacks: list[str]) -> Facts:
    """The clean figures, and the median breaks of these attacks."""
    summary = metrics.summary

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
    """One row for each epsilon, and one column for each attack of a family."""
    for family, attacks in families(metrics).items():
        levels = [metrics.summary.results[row] for row in metrics.attacks[attacks[0]]]
        headings = level_headings(levels[0])
        names = [attack.rpartition(":")[2] if "paper" in family else attack for attack in attacks]
        figures = dict.fromkeys([*metrics.featured, Metric.ACCURACY])  # plain accuracy stays beside a balanced one
        for metric in (metric for metric in figures if metrics.has(metric, metrics.attacks[attacks[0]][0])):
            columns = [_cells(metrics, metric, metrics.attacks[attack]) for attack in attacks]
            rows = [[*level_cells(level), *cells] for level, *cells in zip(levels, *columns, strict=True)]
            yield Table(f"{TITLES[metric]}, %: {family}", [*headings, *names], rows, len(headings))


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


def _cells(metrics: Metrics, metric: Metric, rows: list[int], label: int = 0) -> list[Cell]:
    estimates = zip(rows, metrics.estimates(metric, rows, label), strict=True)
    return [share_cell(estimate, row != CLEAN and metrics.unjudged(metric, row) > 0) for row, estimate in estimates]
