"""The progress bar, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

_SECONDS_FOR_ESTIMATE = 3600
"""Samples finish in bursts, so the time left is estimated over a long span."""


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each further share of the work. Draws only on a terminal."""
    console = Console(stderr=True)
    columns = title, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left"
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
        speed_estimate_period=_SECONDS_FOR_ESTIMATE,
    ) as progress:
        yield partial(progress.advance, progress.add_task(title, total=1))
