"""Samples, labels, class names and groups are found among whatever else a file holds."""

import json
from pathlib import Path
from unicodedata import normalize

import h5py
import numpy as np
import pytest
from layouts import NAMED, NAMES, PAIRS, X, Y, save_hdf5
from safetensors.numpy import save_file
from torch.utils.data import Subset

from cvaudit.config.data import DataOptions
from cvaudit.data.discovery import dataset_from, open_dataset
from cvaudit.errors import InputError

pytestmark = pytest.mark.usefixtures("cli")

ROWS = np.arange(len(X))
PATIENTS, SLICES = np.divmod(ROWS, 5)
SHUFFLED = np.random.default_rng(0).permutation(ROWS)


def found(data="d.npz", **options):
    """The dataset, which has the samples X and the labels Y."""
    with open_dataset(DataOptions(data=data, **options)) as dataset:
        assert np.array_equal(dataset.read(slice(None), X.dtype), X.reshape(len(X), -1))
        assert dataset.labels.tolist() == Y.tolist()
        return dataset


def sheet(header, *columns, order=ROWS, separator=","):
    rows = (separator.join(str(column[row]) for column in columns) for row in order)
    Path("y.csv").write_text("\n".join([header, *rows]), "utf-8")
    return "y.csv"


@pytest.mark.parametrize(
    ("stored", "header", "columns"),
    [
        ({"ids": [f"s{row}" for row in ROWS]}, "ID", [[f"s{row}" for row in ROWS]]),
        ({"filenames": [f"{row:03}" for row in ROWS]}, "Filename", [ROWS]),
        ({"patients": PATIENTS * 1.0, "slice": SLICES}, "Patient ID,Slice", [PATIENTS, SLICES]),
    ],
)
def test_a_sorted_sheet_is_matched_by_its_ids(stored, header, columns):
    np.savez("d.npz", x=X, **stored)
    found(labels=sheet(f"{header},label", *columns, Y, order=SHUFFLED))
    with pytest.raises(InputError, match="0 of them match sample 7"):
        found(labels=sheet(f"{header},label", *columns, Y, order=SHUFFLED[SHUFFLED != 7]))


def test_a_sheet_may_label_whole_patients_but_not_contradict_them():
    np.savez("d.npz", x=X, patient=10 - Y)
    assert found(labels=sheet("patient,label", [10, 9, 8], range(3), order=[2, 0, 1])).groups.tolist() == Y.tolist()
    with pytest.raises(InputError, match="not in the samples' order, going by 'patient'"):
        found(labels=sheet("patient,label", 10 - Y, Y, order=SHUFFLED))


@pytest.mark.parametrize(("stored", "header"), [({"index": SHUFFLED}, ",label"), ({"id": PATIENTS}, "id,label")])
def test_row_numbers_are_not_taken_for_ids(stored, header):
    np.savez("d.npz", x=X, **stored)
    with pytest.raises(InputError, match="may number its rows"):
        found(labels=sheet(header, ROWS, Y))


def test_ids_may_count_from_1_on_one_side():
    np.savez("d.npz", x=X, patient=PATIENTS, slice=SLICES)
    found(labels=sheet("patient,slice,label", PATIENTS, SLICES + 1, Y))


def test_only_one_column_of_a_sheet_is_the_labels():
    np.savez("d.npz", x=X)
    found(labels=sheet("", ROWS, Y, separator=" "))
    found(labels=sheet("Diagnosis,Notes", Y, ["motion"] + [""] * len(X)))
    assert found(labels=sheet("class_id,class_name", Y, np.array(list("zyx"))[Y])).class_names == list("zyx")


@pytest.mark.parametrize(
    "arrays",
    [{"x": X, "coil_maps": X[0]}, {"x": PAIRS, "calibration": X[0]}, {"xr": X.real, "xi": X.imag},
     {"Xreal": X.real, "Ximag": X.imag}],
)  # fmt: skip
def test_the_samples_are_found(arrays):
    np.savez("d.npz", y=Y, **arrays)
    found()


def test_magnitude_and_phase_are_not_taken_for_real_and_imaginary():
    np.savez("d.npz", y=Y, mag=abs(X), phase=np.angle(X))
    with pytest.raises(InputError, match="would be read as real and imaginary"):
        found(data_key="mag+phase")


@pytest.mark.parametrize(
    "groups", [{"pid": PATIENTS}, {"case_id": PATIENTS}, {"exam_id": ROWS // 2, "patient": PATIENTS}]
)
def test_the_groups_are_found(groups):
    np.savez("d.npz", x=X, diagnosis=Y, **groups)
    assert found().groups.tolist() == PATIENTS.tolist()


def test_columns_from_pandas_are_read_without_running_anything():
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    np.savez("d.npz", x=X, y=np.array(NAMED, object), patient=PATIENTS.astype(object), extra=[Trap()])
    assert found().groups.tolist() == PATIENTS.tolist()
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("owner", "value"), [("y", list("zyx")), ("y", "z,y,x"), ("/", json.dumps(list("zyx"))), ("/", "z, y, x")]
)
def test_class_names_are_found_in_attributes(owner, value):
    save_hdf5("d.h5", x=X, y=Y)
    with h5py.File("d.h5", "a") as file:
        file[owner].attrs["class_names"] = value
    assert found("d.h5").class_names == list("zyx")


def test_class_names_are_found_in_metadata():
    save_file({"x": X, "y": Y}, "d.safetensors", {"classes": json.dumps(NAMES)})
    assert found("d.safetensors").class_names == NAMES


def test_a_folder_gives_every_sample():
    for row in ROWS:
        Path("d/real", NAMED[row]).mkdir(parents=True, exist_ok=True)
        np.save(f"d/real/{NAMED[row]}/__{row:02}.npy", X[row])
    found("d/real")
    with pytest.raises(InputError, match="--data d/real"):
        found("d")


def test_a_spreadsheet_may_drop_the_zeros_of_file_names():
    Path("d").mkdir()
    for row in ROWS:
        np.save(f"d/{row:03}.npy", X[row])
    found("d", labels=sheet("id,label", ROWS, Y, order=SHUFFLED))


@pytest.mark.parametrize("size", [1, 40, 4000])
def test_scattered_samples_are_read_as_stored(size):
    signals = np.arange(20_000 * 64, dtype=np.complex64).reshape(-1, 64)
    save_hdf5("d.h5", x=signals, y=np.zeros(len(signals)))
    with open_dataset(DataOptions(data="d.h5")) as dataset:
        chosen = dataset.subset(size, seed=0)
        assert np.array_equal(chosen.read(slice(None), np.complex64), signals[chosen.ids])


def test_an_accent_is_the_same_however_it_is_stored():
    np.savez("d.npz", x=X, y=[normalize("NFD" if row % 2 else "NFC", NAMED[row]) for row in ROWS])
    assert found().class_names == NAMES


def test_a_torch_dataset_may_have_class_names_and_fields_of_any_length():
    class Items(list):
        classes = ("z", "y", "x")

    items = Items({"boxes": np.zeros((n % 3, 4)), "tags": ["a"] * (n % 2), "image": X[n], "label": Y[n]} for n in ROWS)
    dataset = dataset_from(Subset(items, range(len(X))))
    assert (dataset.labels.tolist(), dataset.class_names) == (Y.tolist(), list("zyx"))


def test_a_window_is_not_ignored():
    np.savez("d.npz", x=X, y=Y)
    with pytest.raises(InputError, match="--window"):
        found(window=4)
