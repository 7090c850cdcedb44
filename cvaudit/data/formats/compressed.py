"""Row-major values in a stream that can only be read forwards."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import Index, View, as_tuple, held
from cvaudit.data.spool import Spool

SMALL_BYTES = 2**24
"""An array up to this size is kept in memory."""
_PIECE_BYTES = 2**18


def streamed(
    open_stream: Callable[[], Any], stack: ExitStack, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> View:
    """The stream is inflated once, as far as it is needed, so that rows can be read in any order."""
    row_bytes = prod(shape[1:]) * dtype.itemsize
    end = offset + prod(shape) * dtype.itemsize
    opened = cache(lambda: (stack.enter_context(open_stream()), Spool()))

    @cache
    def whole() -> NDArray[Any]:
        with open_stream() as stream:
            return held(np.frombuffer(stream.read(end), dtype, prod(shape), offset).reshape(shape))

    def read(index: Index) -> NDArray[Any]:
        if end <= SMALL_BYTES:
            return whole()[index]
        stream, spool = opened()
        rows, *others = as_tuple(index)
        while spool.size < (end if others else offset + rows.indices(shape[0])[1] * row_bytes):
            if not (piece := stream.read(_PIECE_BYTES)):
                raise EOFError("the compressed array ends early")
            spool.append(piece)
        return spool.array(offset, shape, dtype)[index]

    return View(shape, dtype, read)
