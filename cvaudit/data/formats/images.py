"""NIfTI and TIFF images."""

import gzip
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np

from cvaudit.data.arrays import Arrays, Stored, View, column_major, held, moved
from cvaudit.data.dataset import reading
from cvaudit.data.formats.compressed import streamed
from cvaudit.data.formats.extras import require_extra
from cvaudit.data.formats.raw import RawArray


@contextmanager
def open_nifti(path: Path) -> Iterator[Arrays]:
    """In the stored orientation, with the header's slope and intercept applied."""
    nibabel = require_extra("nibabel", "nifti", path)
    with reading(path, nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError):
        image = nibabel.load(path, mmap=False, keep_file_open=False).dataobj
    layout = image.offset, image.shape[::-1], image.dtype
    with ExitStack() as stack:
        is_gzipped = path.suffix.lower() == ".gz"
        raw: Stored = streamed(partial(gzip.open, path), stack, *layout) if is_gzipped else RawArray(path, *layout)
        if (image.slope, image.inter) == (1, 0):
            yield {"image": column_major(raw)}
        else:
            scale = partial(nibabel.volumeutils.apply_read_scaling, slope=image.slope, inter=image.inter)
            dtype = scale(np.zeros(1, raw.dtype)).dtype
            yield {"image": column_major(View(raw.shape, dtype, lambda index: scale(raw[index])))}


@contextmanager
def open_tiff(path: Path) -> Iterator[Arrays]:
    """The file's first series. Bands come first, however they are interleaved."""
    with require_extra("tifffile", "tiff", path).TiffFile(path) as file:
        if not file.series:
            raise EOFError("it holds no image")
        series = file.series[0]
        whole = cache(lambda: held(series.asarray()))
        image = View(series.shape, np.dtype(series.dtype), lambda index: whole()[index])
        yield {"image": moved(image, -1, -3) if series.axes.endswith("YXS") and image.dtype.kind == "c" else image}
