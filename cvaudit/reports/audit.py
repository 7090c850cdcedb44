"""What the reports of one audit say, and in which order."""

from collections.abc import Iterator, Sequence

from cvaudit.reports.blocks import Block, Figure, Note, Page, Section
from cvaudit.reports.findings import brief_tables, class_tables, glance, metric_tables
from cvaudit.reports.gate import gate_blocks, gate_verdict
from cvaudit.reports.provenance import method_notes, provenance
from cvaudit.reports.wording import TITLES, UPPER_BOUND, about_intervals, amount, counted, data_name, file_name, percent
from cvaudit.results.metrics import CLEAN, Metrics
from cvaudit.results.summary import Summary

_INCONCLUSIVE = "Figures marked ? count the samples that could not be judged as broken."
_TERMS = (
    "Normalised: as a share of the clean figure, which a grey line marks. "
    "Median break: the first epsilon at which half of the correct samples fall."
)


def audit_title(summary: Summary) -> str:
    return f"{file_name(summary, 'checkpoint')} on {data_name(summary)}"


def audit_digest(metrics: Metrics) -> Iterator[Block]:
    """For a terminal or a notebook. What must not be missed comes last, where the eye rests."""
    summary = metrics.summary
    yield Note("", audit_title(summary))
    yield glance(metrics)
    yield from (tables := list(brief_tables(metrics)))
    units = "samples" if metrics.groups is None else counted(metrics.groups, "group")
    norm = " norm: % of clean;" * any(table.span > 1 for table in tables)
    legend = f"(95% intervals over {units});{norm} dB: against RMS {summary.data.rms:.4g}."
    for text in (legend, UPPER_BOUND, *method_notes(summary)):
        yield Note(text, tone="quiet")
    if summary.status != "ok":
        yield _status(metrics)
    yield from diagnostics(summary)
    if summary.gate:
        yield from gate_blocks(summary.gate)
        yield gate_verdict(summary.gate)


def audit_page(metrics: Metrics, curves: Figure, gallery: Sequence[Section]) -> Page:
    summary = metrics.summary
    verdicts = [*([gate_verdict(summary.gate)] if summary.gate else []), _status(metrics), *diagnostics(summary)]
    decibels = f"dB is against the data's RMS of {summary.data.rms:.4g}."
    legend = Note(" ".join([UPPER_BOUND, about_intervals(metrics), _TERMS, decibels]), tone="quiet")
    sections = [
        *([Section("Policy", list(gate_blocks(summary.gate)))] if summary.gate else []),
        Section("Robustness", [glance(metrics), curves, legend]),
        *gallery,
        Section("Figures by epsilon", list(metric_tables(metrics))),
        Section("Classes", list(class_tables(metrics))),
        Section("Provenance", [provenance(summary), Note(" ".join(method_notes(summary)), tone="quiet")]),
    ]
    return Page(audit_title(summary), verdicts, sections)


def diagnostics(summary: Summary, prefix: str = "") -> Iterator[Note]:
    for diagnostic in summary.diagnostics:
        scope = "" if diagnostic.samples is None else f" ({counted(diagnostic.samples, 'sample')})"
        yield Note(diagnostic.message, f"{prefix}{diagnostic.code}{scope}:", "doubt")


def _status(metrics: Metrics) -> Note:
    if metrics.summary.status != "ok":
        return Note(_INCONCLUSIVE, "Inconclusive.", "doubt")
    if all(":" in attack for attack in metrics.attacks):
        return Note(
            f"{_finding(metrics)} Only weak attacks were run, which overstate robustness.", "Audit complete.", "doubt"
        )
    return Note(_finding(metrics), "Audit complete.")


def _finding(metrics: Metrics) -> str:
    """The first row at which the headline figure is halved, or else the row at which it is lowest."""
    results, metric = metrics.summary.results, metrics.headline
    rows = list(range(len(results)))
    clean, *left = (estimate.value for estimate in metrics.estimates(metric, [CLEAN, *rows]))
    row = min(rows, key=lambda row: (max(left[row], clean / 2), results[row].unit, results[row].eps, left[row]))
    value = left[row]
    if value >= clean:
        return f"{TITLES[metric]} is {percent(clean)}%, and no attack lowered it at these epsilons."
    level = results[row]
    decibels = "" if level.eps_db is None else f" ({level.eps_db:.1f} dB)"
    return (
        f"{TITLES[metric]} falls from {percent(clean)}% to {percent(value)}% "
        f"under the {level.attack} attack at {amount(level)}{decibels}."
    )
