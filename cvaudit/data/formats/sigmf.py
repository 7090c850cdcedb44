"""SigMF recordings, as the `sigmf` library reads them: integers are scaled to between -1 and 1."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tarfile import TarError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvaudit.data.arrays import Arrays, View
from cvaudit.data.dataset import reading
from cvaudit.data.formats.extras import require_extra
from cvaudit.errors import InputError


@contextmanager
def open_sigmf(path: Path) -> Iterator[Arrays]:
    """The whole recording, whatever its annotations say."""
    recording = load_recording(path)
    count = recording.sample_count
    shape = (*channels_of(recording), count)
    yield {"recording": View(shape, np.dtype(np.complex64), lambda index: read_stretch(recording, 0, count)[index])}


def load_recording(path: Path) -> Any:
    sigmf = require_extra("sigmf", "sigmf", path)
    with reading(path, sigmf.error.SigMFError, TarError, TypeError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of annotations past the end, which are refused where they matter
        recording = sigmf.sigmffile.fromfile(str(path), skip_checksum=True)
    if recording.data_file is None and recording.data_buffer is None:
        raise InputError(f"{path}: its .sigmf-data file is missing. Put it beside.")
    if not recording.is_complex_data:
        raise InputError(f"{path}: the recording is real ({recording.get_global_field('core:datatype')}), not I/Q.")
    if any(capture.get("core:header_bytes") for capture in recording.get_captures()[1:]):
        raise InputError(f"{path}: it has headers between its captures. Save it as a conforming SigMF dataset.")
    return recording


def channels_of(recording: Any) -> tuple[int, ...]:
    """The axis of channels, which a recording of one channel does without."""
    channels = recording.get_global_field("core:num_channels", 1)
    return (channels,) if channels > 1 else ()


def read_stretch(recording: Any, start: int, count: int) -> NDArray[Any]:
    """Time is the last axis."""
    return np.asarray(recording.read_samples(start, count)).reshape(count, *channels_of(recording)).T
