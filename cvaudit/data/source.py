"""What every layout provides: samples, and the columns that may say what each one is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cvaudit.data.arrays import Arrays, LazyArray


@dataclass(frozen=True)
class Source:
    path: Path
    data_key: str
    samples: LazyArray
    columns: Arrays
    """Labels, groups, splits, class names and whatever else came with the samples."""
    label_keys: list[str]
    """The columns that could be the labels."""
    labels_path: Path | None = None
    """If they are not from `path`."""
    contents: Arrays = field(default_factory=dict)
    """The arrays of the file, as it stores them."""
    preprocessing: tuple[str, ...] = ()
    name_of_row: Callable[[int], str] = "sample {}".format
    label_base: int = 0
    """Only where the dataset's makers state it."""
    usual_names: list[str] | None = None
    """What a well-known dataset's classes are called, unless the user or the model calls them otherwise."""
    is_order_assumed: bool = False
    are_rows_adjacent: bool = False
