"""One complex image from one slice of a fastMRI Prostate file. Coil data is shaped (coil, readout, phase)."""

from collections import defaultdict
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cvaudit.data.preprocessing import centre_crop, centred_ifft

_REACH = 2
"""Of the GRAPPA kernel from its centre: it is 5 x 5, and as regularised as that of the dataset's authors."""
_REGULARISATION = 0.01
_READOUT_MICROSECONDS = 580
"""How long the diffusion sequence samples each line. The dataset's authors give it; its header does not."""


def image_shape(file: h5py.File, is_t2: bool) -> tuple[int, int]:
    """That of the file's own magnitude images. The readout is oversampled twice."""
    readout, phase = file["kspace"].shape[-2:]
    official = file.get("reconstruction_rss" if is_t2 else "trace_b50")
    rows, columns = (readout // 2,) * 2 if official is None else official.shape[-2:]
    return min(rows, readout), min(columns, max(readout, phase) if is_t2 else phase)


def t2_image(file: h5py.File, index: int) -> NDArray[Any]:
    """The averages take odd and even lines in turn, so together they need no GRAPPA."""
    rows, columns = image_shape(file, is_t2=True)
    lines = centre_crop(centred_ifft(_mean_of_acquired(file["kspace"], index), (1,))[:, ::-1].swapaxes(1, 2), (rows,))
    phase, size = lines.shape[1], max(file["kspace"].shape[-2:])
    before = size // 2 - phase // 2
    padded = np.pad(lines.swapaxes(1, 2), ((0, 0), (0, 0), (before, size - phase - before)))
    coils = centre_crop(centred_ifft(padded, (2,)), (columns,)).reshape(len(padded), -1).astype(np.complex128)
    if not np.isfinite(coils).all():
        return np.full((rows, columns), np.nan)
    principal = np.linalg.eigh(coils @ coils.conj().T)[1][:, -1]
    image = np.linalg.norm(coils, axis=0) * np.exp(1j * np.angle(principal.conj() @ coils))
    return _without_global_phase(image.reshape(rows, columns))


def diffusion_image(file: h5py.File, index: int, is_filled: bool) -> NDArray[Any]:
    kspace = _mean_of_acquired(file["kspace"], index)
    regridding = _regridding(file, kspace.shape[1])
    kspace = regridding @ kspace
    if is_filled:
        kspace = grappa(kspace, regridding @ file["calibration_data"][index])
    image = (centred_ifft(kspace, (1, 2)) * file["coil_sens_maps"][index].conj()).sum(0)
    return _without_global_phase(centre_crop(image[::-1], image_shape(file, is_t2=False)))


def grappa(kspace: NDArray[Any], calibration: NDArray[Any]) -> NDArray[Any]:
    """Fill each empty phase line from its acquired neighbours in all coils (Griswold et al., 2002)."""
    acquired = np.pad(kspace.any((0, 1)), _REACH)
    patterns = defaultdict(list)
    for line in np.flatnonzero(~acquired[_REACH:-_REACH]):
        patterns[tuple(np.flatnonzero(acquired[line : line + 2 * _REACH + 1]))].append(line)
    coils, filled, kernel = len(kspace), kspace.copy(), (2 * _REACH + 1,) * 2
    known = sliding_window_view(calibration.astype(np.complex128).transpose(1, 2, 0), kernel, (0, 1))
    padded = np.pad(kspace.transpose(1, 2, 0), ((_REACH,) * 2, (_REACH,) * 2, (0, 0)))
    around = sliding_window_view(padded, kernel, (0, 1))  # (readout, phase, coil, kernel readout, kernel phase)
    targets = known[..., _REACH, _REACH].reshape(-1, coils)
    for pattern, lines in patterns.items():
        sources = known[..., list(pattern)].reshape(len(targets), -1)
        adjoint = sources.conj().T
        if (gram := adjoint @ sources).any():
            ridge = _REGULARISATION * np.linalg.norm(gram) / len(gram) * np.eye(len(gram))
            weights = np.linalg.solve(gram + ridge, adjoint @ targets)
            found = around[:, lines][..., list(pattern)].reshape(-1, len(weights)) @ weights
            filled[:, :, lines] = found.reshape(-1, len(lines), coils).transpose(2, 0, 1)
    return filled


def _mean_of_acquired(kspace: h5py.Dataset, index: int) -> NDArray[Any]:
    """Lines that an average or volume skipped are stored as zeros, and must not count."""
    total, times = np.zeros(kspace.shape[2:], kspace.dtype), np.zeros(kspace.shape[-1], np.float32)
    for repeat in range(len(kspace)):
        values = kspace[repeat, index]
        total += values
        times += values.view(values.real.dtype).any((0, 1)).reshape(-1, 2).any(1)
    total /= np.maximum(times, 1)
    return total


def _regridding(file: h5py.File, size: int) -> NDArray[Any]:
    """The matrix that resamples a line evenly. It was sampled while the gradient ramped up, held and ramped down."""
    header = file["ismrmrd_header"][()] if "ismrmrd_header" in file else "<none/>"
    try:
        parameters = ElementTree.fromstring(header).findall(".//{*}trajectoryDescription/{*}userParameterLong")
    except (ElementTree.ParseError, TypeError) as error:
        raise ValueError(f"ismrmrd_header is not XML: {error}") from error
    given = {node.findtext("{*}name"): float(node.findtext("{*}value", "0")) for node in parameters}
    if not (up := given.get("rampUpTime")):
        return np.eye(size, dtype=np.float32)
    times = given["acqDelayTime"] + np.linspace(0, _READOUT_MICROSECONDS, size)
    rising, falling = np.minimum(times, up), np.maximum(times - up - given["flatTopTime"], 0)
    reached = rising**2 / (2 * up) + (times - rising) - falling**2 / (2 * (given["rampDownTime"] or up))
    even, step = np.linspace(reached[0], reached[-1], size, retstep=True)
    weights = np.sinc((even[:, None] - reached) / step) * np.gradient(reached)
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def _without_global_phase(image: NDArray[Any]) -> NDArray[Any]:
    """Turned so that the sum of z |z| is real and positive, which no order or common phase of the coils changes."""
    return np.asarray(image * np.exp(-1j * np.angle((image * np.abs(image)).sum(dtype=np.complex128))))
