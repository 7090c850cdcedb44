"""What a gate says."""

from collections.abc import Iterator

from cvaudit.errors import ExitCode
from cvaudit.reports.blocks import Block, Cell, Note, Page, Section, Table, Tone
from cvaudit.results.gate import exit_code
from cvaudit.results.summary import Check, GateRecord

_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "doubt"}
_KINDS = {"min": "", "min_lower": ", lower end", "max_drop": ", drop"}


def gate_page(title: str, record: GateRecord) -> Page:
    return Page(title, [gate_verdict(record)], [Section("", list(gate_blocks(record)))])


def gate_verdict(record: GateRecord) -> Note:
    def share(outcome: str) -> str:
        return f"{sum(check.outcome == outcome for check in record.checks)} of {len(record.checks)}"

    match exit_code(record):
        case ExitCode.OK:
            return Note("Every rule holds.", "Gate passed.", "good")
        case ExitCode.RULE_FAILED:
            return Note(f"Limits not met: {share('fail')}.", "Gate failed.", "bad")
    text = f"Limits that rest on samples that could not be judged: {share('inconclusive')}."
    return Note(text, "Gate inconclusive.", "doubt")


def gate_blocks(record: GateRecord) -> Iterator[Block]:
    rows = [
        [Cell(check.outcome.upper(), tone=_TONES[check.outcome]), *map(Cell, (*subject(check), *numbers(check)))]
        for check in record.checks
    ]
    yield Table("", ["result", "attack", "eps", "figure", "value", "limit", "margin"], rows, keys=4)
    yield from (Note(note, "Note:", "doubt") for note in record.notes)


def subject(check: Check) -> tuple[str, str, str]:
    """The attack, the epsilon and the figure."""
    figure = check.metric if check.class_name is None else f"{check.metric} of {check.class_name}"
    return check.attack, f"{check.eps:g}{' deg' if check.unit == 'degrees' else ''}", figure + _KINDS[check.kind]


def numbers(check: Check) -> tuple[str, str, str]:
    """The value, the limit and the margin, as shares like the policy's, with enough digits to show a narrow miss."""
    digits = next((digits for digits in range(4, 13) if round(check.margin, digits)), 4)
    relation = "<=" if check.kind == "max_drop" else ">="
    return f"{check.value:z.{digits}f}", f"{relation} {check.limit:.12g}", f"{check.margin:+.{digits}f}"
