"""One dataset, written in every layout. Each writer fills the working folder and returns the options that read it."""

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from networks import random_problem
from safetensors.numpy import save_file

NETWORK, _SAMPLES, _ = random_problem(seed=0, classes=3, count=30, scale=64)
X = _SAMPLES.round() + np.complex64(0)  # whole numbers fit every type, and no zero is negative
Y = NETWORK(torch.from_numpy(X)).argmax(1).numpy()
X, Y = X[np.argsort(Y, kind="stable")], np.sort(Y)  # as class folders come
PAIRS = np.stack([X.real, X.imag], -1)
NAMES = ["[city]", "forêt", "water"]
NAMED = [NAMES[y] for y in Y]


def save_hdf5(path, compression=None, **arrays):
    with h5py.File(path, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, compression=compression)


def save_npz(path, save=np.savez, **arrays):
    with Path(path).open("wb") as file:
        save(file, **arrays)


def compound(values, real, imag, dtype):
    return np.rec.fromarrays([values.real, values.imag], [(real, dtype), (imag, dtype)])


def save_matlab73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, array in arrays.items():
            if isinstance(array, list):  # a cell array of text
                cells = [file.create_dataset(f"#refs#/{key}{n}", data=[[ord(c)] for c in text], dtype="u2")
                         for n, text in enumerate(array)]  # fmt: skip
                for cell in cells:
                    cell.attrs["MATLAB_class"] = np.bytes_("char")
                file.create_dataset(key, data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
            else:
                stored = np.atleast_2d(array).T
                file[key] = compound(stored, "real", "imag", "f8") if np.iscomplexobj(array) else stored
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_nifti(path, values):
    nibabel = pytest.importorskip("nibabel")
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path)


def save_bart(path, values):
    Path(path).write_bytes(values.astype("<c8").tobytes("F"))
    sizes = [*values.shape, *[1] * (16 - values.ndim)]
    Path(path).with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, sizes))} \n# Command\nones 2\n")


def save_mstar(path, values):
    rows, columns = values.shape
    header = f"\n[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= 00256\nnative_header_length= 0\nNumberOfRows= {rows}\n"
    header += f"NumberOfColumns= {columns}\n[EndofPhoenixHeader]\n"
    Path(path).write_bytes(header.encode().ljust(256) + np.array([abs(values), np.angle(values)], ">f4").tobytes())


def save_sigmf(stem, values, annotations, datatype="cf32_le", **more):
    """`values` are (time,) or (time, channels); `annotations` are (start, count, label)."""
    pytest.importorskip("sigmf")
    Path(f"{stem}.sigmf-data").write_bytes(values.tobytes())
    fields = [dict(zip(("core:sample_start", "core:sample_count", "core:label"), a, strict=False)) for a in annotations]
    head = {"core:datatype": datatype, "core:version": "1.0.0"} | {f"core:{key}": value for key, value in more.items()}
    meta = {"global": head, "captures": [{"core:sample_start": 0}], "annotations": fields}
    Path(f"{stem}.sigmf-meta").write_text(json.dumps(meta))


def one_file(name, save, **options):
    def write():
        save(name)
        return {"data": name, **options}

    return write


def hdf5(options=None, **arrays):
    return one_file("data", lambda path: save_hdf5(path, **arrays), **options or {})


def npz(options=None, **arrays):
    return one_file("data", lambda path: save_npz(path, **arrays), **options or {})


def pt(content):
    return one_file("data.pt", lambda path: torch.save(content, path))


def matlab(save, options=None, **arrays):
    return one_file("data.mat", lambda path: save(path, **arrays), **options or {})


def save_matlab5(path, **arrays):
    scipy.io.savemat(path, arrays)


def with_labels(name, content, save=lambda path: np.save(path, X), data="x.npy", **options):
    def write():
        save(data)
        if isinstance(content, str):
            Path(name).write_bytes(content.encode())
        else:
            np.save(name, content)
        return {"data": data, "labels": name, **options}

    return write


