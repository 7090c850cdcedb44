"""`cvaudit study`."""

import sys
from typing import TYPE_CHECKING, Any

import typer

from cvaudit.cli.options.audit import ATTACKS, RUNNING
from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking
from cvaudit.cli.options.training import NETWORK, STUDY, TRAINING
from cvaudit.cli.process import even_if_unread, importing
from cvaudit.errors import ExitCode

if TYPE_CHECKING:
    from cvaudit.results.summary import Summary
    from cvaudit.study.record import Member


@taking(
    STUDY,
    DATA,
    NETWORK.without("arch", "complex", "real"),
    TRAINING.without("adversarial", "seed"),
    ATTACKS.only("eps", "effort", "limit"),
    RUNNING.only("device", "config"),
)
def study(given: dict[str, Any]) -> None:
    """Rerun the paper's study: train real and complex networks, attack them, and draw its figures. Can be continued."""
    from cvaudit.config.study import StudyOptions
    from cvaudit.progress import progress_bar

    options = StudyOptions.load(given)
    with importing():
        from cvaudit.study.design import designed
        from cvaudit.study.report import REPORT_NAME
        from cvaudit.study.run import run_study

    with designed(options) as design, progress_bar("Studying") as advance:
        summaries = run_study(design, advance, _announce)
    doubtful = [str(member) for member, summary in summaries.items() if summary.status != "ok"]
    with even_if_unread():
        if doubtful:
            print(f"Inconclusive: {', '.join(doubtful)}. Samples in doubt count as broken.")
        print(f"Audited {len(summaries)} networks. The results and figures are in {options.out / REPORT_NAME}")
    raise typer.Exit(ExitCode.INCONCLUSIVE if doubtful else ExitCode.OK)


def _announce(member: "Member", summary: "Summary") -> None:
    print(f"{member}: {summary.clean_correct} of {summary.samples} correct, audited", file=sys.stderr)
