"""What the name of an array, column or folder says about it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

from cvaudit.errors import InputError, suggest

WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "validation"
)
_FILLERS = {"id", "ids", "idx", "index", "no", "num", "number", "name", "names", "data", "sample", *_SPLITS}
_LABELS = {"label", "labels", "y", "target", "targets", "class"}
_NOT_LABELS = {"weight", "weights", "pred", "preds", "predicted", "prediction", "predictions", "hat", "map", "count"}
_MEASURES = {"snr", "snrs", "z", "age", "slice", "fold", "row", "mask", "azimuth", "elevation", "angle", "time"}
_REMARKS = {"date", "note", "notes", "comment", "comments", "remark", "remarks"}
_COORDINATES = ({"x"}, {"y"})
_GROUPS = {word + end for word in ("group", "patient", "subject", "scene", "recording") for end in ("", "s", "id")}
_VISITS = {"case", "exam", "study", "volume", "scan", "session", "pt", "fastmri"}
"""With `id`, these name groups too."""
_ROWS = {"id", "ids", "idx", "index", "row", "sample", "number"}
_CLASS_NAMES = [{"classes"}, {"categories"}, {"classnames"}, *({word, "names"} for word in _LABELS)]
_FILES = {"file", "files", "filename", "filenames", "fname", "path", "paths", "filepath", "image", "img"}


@lru_cache(maxsize=4096)
def words(name: str) -> frozenset[str]:
    """Those of `y_test`, `YTest` and `Y test` are the same."""
    return frozenset(word.lower() for word in WORD.findall(name.replace("IDs", "Ids")))


def folder_of(key: str) -> str:
    """Of the first array, if the key joins several."""
    return re.split("[+,]", key)[0].rpartition("/")[0]


def _own_words(key: str) -> frozenset[str]:
    return words(key.rpartition("/")[2])


def splits_in(key: str) -> set[str]:
    return {_SPLITS[word] for word in words(key) if word in _SPLITS}


def split_named(name: str) -> str:
    """One spelling for `val`, `Valid` and `validation`."""
    return _SPLITS.get(folded(name), folded(name))


def folded(name: str) -> str:
    """Without the differences that typing and file systems make: case, composed accents, a stray full stop."""
    return normalize("NFKC", name).casefold().rstrip(".")


def is_split_name(name: str) -> bool:
    return name.lower() in _SPLITS


def names_labels(key: str) -> bool:
    is_named = bool(_own_words(key) & _LABELS - {"y"}) or _is_one_of(key, {"y", "true", "gt", "onehot"})
    return is_named and not words(key) & _NOT_LABELS and not names_classes(key)


def names_something_else(key: str) -> bool:
    """Than labels, which it might be by type and shape."""
    is_known = names_groups(key) or names_splits(key) or names_files(key) or names_rows(key)
    is_known = is_known or _own_words(key) in _COORDINATES
    return is_known or bool(words(key) & (_NOT_LABELS | _MEASURES | _REMARKS))


def names_classes(key: str) -> bool:
    return _own_words(key) in _CLASS_NAMES


def names_groups(key: str) -> bool:
    return _is_one_of(key, _GROUPS | {"pid", "pids"}) or names_visits(key)


def names_visits(key: str) -> bool:
    """Groups that may be smaller than a patient."""
    return _is_one_of(key, _VISITS) and bool(_own_words(key) & {"id", "ids"})


def names_splits(key: str) -> bool:
    return _is_one_of(key, {"split", "splits", "set", "subset", "partition"})


def names_files(key: str) -> bool:
    return _is_one_of(key, _FILES)


def names_rows(key: str) -> bool:
    own = _own_words(key)
    return bool(own & _ROWS) and own <= _ROWS | {"image", "img", "patch", "frame", "signal"}


def identifies(key: str) -> bool:
    """A sample, alone or together with other such columns."""
    return names_rows(key) or names_files(key) or names_groups(key) or subject_of(key) in ({"slice"}, {"name"})


def subject_of(key: str) -> frozenset[str]:
    """The same for `patients` and `Patient ID`."""
    own = _own_words(key)
    return frozenset(word.removesuffix("s") for word in (own - {"id", "ids"} or own))


def is_header(cell: str) -> bool:
    """Whether a cell of a table is a familiar name of a column, and not a value such as `class 1`."""
    is_known = _is_one_of(cell, _LABELS | _FILES | _GROUPS | {"split", "slice"}) or words(cell) in ({"id"}, {"index"})
    return is_known and not re.search(r"[\d./]", cell)


def is_file_name(cell: str) -> bool:
    return bool(re.search(r"[^\d\s.].*\.\d{3}$|.\.(?![eE][-+]?\d)[A-Za-z][\w-]{1,11}$", cell))


def _is_one_of(key: str, choices: set[str]) -> bool:
    """`patient_id` names patients, but `patient_age` does not."""
    own = _own_words(key)
    return bool(own & choices) and own <= choices | _FILLERS


def key_for(given: str, keys: Iterable[str], where: object) -> str:
    """The key that the user means: as it is, else in any case, with dots for slashes or without its folders."""
    keys, wanted = list(keys), given.strip().lstrip("/")
    if wanted in keys:
        return wanted
    end = "/" + wanted.lower().replace(".", "/")
    close = [key for key in keys if f"/{key.lower()}".replace(".", "/").endswith(end)]
    if len(close) != 1:
        raise InputError(f"{where}: there is no one array or column '{given}'. {suggest(given, close or keys[:40])}")
    return close[0]
