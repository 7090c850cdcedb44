"""`cvaudit verify`."""

from pathlib import Path
from typing import Annotated

import typer

from cvaudit.errors import ExitCode


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Of an audit that was run with --save-examples.")],
    checkpoint: Annotated[Path | None, typer.Option(metavar="PATH", help="If it has moved.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="PATH", help="If it has moved.")] = None,
    model: Annotated[str | None, typer.Option(metavar="SPEC", help="If it has moved.")] = None,
    trust_checkpoint: Annotated[
        bool,
        typer.Option("--trust-checkpoint", metavar="", help="Load a checkpoint that can run code, as the audit did."),
    ] = False,
    device: Annotated[str, typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N.")] = "auto",
) -> None:
    """Load an audit's model and data again, and check every saved break. Runs the audit's --model code."""
    from cvaudit.auditing.verify import verify_audit

    if model and ".py:" in model:
        model = str(Path(model).absolute())
    moved = {"checkpoint": checkpoint and checkpoint.absolute(), "data": data and data.absolute(), "model": model}
    given = {key: value for key, value in moved.items() if value}
    result = verify_audit(folder.absolute(), given | {"device": device, "trust_checkpoint": trust_checkpoint})
    if result.problems:
        print("The evidence does not hold:", *result.problems, sep="\n  ")
        raise typer.Exit(ExitCode.RULE_FAILED)
    print(f"All {result.examples:,} examples are allowed and misclassified, and they cover every break in the summary.")
