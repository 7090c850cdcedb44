"""Which folder an audit writes to, whether it may, and what it can take over from an earlier run."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from cvaudit.auditing.bench import Bench
from cvaudit.auditing.examples import EXAMPLES_NAME, examples_audit_id
from cvaudit.auditing.journal import Header, Journal
from cvaudit.config.audit import Settings
from cvaudit.config.data import DataOptions
from cvaudit.config.model import split_model
from cvaudit.errors import InputError
from cvaudit.files import remove_scratch_files, writing_into
from cvaudit.results.gallery import GALLERY_NAME
from cvaudit.results.summary import SUMMARY_NAME, ModelRecord, read_summary

EXIT_CODE_NAME = "exit-code"
_RUNS = Path("cvaudit-runs")
_LOCK_NAME = ".cvaudit.lock"
# Files are known by their hashes, and the rest changes no result beyond rounding.
_FILES = {"checkpoint", "model", "trust_checkpoint", *DataOptions.model_fields}
_OUTPUTS = {"save_examples", "gallery", "policy", "baseline", "out", "overwrite"}
_INCIDENTAL = _FILES | _OUTPUTS | {"batch_size", "device", "devices", "eager"}


def audit_id(settings: Settings, model: ModelRecord, data_sha256: str) -> str:
    factory = settings.model and "".join(split_model(settings.model)[1:])
    # Options that are not set are left out, so that adding one to cvaudit leaves every audit its id.
    options = {"limit": None} | settings.model_dump(mode="json", exclude=_INCIDENTAL, exclude_none=True)
    identity = [options, factory, model.checkpoint_sha256, model.source_sha256, data_sha256]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Claim:
    folder: Path
    journal: Journal
    missing: list[range]
    """The shards that are still to do."""
    lacks_examples: bool
    """Whether their file is still to be written."""


@contextmanager
def claiming(bench: Bench, header: Header, may_resume: bool) -> Iterator[Claim]:
    """Lock the audit's folder, and remove any summary there: if this run fails, nobody may take it for the result."""
    settings, name = bench.settings, f"{bench.settings.checkpoint.stem}-{header.key[:8]}"
    for number in count(1):
        folder = settings.out or _RUNS / (name if number == 1 else f"{name}-{number}")
        with _locked(folder):
            earlier = _Earlier(bench, header, folder)
            if (other := earlier.other_audit()) and not settings.overwrite:
                if settings.out:
                    raise InputError(f"{folder} holds {other}. Choose another --out, or --overwrite.")
                continue
            with writing_into(folder):
                claim = earlier.take_over(may_resume and not other)
            yield claim
            return


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system drops the lock when the process ends, however that happens."""
    with ExitStack() as stack:
        with writing_into(folder):
            try:
                stack.enter_context(FileLock(folder / _LOCK_NAME, blocking=False))
            except Timeout as error:
                raise InputError(f"{folder}: another run is writing there. Wait, or choose another --out.") from error
        yield


class _Earlier:
    """What earlier runs have left in a folder."""

    def __init__(self, bench: Bench, header: Header, folder: Path) -> None:
        self._bench, self._header, self._folder = bench, header, folder
        self._journal, self._is_finished = Journal.open(folder), (folder / SUMMARY_NAME).exists()
        self._done: set[int] = set()
        self._has_examples = False

    def other_audit(self) -> str | None:
        """What of another audit this one would replace, as a noun phrase."""
        if self._is_finished and not self._is_ours(_summary_id(self._folder)):
            return f"another audit's {SUMMARY_NAME}"
        replaces_examples = self._bench.settings.save_examples and (self._folder / EXAMPLES_NAME).exists()
        if replaces_examples and not self._is_ours(examples_audit_id(self._folder)):
            return f"another audit's {EXAMPLES_NAME}"
        if self._journal and (change := self._change(self._journal)):
            holds_work = not self._is_finished and next(self._journal.entries(), None) is not None
            self._journal = None
            return f"an unfinished audit, and {change} since" if holds_work else None
        return None

    def take_over(self, may_resume: bool) -> Claim:
        settings, folder, journal = self._bench.settings, self._folder, self._journal
        is_stale = (
            journal and self._is_finished and (settings.overwrite or journal.header.manner != self._header.manner)
        )
        if journal is None or is_stale or not may_resume or not self._done:
            journal, self._done, self._has_examples = None, set(), False
        for name in (SUMMARY_NAME, EXIT_CODE_NAME, GALLERY_NAME):
            (folder / name).unlink(missing_ok=True)
        journal = journal or Journal.begin(folder, self._header)
        remove_scratch_files(folder, SUMMARY_NAME, EXAMPLES_NAME)
        remove_scratch_files(journal.folder, "*")
        missing = [shard for shard in journal.shards if shard.start not in self._done]
        return Claim(folder, journal, missing, settings.save_examples and not self._has_examples)

    def _is_ours(self, identity: str | None) -> bool:
        bench = self._bench
        return identity is not None and identity == audit_id(
            bench.settings, bench.model_record, bench.surveyor.finish().sha256
        )

    def _change(self, journal: Journal) -> str | None:
        """Also notes which shards are done."""
        if change := self._header.change_from(journal.header):
            return change
        needs_examples, moved = self._bench.settings.save_examples, set()
        for entry in journal.entries():
            if not self._bench.surveyor.agrees(entry.start, entry.checksums):
                return "its data has changed"
            if entry.examples or not needs_examples:
                self._done.add(entry.start)
            elif entry.has_examples:
                moved.add(entry.start)
        if moved and len(self._done | moved) == len(journal.shards) and (self._folder / EXAMPLES_NAME).exists():
            self._done, self._has_examples = self._done | moved, True
        return None


def _summary_id(folder: Path) -> str | None:
    try:
        return read_summary(folder / SUMMARY_NAME).audit_id
    except InputError:
        return None
