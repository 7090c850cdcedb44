"""What the reports of a comparison say, and in which order."""

from collections.abc import Iterator, Sequence
from itertools import combinations, groupby

from cvaudit.config.policy import Metric
from cvaudit.reports.audit import diagnostics
from cvaudit.reports.blocks import Block, Cell, Note, Page, Section, Table
from cvaudit.reports.curves import comparison_curves, difference_curves
from cvaudit.reports.findings import class_tables
from cvaudit.reports.provenance import provenance
from cvaudit.reports.wording import (
    TITLES,
    UPPER_BOUND,
    about_intervals,
    data_name,
    difference_cell,
    level_cells,
    level_headings,
    median_cell,
    share_cell,
)
from cvaudit.results.compare import Comparison, Contrast, clean_difference
from cvaudit.results.metrics import CLEAN, NORMALISED
from cvaudit.results.summary import Row

_JOINTLY = "Those of an attack's differences hold together, over all epsilons and pairs."


def comparison_digest(comparison: Comparison) -> Iterator[Block]:
    """For a terminal."""
    yield Note("", _title(comparison))
    yield from _overview(comparison)
    yield from _difference_tables(comparison)
    yield from (Note(text, tone="quiet") for text in _legend(comparison))
    yield from _warnings(comparison)
    yield from _verdicts(comparison)


def comparison_page(comparison: Comparison, galleries: Sequence[Section]) -> Page:
    metric, audits = comparison.metric, comparison.audits
    files = {metric: "curves.svg", NORMALISED[metric]: "normalised.svg", Metric.AUROC: "auroc.svg"}
    figures = [comparison_curves(comparison, metric, name) for metric, name in files.items()]
    legend = Note(" ".join(_legend(comparison)), tone="quiet")
    sections = [
        Section("Robustness", [*(figure for figure in figures if figure.drawings), *_overview(comparison), legend]),
        Section("Paired differences", [difference_curves(comparison), *_difference_tables(comparison)]),
        *galleries,
        *(Section(f"Classes: {name}", list(class_tables(audit.metrics))) for name, audit in audits.items()),
        *(Section(f"Provenance: {name}", [provenance(audit.summary)]) for name, audit in audits.items()),
    ]
    return Page(_title(comparison), [*_verdicts(comparison), *_warnings(comparison)], sections)


def _title(comparison: Comparison) -> str:
    return f"{' vs '.join(comparison.audits)} on {data_name(next(iter(comparison.audits.values())).summary)}"


def _verdicts(comparison: Comparison) -> Iterator[Note]:
    for (attack, one, other), (main, *further) in _by_question(comparison):
        lead = f"{attack}:" if len(comparison.audits) == 2 else f"{attack}, {one} vs {other}:"
        asides = (f"{TITLES[each.metric]}: {_verdict(each)}." for each in further if each.leads != main.leads)
        weak = ["This is a weak attack, which overstates robustness."] * (":" in attack)
        yield Note(" ".join([f"{_verdict(main)}.", *asides, *weak]), lead, "doubt" if any(main.unjudged) else "plain")


def _verdict(contrast: Contrast) -> str:
    if contrast.verdict == "inconclusive":
        return "inconclusive, since some samples could not be judged"
    spans = {name: _spans(rows, contrast.rows) for name, rows in contrast.leads.items()}
    if len(spans) == 2:
        return f"{contrast.verdict}: " + ", and ".join(f"{name} is ahead at {span}" for name, span in spans.items())
    return " at ".join([contrast.verdict, *spans.values()])


def _spans(rows: list[Row], grid: list[Row]) -> str:
    """Neighbours on the grid are given as a range."""
    runs = [list(run) for is_chosen, run in groupby(grid, rows.__contains__) if is_chosen]
    spans = ", ".join(f"{run[0].eps:g}" + f" to {run[-1].eps:g}" * (len(run) > 1) for run in runs)
    return f"{spans} degrees" if grid[0].unit == "degrees" else f"eps {spans}"


def _warnings(comparison: Comparison) -> Iterator[Note]:
    yield from (Note(note, "Note:", "doubt") for note in comparison.notes)
    for name, audit in comparison.audits.items():
        yield from diagnostics(audit.summary, f"{name}, ")


def _overview(comparison: Comparison) -> Iterator[Table]:
    """Each model alone, and the differences before any attack."""
    models = {name: audit.metrics for name, audit in comparison.audits.items()}
    figures = list(dict.fromkeys([comparison.metric, Metric.ACCURACY]))
    rows = [
        [Cell(name), *(share_cell(metrics.estimates(metric, [CLEAN])[0]) for metric in figures)]
        for name, metrics in models.items()
    ]
    for one, other in combinations(models, 2):
        differences = (clean_difference(models[one], models[other], metric) for metric in figures)
        rows.append([Cell(f"{one} minus {other}"), *map(difference_cell, differences)])
    yield Table("Before any attack, %", ["model", *(TITLES[metric].lower() for metric in figures)], rows)
    if medians := {name: metrics for name, metrics in models.items() if metrics.summary.clean_correct}:
        rows = [
            [Cell(attack), *(median_cell(each, attack) for each in medians.values())] for attack in comparison.attacks
        ]
        yield Table("Median break", ["attack", *medians], rows)


def _difference_tables(comparison: Comparison) -> Iterator[Table]:
    for _, contrasts in _by_question(comparison):
        yield _difference_table(comparison, [each for each in contrasts if each.metric != Metric.AUROC])
        yield from (_difference_table(comparison, [each]) for each in contrasts if each.metric == Metric.AUROC)


def _difference_table(comparison: Comparison, contrasts: list[Contrast]) -> Table:
    """Both models' figures, their difference and, if a second contrast is given, the normalised difference."""
    main, columns = contrasts[0], []
    for metrics in (comparison.audits[name].metrics for name in (main.one, main.other)):
        estimates = metrics.estimates(main.metric, metrics.attacks[main.attack])
        columns.append([share_cell(estimate)._replace(aside="") for estimate in estimates])
    columns += [list(map(difference_cell, each.differences, each.unjudged)) for each in contrasts]
    keys = level_headings(main.rows[0])
    headings = [*keys, main.one, main.other, *("difference", "normalised")[: len(contrasts)]]
    rows = [[*level_cells(level), *cells] for level, *cells in zip(main.rows, *columns, strict=True)]
    return Table(f"{TITLES[main.metric]}, %: {main.attack}, {main.one} minus {main.other}", headings, rows, len(keys))


def _by_question(comparison: Comparison) -> list[tuple[tuple[str, str, str], list[Contrast]]]:
    """The contrasts of each attack and pair of models, the one in the headline figure first."""
    questions = groupby(comparison.contrasts, lambda contrast: (contrast.attack, contrast.one, contrast.other))
    return [(question, list(contrasts)) for question, contrasts in questions]


def _legend(comparison: Comparison) -> list[str]:
    metrics = next(iter(comparison.audits.values())).metrics
    return [UPPER_BOUND, about_intervals(metrics), _JOINTLY, "Normalised: as a share of each model's clean figure."]
