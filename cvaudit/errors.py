"""The one error that users are expected to meet, and the exit codes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    RULE_FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    OUR_FAULT = 4


class InputError(Exception):
    """Bad usage or input. The message names the input, what was found and the fix."""


class Unfinished(Exception):
    """The audit ended early, through no fault of its input. What it has finished is kept."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or all of them if none is close."""
    choices = list(choices)
    close = get_close_matches(word, choices, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."


def describe(error: BaseException) -> str:
    """Someone else's exception on one line, to be quoted in a message of ours."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text[:400]}"


@contextmanager
def blaming_user(failure: str, kind: type[InputError] = InputError) -> Iterator[None]:
    """Report an exception from the user's code as theirs, not as a fault of ours. `failure` begins the message."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        raise kind(f"{failure} ({describe(error)}).") from error


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch has a type for this, but its CPU allocator and some CUDA libraries raise a plain RuntimeError."""
    said = f"{type(error).__name__} {error}".lower()
    signs = ("outofmemory", "out of memory", "can't allocate memory")
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and any(sign in said for sign in signs))
