"""`cvaudit inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking


@taking(DATA.without("data"))
def inspect(
    given: dict[str, Any],
    path: Annotated[Path, typer.Argument(help="Data, as for --data, or a checkpoint.", show_default=False)],
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Read the values of only N samples.")] = None,
) -> None:
    """Show what cvaudit sees in data or in a checkpoint."""
    from cvaudit.cli.output import show
    from cvaudit.config.data import DataOptions
    from cvaudit.data.description import describe_data
    from cvaudit.models.sniffing import is_checkpoint
    from cvaudit.progress import progress_bar

    if is_checkpoint(path):
        from cvaudit.models.inspection import describe_checkpoint

        rows = describe_checkpoint(path)
    else:
        with progress_bar("Reading") as advance:
            rows = list(describe_data(DataOptions.load(given | {"data": path}), limit, advance))
    width = max(len(heading) for heading, _ in rows)
    show("", *(f"{heading:{width}}  {line}".rstrip() for heading, line in rows))
