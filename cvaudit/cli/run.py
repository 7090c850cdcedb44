"""`cvaudit run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvaudit.choices import Effort, InputForm
from cvaudit.cli.process import even_if_unread, importing
from cvaudit.errors import ExitCode

if TYPE_CHECKING:
    from cvaudit.config import Settings


def _option(panel: str, text: str, metavar: str | None = None, default: str | bool = False) -> Any:
    """Options default to None, so that a config file can fill them; `default` is only shown."""
    return typer.Option(help=text, metavar=metavar, show_default=default, rich_help_panel=panel)


_DATA, _MODEL, _ATTACKS, _RUN = "Data", "Model", "Attacks", "Running"


def run(
    context: typer.Context,
    checkpoint: Annotated[Path | None, typer.Argument(help="Weights: .pt or .safetensors.", show_default=False)] = None,
    data: Annotated[Path | None, _option(_DATA, "Complex samples and their labels: HDF5 or .npz.", "PATH")] = None,
    data_key: Annotated[str | None, _option(_DATA, "The array of samples, if there are several.", "NAME")] = None,
    labels_key: Annotated[str | None, _option(_DATA, "The array of labels, if it is not found.", "NAME")] = None,
    limit: Annotated[int | None, _option(_DATA, "Audit a random subset; classes keep their shares.", "N")] = None,
    model: Annotated[
        str | None, _option(_MODEL, "What builds the network: FILE.py:NAME or MODULE:NAME.", "SPEC")
    ] = None,
    input: Annotated[
        InputForm | None, _option(_MODEL, f"What the network takes: {', '.join(InputForm)}.", "FORM", "complex")
    ] = None,
    input_mean: Annotated[str | None, _option(_MODEL, "Subtracted from the network's input channels.", "LIST")] = None,
    input_std: Annotated[str | None, _option(_MODEL, "Then divides them. Epsilon keeps its units.", "LIST")] = None,
    output: Annotated[
        str | None, _option(_MODEL, "Its scores: a key or index, then abs, real or imag if complex.", "LIST")
    ] = None,
    attacks: Annotated[
        str | None,
        _option(
            _ATTACKS,
            "regular, phase, magnitude: our strongest search. THREAT:fgsm, :ffgsm, :ifgsm, :mifgsm: one of the "
            "paper's attacks. paper: all twelve.",
            "LIST",
            "regular,phase,magnitude",
        ),
    ] = None,
    eps: Annotated[
        str | None, _option(_ATTACKS, "How far an element may move, in the data's units.", "LIST", "from the data")
    ] = None,
    effort: Annotated[
        Effort | None, _option(_ATTACKS, f"Of the search: {', '.join(Effort)}.", "EFFORT", "standard")
    ] = None,
    steps: Annotated[int | None, _option(_ATTACKS, "Of the paper's iterative attacks.", "N", "10")] = None,
    alpha: Annotated[float | None, _option(_ATTACKS, "Their step, as a share of epsilon.", "X", "0.25")] = None,
    beta: Annotated[float | None, _option(_ATTACKS, "The weight of MIFGSM's momentum.", "X", "1")] = None,
    seed: Annotated[int | None, _option(_ATTACKS, "For random starts and --limit.", "N", "0")] = None,
    out: Annotated[Path | None, _option(_RUN, "Receives summary.json.", "DIR", "one in cvaudit-runs")] = None,
    overwrite: Annotated[
        bool | None, typer.Option("--overwrite", help="Replace another audit in --out.", rich_help_panel=_RUN)
    ] = None,
    save_examples: Annotated[
        bool | None, typer.Option("--save-examples", help="Keep the breaks, for `verify`.", rich_help_panel=_RUN)
    ] = None,
    eager: Annotated[
        bool | None, typer.Option("--eager", help="Make no fast copy of the model.", rich_help_panel=_RUN)
    ] = None,
    device: Annotated[str | None, _option(_RUN, "auto, cpu, cuda or cuda:N.", "DEVICE", "auto")] = None,
    batch_size: Annotated[int | None, _option(_RUN, "Samples in one pass.", "N", "from size and memory")] = None,
    config: Annotated[Path | None, _option(_RUN, "A YAML file of options. The command line wins.", "FILE")] = None,
) -> None:
    """Attack a model at several epsilons, and report how much of its accuracy is left."""
    from cvaudit.config import load_settings

    given = {name: value for name, value in context.params.items() if name != "config"}
    raise typer.Exit(audit_and_report(load_settings(given, config)))


def audit_and_report(settings: "Settings") -> ExitCode:
    from rich.console import Console

    from cvaudit.cli.progress import progress_bar
    from cvaudit.reports.terminal import render

    with progress_bar("Auditing") as advance:
        with importing():
            from cvaudit.audit.run import run_audit

        summary, path = run_audit(settings, advance)
    console = Console(markup=False, emoji=False, highlight=False)
    with console.capture() as report:
        console.print(render(summary))
        console.print(f"\nWrote {path}", soft_wrap=True)
    with even_if_unread():
        print(report.get(), end="")
    return ExitCode.OK if summary.status == "ok" else ExitCode.INCONCLUSIVE
