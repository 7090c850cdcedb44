"""The files that `cvaudit gate` is asked to write."""

from dataclasses import dataclass
from pathlib import Path

from cvaudit.errors import InputError
from cvaudit.reports.audit import audit_title
from cvaudit.reports.blocks import Note, Page
from cvaudit.reports.gate import gate_page
from cvaudit.reports.junit import junit, junit_of_refusal
from cvaudit.reports.markdown import markdown
from cvaudit.results.agreement import summary_path
from cvaudit.results.summary import GateRecord, Summary


@dataclass(frozen=True)
class GateFiles:
    junit: Path | None
    markdown: Path | None

    def require_apart_from(self, *inputs: Path | None) -> None:
        taken = {summary_path(path).resolve() for path in inputs if path}
        for path in filter(None, (self.junit, self.markdown)):
            if path.resolve() in taken:
                raise InputError(f"{path} is already one of this command's files. Write to another.")
            taken.add(path.resolve())

    def write(self, summary: Summary, record: GateRecord) -> None:
        self._write(junit(audit_title(summary), record), gate_page(audit_title(summary), record))

    def write_refusal(self, title: str, message: str) -> None:
        """So that CI shows the cause, and never an earlier pass."""
        self._write(junit_of_refusal(title, message), Page(title, [Note(message, "Gate refused.", "bad")], []))

    def _write(self, xml: str, page: Page) -> None:
        """In place, since the path may be a pipe or a file that the CI runner has mounted."""
        for path, text in ((self.junit, xml), (self.markdown, markdown(page))):
            try:
                if path:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(text, encoding="utf-8")
            except OSError as error:
                raise InputError(f"{path}: cannot write there ({error.strerror}). Choose another file.") from error
