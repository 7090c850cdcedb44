"""What every file format provides: named arrays that are read a few rows at a time."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class LazyArray(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> NDArray[Any]: ...
