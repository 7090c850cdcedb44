"""A crew of several processes, over torch.distributed.

Ranks take shards from a counter in the store, so a slow one holds up nobody. Beside the work, a thread in each rank
beats in step with the others. A beat carries progress and finished shards to the leader, and fails if a rank is lost.
"""

import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import FileStore, PrefixStore, Store
from torch.distributed.rendezvous import rendezvous

from cvaudit.auditing.crew import Crew, Orders
from cvaudit.auditing.journal import Entry
from cvaudit.errors import InputError, Unfinished, describe

_BEAT = 0.2
"""Seconds."""
_ARRIVAL = timedelta(minutes=10)
_SILENCE = timedelta(minutes=2)
"""After which a rank counts as lost, though its connection is still open."""


@dataclass
class _Note:
    """From a follower to the leader: what has happened since the last beat."""

    samples: float = 0
    entries: list[Entry] = field(default_factory=list)
    is_done: bool = False
    error: Exception | None = None


class _Dismissed(BaseException):
    """The leader has ended the job, and says why."""


def launchers_store() -> Store:
    """torchrun keeps its store when it starts the ranks again."""
    with _losing_ranks():
        store, _, _ = next(rendezvous("env://", timeout=_ARRIVAL))
    return PrefixStore(f"cvaudit {os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)


def local_store(path: str) -> Store:
    return FileStore(path)


@contextmanager
def joined(store: Store, rank: int, size: int, are_alive: Callable[[], bool] = lambda: True) -> Iterator[Crew]:
    """A follower's errors go to the leader, so that there is one message."""
    with _losing_ranks():
        store.set(f"arrived {rank}", "")
        deadline = time.monotonic() + _ARRIVAL.total_seconds()
        while not store.check([f"arrived {other}" for other in range(size)]):
            if not are_alive() or time.monotonic() > deadline:
                raise Unfinished("A rank was lost before it had started.")
            time.sleep(_BEAT / 10)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=_SILENCE)
    ranks = _Ranks(store, rank, size)
    try:
        yield ranks
        ranks.sign_off(None)
    except _Dismissed:
        pass
    except Exception as error:
        if ranks.is_leader or isinstance(error, Unfinished):
            raise
        is_theirs = isinstance(error, InputError)
        ranks.sign_off(InputError(f"Rank {rank}: {error}") if is_theirs else RuntimeError(traceback.format_exc()))
    finally:
        ranks.leave()
        dist.destroy_process_group()


class _Ranks(Crew):
    def __init__(self, store: Store, rank: int, size: int) -> None:
        super().__init__()
        self.size, self.is_leader = size, rank == 0
        self._tickets = iter(partial(_draw_ticket, store), None)
        self._note, self._changed = _Note(), threading.Condition()
        self._is_leaving = self._is_over = False
        self._failure: BaseException | None = None
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)
        self._heart.start()

    def await_orders(self) -> Orders:
        self._wait_until(lambda: self._orders is not None)
        return super().await_orders()

    def report(self, samples: float) -> None:
        with self._changed:
            self._note.samples += samples
        self._wait_until(lambda: True)

    def hand_in(self, entry: Entry) -> None:
        if self.is_leader:
            super().hand_in(entry)
        else:
            with self._changed:
                self._note.entries.append(entry)

    def gather(self) -> None:
        self.sign_off(None)
        self._wait_until(lambda: True)

    def sign_off(self, error: Exception | None) -> None:
        """Returns once the job is over."""
        with self._changed:
            self._note.is_done, self._note.error = True, error
            self._changed.notify_all()
        self._heart.join()

    def leave(self) -> None:
        self._is_leaving = True
        self._heart.join()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._failure is not None or condition())
        if self._failure:
            raise self._failure

    def _keep_beating(self) -> None:
        try:
            while not self._is_over:
                self._beat()
        except Exception as error:
            self._failure = error
        with self._changed:
            self._failure = self._failure or (None if self.is_leader else _Dismissed())
            self._changed.notify_all()

    def _beat(self) -> None:
        with self._changed:
            self._changed.wait(_BEAT)
            note, self._note = self._note, _Note(is_done=self._note.is_done)
        if self._is_leaving and not self.is_leader:
            note.error = Unfinished("A rank was interrupted.")
        notes: list[Any] = [None] * self.size
        with _losing_ranks():
            dist.gather_object(note, notes if self.is_leader else None)
        reply: list[Any] = [self._read(notes), self._orders] if self.is_leader else [None, None]
        with _losing_ranks():
            dist.broadcast_object_list(reply, src=0)
        with self._changed:
            self._is_over, self._orders = reply[0], self._orders or reply[1]
            self._changed.notify_all()

    def _read(self, notes: list[_Note]) -> bool:
        """Returns whether the job is over."""
        for note in notes:
            self._on_samples(note.samples)
            self._failure = self._failure or note.error
            try:
                for entry in note.entries:
                    self._on_entry(entry)
            except InputError as error:
                self._failure = error
        return self._is_leaving or self._failure is not None or all(note.is_done for note in notes)


def _draw_ticket(store: Store) -> int:
    with _losing_ranks():
        return store.add("tickets", 1) - 1


@contextmanager
def _losing_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Unfinished(f"A rank was lost ({describe(error)[:160]}).") from error
