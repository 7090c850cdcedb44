"""`cvaudit inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking
from cvaudit.cli.process import even_if_unread


@taking(DATA.without("data"))
def inspect(
    given: dict[str, Any],
    path: Annotated[Path, typer.Argument(help="Data, as for --data, or a checkpoint.", show_default=False)],
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Read the values of only N samples.")] = None,
) -> None:
    """Show what cvaudit sees in data or in a checkpoint."""
    from cvaudit.cli.progress import progress_bar
    from cvaudit.config.data import DataOptions
    from cvaudit.data.description import describe_data
    from cvaudit.models.sniffing import is_checkpoint

    if is_checkpoint(path):
        from cvaudit.models.inspection import describe_checkpoint

        rows = describe_checkpoint(path)
    else:
        with progress_bar("Reading") as advance:
            rows = list(describe_data(DataOptions.load(given | {"data": path}), limit, advance))
    width = max(len(heading) for heading, _ in rows)
    with even_if_unread():
        for heading, line in rows:
            printable = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)
            print(f"{heading:{width}}  {printable}".rstrip())
