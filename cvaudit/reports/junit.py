"""A gate's result as JUnit XML: one test case for each limit."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cvaudit.reports.gate import numbers, subject
from cvaudit.reports.text import MARK, printable
from cvaudit.results.summary import Check, GateRecord

_TAGS = {"pass": None, "fail": "failure", "inconclusive": "error"}


def junit(name: str, record: GateRecord) -> str:
    return _document(name, [_case(name, check) for check in record.checks], record.notes)


def junit_of_refusal(name: str, message: str) -> str:
    return _document(name, [_element(name, "the inputs can be judged", "error", message)], [])


def _case(name: str, check: Check) -> Element:
    title = "rule {}: {} at {}: {}".format(check.rule, *subject(check))
    message = "{}: value {}, limit {}, margin {}".format(check.outcome, *numbers(check))
    return _element(name, title, _TAGS[check.outcome], message)


def _element(name: str, title: str, problem: str | None, message: str) -> Element:
    case = Element("testcase", classname=printable(name), name=printable(title))
    if problem:
        SubElement(case, problem, message=printable(message)).text = printable(message)
    else:
        SubElement(case, "system-out").text = printable(message)
    return case


def _document(name: str, cases: Sequence[Element], notes: Sequence[str]) -> str:
    counts = {f"{tag}s": str(sum(case.find(tag) is not None for case in cases)) for tag in ("failure", "error")}
    root = Element("testsuites", counts, name="cvaudit", tests=str(len(cases)))
    suite = SubElement(root, "testsuite", counts, name=printable(name), tests=str(len(cases)))
    suite.extend(cases)
    if notes:
        SubElement(suite, "system-out").text = "\n".join(map(printable, notes))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {MARK} -->\n{tostring(root, "unicode")}\n'
