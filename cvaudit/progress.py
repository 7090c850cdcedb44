"""Progress, on stderr: a bar on a terminal, and otherwise an occasional plain line."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

_SECONDS_FOR_ESTIMATE = 3600
"""Samples finish in bursts, so the time left is estimated over a long span."""
_PAUSES = 10, 300
"""Seconds between plain lines: at least, and at most. In between it is a quarter of the time so far."""


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each further share of the work. The first share says nothing of the pace."""
    console = Console(stderr=True)
    if not console.is_terminal or console.is_jupyter:
        yield _Lines(title).advance
        return
    columns = title, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left"
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, speed_estimate_period=_SECONDS_FOR_ESTIMATE
    ) as progress:
        task = progress.add_task(title, total=1)
        yield lambda share: progress.advance(task, share)


def notify(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class _Lines:
    def __init__(self, title: str) -> None:
        self._title, self._done = title, 0.0
        self._first: float | None = None
        self._started = self._shown = time.monotonic()

    def advance(self, share: float) -> None:
        now = time.monotonic()
        self._done += share
        if self._first is None:
            self._first, self._started = share, now
        spent, gained = now - self._started, self._done - self._first
        if gained > 0 and now - self._shown >= min(max(_PAUSES[0], spent / 4), _PAUSES[1]):
            self._shown, left = now, timedelta(seconds=round(spent / gained * max(0, 1 - self._done)))
            notify(f"{self._title}: {min(self._done, 1):.0%}, about {left} left")
