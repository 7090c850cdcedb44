"""Checking, hashing and writing files."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cvaudit.errors import InputError

_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the real file",
    b"<!doctype html": "a web page. Download it again from the direct link",
    b"<html": "a web page. Download it again from the direct link",
}


def require_file(path: Path, role: str) -> None:
    """Refuse a path that cannot be the `role` (such as "checkpoint"), naming what is there instead."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise InputError(f"{path}: cannot read the {role} ({error.strerror}). Check the path.") from error
    if not head:
        raise InputError(f"{path}: the {role} is empty. Save or download it again.")
    for start, finding in _IMPOSTORS.items():
        if head.lstrip().lower().startswith(start):
            raise InputError(f"{path}: the {role} is only {finding}.")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def writing_into(folder: Path) -> Iterator[None]:
    """Create the folder, and report a failure to write there as the user's to fix."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Make room, and run the same command again" if is_full else "Choose another --out"
        raise InputError(f"{folder}: cannot write there ({error.strerror or error}). {fix}.") from error


def remove_scratch_files(folder: Path, *patterns: str) -> None:
    """Those that `replacing` left of these files when it was killed."""
    for pattern in patterns:
        for path in folder.glob(f".{pattern}.*.part"):
            path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` in one step, and only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    with writing_into(path.parent):
        try:
            yield scratch
            with scratch.open("rb+") as file:  # or a crash of the machine could leave the name without the content
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