def lines(header, rows, end="\n"):
    return end.join([*header, *map(str, rows), ""])


def files(suffix, save, folders=NAMES, root="data", **options):
    def write():
        for number, (sample, label) in enumerate(zip(X, Y, strict=True)):
            path = Path(root, folders[label], f"{number:02}{suffix}")
            path.parent.mkdir(parents=True, exist_ok=True)
            save(str(path), sample)
        Path(root, "README.md").write_text("notes")
        Path(root, folders[0], ".DS_Store").write_text("junk")
        return {"data": "data", **options}

    return write


def listed(text, **options):
    def write():
        files(".npy", np.save, [""] * 3)()
        Path("list.csv").write_bytes(text.encode())
        return {"data": "list.csv"} | options

    return write


def code(body):
    def write():
        np.savez("stored.npz", x=X, y=Y)
        head = "import numpy as np, torch\nfrom torch.utils.data import *\n"
        Path("mine.py").write_text(f"{head}x, y = map(torch.from_numpy, np.load('stored.npz').values())\n{body}")
        return {"data": "mine.py:made"}

    return write


def s1slc(ending):
    def write():
        for city, rows in (("Sao Paulo", slice(20, 30)), ("Chicago", slice(0, 7)), ("Houston", slice(7, 20))):
            Path("data", city).mkdir(parents=True)
            np.save(f"data/{city}/HH{ending}.npy", X[rows, 0])
            np.save(f"data/{city}/HV{ending}.npy", np.asfortranarray(X[rows, 1]))
            np.save(f"data/{city}/Labels.npy", Y[rows, None] + 1.0)
        return {"data": "data"}

    return write


def loose_arrays(path):
    Path(path).mkdir()
    for key, array in {"x_test": X, "y_test": Y, "x_train": -X, "y_train": 0 * Y}.items():
        np.save(f"{path}/{key}.npy", array)


def native_complex(path):
    if not hasattr(h5py.h5t, "COMPLEX_IEEE_F32LE"):
        pytest.skip("needs HDF5 2.0")
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.COMPLEX_IEEE_F32LE, h5py.h5s.create_simple(X.shape))
        h5py.h5d.create(file.id, b"when", h5py.h5t.UNIX_D32LE, h5py.h5s.create_simple((3,)))
        file["x"][:], file["y"] = X, Y


def recording(path):
    annotations = [(12 * n, 12, name) for n, name in enumerate(NAMED)]
    save_sigmf("data", X.transpose(0, 2, 1), annotations, num_channels=2)


_TENSORS = torch.from_numpy(X), torch.from_numpy(Y)
_LAST = np.moveaxis(X, 0, -1)

