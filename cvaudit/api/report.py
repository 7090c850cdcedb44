"""`cvaudit.Report`."""

from math import isclose
from os import PathLike
from pathlib import Path

from rich.console import Console, RenderableType

from cvaudit.choices import attacks_named
from cvaudit.config.policy import Metric, metric_named
from cvaudit.errors import InputError
from cvaudit.reports.files import require_replaceable, write_reports
from cvaudit.reports.notebook import html_fragment
from cvaudit.reports.terminal import render
from cvaudit.results.agreement import listed, open_audit
from cvaudit.results.gate import exit_code_of
from cvaudit.results.intervals import Estimate
from cvaudit.results.metrics import CLEAN, Metrics
from cvaudit.results.summary import SUMMARY_NAME, Summary, read_summary, write_summary


class Report(Summary):
    """The result of an audit. Its attributes are the keys of `summary.json`, and it prints as the command's tables."""

    @classmethod
    def of(cls, summary: Summary) -> "Report":
        return cls.model_construct(**dict(summary))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Report":
        """From a `summary.json` or its folder. This does not import torch."""
        return cls.of(open_audit(Path(path)).summary)

    @property
    def exit_code(self) -> int:
        """The command's: 0 if all is well, 1 if a rule of the policy failed, 3 if the audit is inconclusive."""
        return int(exit_code_of(self))

    def figure(
        self, attack: str | None = None, eps: float | None = None, metric: str = "accuracy", label: int | None = None
    ) -> Estimate:
        """A figure from 0 to 1 with its 95% interval: `(value, low, high)`. Without an attack, the clean one.

        `metric` is named as in a policy, and `label` is the class of a recall. Inconclusive samples count as broken.
        """
        metrics, kind = Metrics(self), Metric(metric_named(metric))
        row = CLEAN if attack is None else self._row(attack, eps)
        if not metrics.has(kind, row):
            raise InputError(f"This audit did not measure {kind} there. AUROC needs two classes and metric='auroc'.")
        if kind == Metric.RECALL and label not in metrics.class_sizes:
            raise InputError(f"A recall needs a label that has samples: {', '.join(map(str, metrics.class_sizes))}.")
        return metrics.estimates(kind, [row], label or 0)[0]

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write `summary.json` and the reports, for `cvaudit gate` and `compare`. Returns the summary's path."""
        path = Path(folder) / SUMMARY_NAME
        if not overwrite:
            require_replaceable(path.parent)
            if path.exists() and read_summary(path).audit_id != self.audit_id:
                raise InputError(f"{path} is another audit's. Choose another folder, or overwrite=True.")
        write_summary(self, path)
        write_reports(Metrics(self), path.parent)
        return path

    def _row(self, attack: str, eps: float | None) -> int:
        names = [str(named) for named in attacks_named(attack)]
        rows = {row.eps: number for number, row in enumerate(self.results) if [row.attack] == names}
        for measured, number in rows.items():
            if eps is not None and isclose(measured, eps):
                return number
        raise InputError(f"{attack} was not run at eps {eps}." + f" It was at {listed(list(rows))}." * bool(rows))

    def __rich__(self) -> RenderableType:
        return render(Metrics(self))

    def __repr__(self) -> str:
        console = Console(width=80, color_system=None, force_jupyter=False)
        with console.capture() as captured:
            console.print(self)
        return "\n".join(map(str.rstrip, captured.get().splitlines()))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return html_fragment(self)
