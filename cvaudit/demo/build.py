"""Making the demo's files."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cvaudit.config.training import TrainingOptions
from cvaudit.data.formats.hdf5 import replacing_hdf5
from cvaudit.demo.phantoms import CLASS_NAMES, simulate
from cvaudit.errors import InputError
from cvaudit.files import sha256_of, writing_into
from cvaudit.models.device import choose_device
from cvaudit.results.summary import SUMMARY_NAME
from cvaudit.training.run import planned, run_training

DATA, COMPLEX_MODEL, REAL_MODEL = "data.h5", "model.pt", "rvnn.pt"
_LEDGER = ".cvaudit-demo"
"""The hashes of the files that the demo wrote: the only ones that it may replace unasked."""

_MODELS = (COMPLEX_MODEL, REAL_MODEL)
_TRAINING_SAMPLES, _TEST_SAMPLES = 1536, 200
_RECIPE = {"arch": "resnet6", "epochs": 6, "validation": 0, "augment": "none", "overwrite": True}


def build_demo(folder: Path, seed: int, device: str, overwrite: bool, on_progress: Callable[[float], None]) -> None:
    """Write the test data and both checkpoints. The training data is drawn separately and not kept."""
    choose_device(device)
    with writing_into(folder):
        if not overwrite:
            _refuse_foreign_files(folder)
    generator = np.random.default_rng(seed)
    _write_scans(folder / DATA, _TEST_SAMPLES, generator)
    enter_in_ledger(folder, folder / DATA)
    with TemporaryDirectory() as scratch:
        _write_scans(data := Path(scratch, DATA), _TRAINING_SAMPLES, generator)
        for name in _MODELS:
            own = {"data": data, "complex": name == COMPLEX_MODEL, "out": folder / name, "seed": seed, "device": device}
            with planned(TrainingOptions.load(_RECIPE | own)) as plan:
                run_training(plan, lambda share: on_progress(share / len(_MODELS)))
            enter_in_ledger(folder, folder / name)


def _write_scans(path: Path, count: int, generator: np.random.Generator) -> None:
    images, labels = simulate(count, generator)
    with replacing_hdf5(path) as file:
        file["images"], file["labels"], file.attrs["classes"] = images, labels, CLASS_NAMES


def audit_folder(checkpoint: str) -> str:
    return f"audit-{Path(checkpoint).stem}"


def _refuse_foreign_files(folder: Path) -> None:
    ledger = folder / _LEDGER
    ours = ledger.read_text().split() if ledger.exists() else []
    summaries = [f"{audit_folder(name)}/{SUMMARY_NAME}" for name in _MODELS]
    for path in (folder / name for name in (DATA, *_MODELS, *summaries)):
        if path.exists() and sha256_of(path) not in ours:
            raise InputError(
                f"{path} is not from the demo, which would replace it. Choose another --out, or --overwrite."
            )


def enter_in_ledger(folder: Path, path: Path) -> None:
    with (folder / _LEDGER).open("a") as ledger:
        print(sha256_of(path), file=ledger)
