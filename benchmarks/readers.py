"""Each reader's time against its library's plain read, or with --memory its peak memory on two sizes of data.

cvaudit opens the data, finds its labels and reads it 64 samples at a time. The library reads the same arrays whole, and
gives them the same type and memory order. Files are in the page cache, and each time is the best of several.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import nibabel
import numpy as np
import safetensors.numpy
import scipy.io
import sigmf
import tifffile
import torch

from cvaudit.config.data import DataOptions
from cvaudit.data.discovery import open_dataset

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import layouts

SHAPE, BATCH = (64, 64), 64
PASS = f"""
import sys
from cvaudit.config.data import DataOptions
from cvaudit.data.discovery import open_dataset
with open_dataset(DataOptions(data=sys.argv[1], labels=sys.argv[2] or None)) as dataset:
    for start in range(0, len(dataset), {BATCH}):
        dataset.read(slice(start, start + {BATCH}), "c8")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def from_hdf5(path, *keys):
    with h5py.File(path) as file:
        *parts, _ = (file[key][:] for key in (*keys, "y"))
    parts = [parts[0][name] for name in parts[0].dtype.names] if parts[0].dtype.names else parts
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]


def from_npz(path):
    with np.load(path) as archive:
        return (archive["y"], archive["x"])[1]


def save_recording(path, x, y):
    layouts.save_sigmf(path.with_suffix(""), x, [(n * x[0].size, x[0].size, f"c{label}") for n, label in enumerate(y)])


def from_recording(path):
    recording = sigmf.sigmffile.fromfile(str(path), skip_checksum=True)
    return [recording.read_samples(a["core:sample_start"], a["core:sample_count"]) for a in recording.get_annotations()]


def from_mstar(path):
    magnitude, phase = np.fromfile(path, ">f4", offset=256).reshape(2, *SHAPE)
    return magnitude * np.exp(1j * phase)


def from_nifti(path):
    return np.asarray(nibabel.load(path, mmap=False).dataobj)


def folders(suffix, save, read):
    def save_all(path, x, y):
        for number, (sample, label) in enumerate(zip(x, y, strict=True)):
            (path / f"c{label}").mkdir(parents=True, exist_ok=True)
            save(str(path / f"c{label}" / f"{number}{suffix}"), sample)

    return "d", save_all, lambda path: [np.ascontiguousarray(read(file)) for file in sorted(path.glob(f"*/*{suffix}"))]


def labels_beside(name, save, read):
    def save_both(path, x, y):
        save(path, x)
        np.save(path.with_name("y.npy"), y)

    return name, save_both, lambda path: (np.load(path.with_name("y.npy")), read(path))[1]


def last(x):
    return np.moveaxis(x, 0, -1)


FORMATS = {
    "HDF5": ("d.h5", layouts.save_hdf5, lambda path: from_hdf5(path, "x")),
    "HDF5, gzip": ("d.h5", partial(layouts.save_hdf5, compression="gzip"), lambda path: from_hdf5(path, "x")),
    "HDF5, int16 compound": (
        "d.h5",
        lambda path, x, y: layouts.save_hdf5(path, x=layouts.compound(x, "r", "i", "i2"), y=y),
        lambda path: from_hdf5(path, "x"),
    ),
    "HDF5, two arrays": (
        "d.h5",
        lambda path, x, y: layouts.save_hdf5(path, re=x.real, im=x.imag, y=y),
        lambda path: from_hdf5(path, "re", "im"),
    ),
    ".npy": labels_beside("d.npy", np.save, np.load),
    ".npy, column-major": labels_beside("d.npy", lambda path, x: np.save(path, np.asfortranarray(x)), np.load),
    ".npz": ("d.npz", np.savez, from_npz),
    ".npz, compressed": ("d.npz", np.savez_compressed, from_npz),
    ".pt": (
        "d.pt",
        lambda path, x, y: torch.save({"x": torch.from_numpy(x), "y": torch.from_numpy(y)}, path),
        lambda path: torch.load(path, weights_only=True)["x"],
    ),
    "safetensors": (
        "d.safetensors",
        lambda path, **arrays: safetensors.numpy.save_file(arrays, path),
        lambda path: safetensors.numpy.load_file(path)["x"],
    ),
    "MATLAB v5": ("d.mat", layouts.save_matlab5, lambda path: scipy.io.loadmat(path)["x"]),
    "MATLAB v7.3": ("d.mat", layouts.save_matlab73, lambda path: from_hdf5(path, "x").T),
    "MATLAB v7.3, samples last": (
        "d.mat",
        lambda path, x, y: layouts.save_matlab73(path, x=last(x), y=y),
        lambda path: from_hdf5(path, "x").swapaxes(1, 2),
    ),
    "NIfTI, gzip, samples last": labels_beside(
        "d.nii.gz", lambda path, x: layouts.save_nifti(path, last(x)), lambda path: np.moveaxis(from_nifti(path), -1, 0)
    ),
    "SigMF": ("d.sigmf-meta", save_recording, from_recording),
    "Folders of .npy": folders(".npy", np.save, np.load),
    "Folders of HDF5": folders(".h5", lambda path, x: layouts.save_hdf5(path, x=x), lambda f: h5py.File(f)["x"][:]),
    "Folders of NIfTI": folders(".nii", layouts.save_nifti, from_nifti),
    "Folders of TIFF": folders(".tif", tifffile.imwrite, tifffile.imread),
    "Folders of BART": folders(
        ".cfl",
        layouts.save_bart,
        lambda f: np.fromfile(f, "<c8").reshape([*map(int, f.with_suffix(".hdr").read_text().split()[2:4])], order="F"),
    ),
    "Folders of MSTAR": folders(".015", layouts.save_mstar, from_mstar),
}


def write(kind, megabytes, folder):
    """The path of the data, and of its labels if they are apart."""
    name, save, _ = FORMATS[kind]
    count, generator = int(megabytes * 2**20) // (8 * np.prod(SHAPE)), np.random.default_rng(0)
    parts = generator.integers(-100, 100, (count, *SHAPE, 2), np.int8).astype(np.float32)
    save(folder / name, x=parts.view(np.complex64)[..., 0], y=np.arange(count) % 4)
    return folder / name, folder / "y.npy" if (folder / "y.npy").exists() else None


def read_ours(path, labels):
    with open_dataset(DataOptions(data=path, labels=labels)) as dataset:
        for start in range(0, len(dataset), BATCH):
            dataset.read(slice(start, start + BATCH), np.complex64)


def read_plain(kind, path):
    values = FORMATS[kind][2](path)
    return values if isinstance(values, list) else np.ascontiguousarray(values, np.complex64)


def best(work):
    times = []
    while len(times) < 2 or sum(times) < 0.3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(kind, megabytes, is_memory):
    with TemporaryDirectory() as folder:
        path, labels = write(kind, megabytes, Path(folder))
        if is_memory:
            return f"{int(subprocess.check_output([sys.executable, '-c', PASS, path, labels or ''])) / 1024:.0f} MB"
        ours, plain = best(partial(read_ours, path, labels)), best(partial(read_plain, kind, path))
        return f"{1000 * ours:.1f} ms, {ours / plain:.2f}x"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    parser.add_argument("--megabytes", type=float, nargs="+", default=[1, 100])
    parser.add_argument("--memory", action="store_true", help="Linux only")
    arguments = parser.parse_args()
    for kind in arguments.formats:
        figures = [measure(kind, megabytes, arguments.memory) for megabytes in arguments.megabytes]
        print(f"| {kind} | {' | '.join(figures)} |", flush=True)
