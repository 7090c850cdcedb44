"""Forming the crew of an audit: this process alone, the ranks that torchrun started, or one for each of `--devices`."""

import multiprocessing
import os
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from cvaudit.cli.process import importing
from cvaudit.config.audit import Settings
from cvaudit.errors import InputError, Unfinished
from cvaudit.memory import keep_freed_memory

if TYPE_CHECKING:
    from cvaudit.auditing.crew import Crew


def is_launched() -> bool:
    """Whether torchrun, or another launcher that sets its variables, started this process as a rank."""
    return {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys()


@contextmanager
def crew_for(settings: Settings, may_join: bool) -> Iterator[tuple["Crew", Settings]]:
    """Yields the settings with this rank's device. Unless it `may_join`, a launcher's ranks each go their own way."""
    if may_join and is_launched() and os.environ["WORLD_SIZE"] != "1":
        if settings.devices:
            raise InputError("--devices starts ranks of its own. Leave it out under torchrun.")
        with _launched() as crew:
            yield crew, _on(settings, _local_device(settings.device))
        return
    first, *others = _devices(settings)
    with ExitStack() as stack:
        if others:
            store = str(Path(stack.enter_context(TemporaryDirectory(prefix="cvaudit-"))) / "store")
            size = 1 + len(others)
            started = [_running(_on(settings, device), store, rank, size) for rank, device in enumerate(others, 1)]
            crew = stack.enter_context(_local(store, 0, size, [*map(stack.enter_context, started)]))
        else:
            with importing():
                from cvaudit.auditing.crew import Crew
            crew = Crew()
        yield crew, _on(settings, first)


def _on(settings: Settings, device: str) -> Settings:
    return settings.model_copy(update={"device": device})


def _devices(settings: Settings) -> list[str]:
    if settings.devices and settings.device != "auto":
        raise InputError("Give --device or --devices, not both.")
    if settings.devices != ("all",):
        return list(settings.devices or [settings.device])
    with importing():
        import torch
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())] or ["cpu"]


def _local_device(name: str) -> str:
    import torch

    if name in ("auto", "cuda") and (count := torch.cuda.device_count()):
        return f"cuda:{int(os.environ.get('LOCAL_RANK', os.environ['RANK'])) % count}"
    return name


@contextmanager
def _launched() -> Iterator["Crew"]:
    with importing():
        from cvaudit.auditing.ranks import joined, launchers_store

    with joined(launchers_store(), int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) as crew:
        yield crew


@contextmanager
def _local(store: str, rank: int, size: int, mates: Sequence[BaseProcess]) -> Iterator["Crew"]:
    """These ranks share the machine's cores, and listen on loopback alone."""
    with importing():
        import torch

        from cvaudit.auditing.ranks import joined, local_store

    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // size))
    try:
        with joined(local_store(store), rank, size, lambda: all(mate.is_alive() for mate in mates)) as crew:
            yield crew
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _running(settings: Settings, store: str, rank: int, size: int) -> Iterator[BaseProcess]:
    process = multiprocessing.get_context("spawn").Process(target=_follow, args=(settings, store, rank, size))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _follow(settings: Settings, store: str, rank: int, size: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the leader's to handle
    keep_freed_memory()
    with suppress(Unfinished), _local(store, rank, size, [*filter(None, [multiprocessing.parent_process()])]) as crew:
        from cvaudit.auditing.run import follow

        follow(settings, crew)