LAYOUTS = {
    "hdf5": hdf5(images=X, labels=Y, patient=Y[::-1]),
    "hdf5, compressed": hdf5(compression="gzip", kspace=X, target=Y.astype(np.uint8)),
    "hdf5, in groups": hdf5(**{"test/x": X, "test/y": Y, "other/y": 0 * Y}),
    "hdf5, by split": hdf5({"split": "val"}, **{"valid/x": X, "valid/y": Y, "train/x": -X, "train/y": 0 * Y}),
    "hdf5, big-endian doubles": hdf5(x=X.astype(">c16"), y=Y.astype(">i2")),
    "hdf5, names": hdf5(x=X, y=NAMED, classes=NAMES),
    "hdf5, names in the group": hdf5(**{"test/x": X, "test/y": NAMED, "test/classes": NAMES}),
    "hdf5, native": one_file("data", native_complex),
    "hdf5, int16 r/i": hdf5(x=compound(X, "r", "i", "i2"), y=Y),
    "hdf5, float16 r/i": hdf5(x=compound(X, "r", "i", "f2"), y=Y),
    "hdf5, real/imag": hdf5(x=compound(X, "real", "imag", "f4"), y=Y),
    "hdf5, imag before real": hdf5(x=compound(X.imag + 1j * X.real, "Imag", "Real", ">i4"), y=Y),
    "hdf5, two arrays": hdf5(x_imag=X.imag, x_real=X.real, y=Y),
    "hdf5, two arrays by name": hdf5({"data_key": "b+a"}, a=X.imag, b=X.real, y=Y),
    "hdf5, last axis of 2": hdf5(X=PAIRS, Y=np.eye(3)[Y], Z=np.zeros((30, 1))),
    "hdf5, second axis of 2": hdf5({"complex_axis": 1}, x=np.moveaxis(PAIRS, -1, 1), y=Y),
    "hdf5, channels": hdf5({"data_key": "HH,HV"}, **{"a/HH": X[:, 0], "a/HV": X[:, 1], "y": Y}),
    "hdf5, samples last": hdf5({"sample_axis": "last"}, x=_LAST, y=Y),
    "npz": npz(x=X, y=Y, groups=Y[::-1], rate=5),
    "npz, unnamed": npz(arr_0=X, arr_1=Y, arr_2=np.arange(30), arr_3=np.linspace(0, 1, 30)),
    "npz, with lookalikes": npz(
        x_test=X, y_test=Y, y_train=0 * Y, y_pred=0 * Y, class_weights=np.ones(3), target=np.ones(2)
    ),
    "npz, compressed": npz(save=np.savez_compressed, X_test=X, y_test=Y),
    "npz, column-major": npz(x=np.asfortranarray(X), y=Y[None]),
    "npz, whole floats in a column": npz(x=X, y=Y[:, None].astype(float)),
    "npz, one-hot": npz(x=X, y=np.eye(3)[Y]),
    "npz, names": npz(x=X, y=NAMED),
    "npz, pickled class names": npz(x=X, y=Y, classes=np.array(NAMES, object)),
    "npz, from 1": npz({"label_base": 1}, x=X, y=Y + 1),
    "npy, with npy": with_labels("y.npy", Y),
    "npy, column-major": with_labels("y.npy", np.eye(3, dtype=bool)[Y], lambda p: np.save(p, np.asfortranarray(X))),
    "npy, with text": with_labels("y.txt", lines(["# label"], (f"{y:.18e}" for y in Y))),
    "npy, with bare names": with_labels("y.csv", lines([], NAMED)),
    "npy, with one row": with_labels("y.csv", ",".join(map(str, Y))),
    "npy, with a title": with_labels(
        "y.csv", lines(["Export", "snr,kind"], (f"\N{MINUS SIGN}3,{name}" for name in NAMED)), where="snr<0"
    ),
    "npy, with pandas": with_labels("y.csv", lines([",0"], (f"{n},{y}" for n, y in enumerate(Y)))),
    "npy, with one-hot": with_labels("y.csv", lines(["a,b,c"], (["1,0,0", "0,1,0", "0,0,1"][y] for y in Y))),
    "npy, with Excel": with_labels(
        "y.csv", lines(["\ufeffMy labels;;", "", "ID; LABEL ;", ";;"], (f"{n};{y},0;" for n, y in enumerate(Y)), "\r\n")
    ),
    "npy, in a folder": one_file("data", loose_arrays, split="test"),
    "pt, dictionary": pt({"images": _TENSORS[0], "labels": _TENSORS[1], "classes": NAMES, "epoch": 3}),
    "pt, pair": pt((torch.from_numpy(PAIRS), _TENSORS[1])),
    "pt, list of pairs": pt(list(zip(_TENSORS[0], Y.tolist(), strict=True))),
    "pt, conjugate view": pt({"x": torch.from_numpy(X.conj()).conj(), "y": Y.tolist()}),
    "pt, TensorDataset": pt(torch.utils.data.TensorDataset(*_TENSORS)),
    "pickle": one_file("data.pkl", lambda path: Path(path).write_bytes(pickle.dumps({"x": X, "y": NAMED}))),
    "safetensors": one_file("data.safetensors", lambda path: save_file({"x": X, "y": Y}, path)),
    "safetensors, pairs": one_file("data.safetensors", lambda path: save_file({"x": PAIRS, "y": Y}, path)),
    "matlab 5": matlab(save_matlab5, x=X, y=Y),
    "matlab 5, samples last": matlab(save_matlab5, x=_LAST, y=np.array(NAMED, object)),
    "matlab 5, struct": matlab(save_matlab5, data={"images": X, "labels": np.array(NAMED)}),
    "matlab 5, channels last": matlab(save_matlab5, {"channels_last": True}, x=X.T, y=np.eye(3)[Y].T),
    "matlab 7.3": matlab(save_matlab73, x=X, y=Y),
    "matlab 7.3, samples last": matlab(save_matlab73, **{"s/x": _LAST, "s/y": Y[:, None] * 1.0}, classes=NAMES),
    "matlab 7.3, names": matlab(save_matlab73, x=_LAST, labels=NAMED),
    "nifti, samples last": with_labels("y.npy", Y, lambda path: save_nifti(path, _LAST), "x.nii.gz"),
    "bart, samples last": with_labels("y.npy", Y, lambda path: save_bart(path, _LAST), "x.cfl"),
    "sigmf": one_file("data.sigmf-meta", recording),
    "s1slc": s1slc("_Complex_Patches"),
    "s1slc, as torchcvnn names it": s1slc(""),
    "folders of npy": files(".npy", np.save),
    "folders with numbers": files(".npy", lambda path, x: np.save(path, np.stack([x.real, x.imag], -1)), "012"),
    "folders in a split": files(".npz", lambda path, x: save_npz(path, x=x), root="data/test"),
    "folders of hdf5": files(".h5", lambda path, x: save_hdf5(path, re=x.real, im=x.imag)),
    "folders of pt": files(".pt", lambda path, x: torch.save(torch.from_numpy(x), path)),
    "folders of safetensors": files(".safetensors", lambda path, x: save_file({"x": x}, path)),
    "folders of matlab 5": files(".mat", lambda path, x: save_matlab5(path, a=x, b=-x), data_key="a"),
    "folders of matlab 7.3": files(".mat", lambda path, x: save_matlab73(path, x=x)),
    "folders of nifti": files(".nii", save_nifti),
    "folders of tiff": files(".tif", lambda path, x: pytest.importorskip("tifffile").imwrite(path, x)),
    "folders of bart": files(".cfl", save_bart),
    "folders of mstar": files(".015", save_mstar),
    "folders of sigmf": files("", lambda path, x: save_sigmf(path, x.T, [], num_channels=2)),
    "manifest": listed(lines(["Path,Class"], (f"data/{n:02}.npy,{name}" for n, name in enumerate(NAMED)))),
    "manifest, bare": listed(lines([], (f"data\\{n:02}.npy\t{y}" for n, y in enumerate(Y)))),
    "manifest, by split": listed(
        lines(["file,y,split", "absent.npy,0,train"], (f"data/{n:02}.npy,{y},Test" for n, y in enumerate(Y))),
        split="test",
    ),
    "folder with labels": listed(
        lines(["label,filename"], (f"{Y[n]},{n:02}" for n in reversed(range(30)))), data="data", labels="list.csv"
    ),
    "code, instance": code("made = TensorDataset(x, y)"),
    "code, class": code(
        "class made(Dataset):\n  __len__ = lambda self: 30\n"
        "  __getitem__ = lambda self, n: {'image': x[n], 'label': int(y[n]), 'patient': f'p{n // 4}'}"
    ),
    "code, iterable": code("class made(IterableDataset):\n  __iter__ = lambda self: zip(torch.view_as_real(x), y)"),
    "code, loader": code("made = lambda: DataLoader(TensorDataset(x, y), batch_size=7)"),
}
