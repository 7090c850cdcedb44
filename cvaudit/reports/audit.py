"""What the reports of one audit say, and in which order."""

from collections.abc import Iterator, Sequence

from cvaudit.reports.blocks import Block, Facts, Figure, Note, Page, Section
from cvaudit.reports.findings import class_tables, clean_facts, median_facts, metric_tables
from cvaudit.reports.gate import gate_blocks, gate_verdict
from cvaudit.reports.provenance import method_notes, provenance
from cvaudit.reports.wording import UPPER_BOUND, about_intervals, counted, data_name
from cvaudit.results.metrics import Metrics
from cvaudit.results.summary import Summary

_INCONCLUSIVE = "Figures marked ? count the samples that could not be judged as broken."
_TERMS = (
    "Normalised: as a share of the clean figure.",
    "Median break: the first epsilon by which half of the correct samples fell.",
)


def audit_title(summary: Summary) -> str:
    return f"{summary.settings.get('checkpoint')} on {data_name(summary)}"


def audit_digest(metrics: Metrics) -> Iterator[Block]:
    """For a terminal or a notebook. What must not be missed comes last, where the eye rests."""
    summary = metrics.summary
    yield Note("", audit_title(summary))
    yield _glance(metrics, list(metrics.attacks))
    yield from metric_tables(metrics)
    for text in (*_legend(metrics), *method_notes(summary)):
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
    searches = [attack for attack in metrics.attacks if ":" not in attack] or list(metrics.attacks)
    legend = Note(" ".join(_legend(metrics)), tone="quiet")
    sections = [
        *([Section("Policy", list(gate_blocks(summary.gate)))] if summary.gate else []),
        Section("Robustness", [_glance(metrics, searches), curves, legend]),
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
        return Note("Only weak attacks were run, and they overstate robustness.", "Audit complete.", "doubt")
    return Note("Every sample was judged.", "Audit complete.")


def _glance(metrics: Metrics, attacks: list[str]) -> Facts:
    medians = median_facts(metrics, attacks if metrics.summary.clean_correct else [])
    return Facts([*clean_facts(metrics).items, *medians.items], are_prominent=True)


def _legend(metrics: Metrics) -> list[str]:
    decibels = f"dB is against the data's RMS of {metrics.summary.data.rms:.4g}."
    return [UPPER_BOUND, about_intervals(metrics), *_TERMS, decibels]
