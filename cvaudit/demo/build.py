"""Making the demo's files."""

from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import torch

from cvaudit.demo.phantoms import CLASS_NAMES, simulate
from cvaudit.errors import InputError
from cvaudit.files import replacing, sha256_of, writing_into
from cvaudit.models.described import save_checkpoint
from cvaudit.models.device import choose_device
from cvaudit.models.resnet import Architecture
from cvaudit.results.summary import SUMMARY_NAME
from cvaudit.training.fit import train

DATA, COMPLEX_MODEL, REAL_MODEL = "data.h5", "model.pt", "rvnn.pt"
_LEDGER = ".cvaudit-demo"
"""The hashes of the files that the demo wrote: the only ones that it may replace unasked."""

_TRAINING_SAMPLES, _TEST_SAMPLES, _EPOCHS = 1536, 200, 6
# A complex weight is two real ones, so these have about as many parameters.
_WIDTHS = {COMPLEX_MODEL: (8, 12, 16), REAL_MODEL: (11, 17, 23)}


def build_demo(folder: Path, seed: int, device: str, overwrite: bool, on_progress: Callable[[float], None]) -> None:
    """Write the test data and both checkpoints. The training data is drawn separately and not kept."""
    chosen_device = choose_device(device)
    with writing_into(folder):
        if not overwrite:
            _refuse_foreign_files(folder)
    generator = np.random.default_rng(seed)
    images, labels = simulate(_TEST_SAMPLES, generator)
    with replacing(folder / DATA) as scratch, h5py.File(scratch, "w") as file:
        file["images"], file["labels"], file.attrs["classes"] = images, labels, CLASS_NAMES
    enter_in_ledger(folder, folder / DATA)

    samples, answers = (torch.from_numpy(array).to(chosen_device) for array in simulate(_TRAINING_SAMPLES, generator))
    for name, widths in _WIDTHS.items():
        architecture = Architecture(
            is_complex=name == COMPLEX_MODEL, channels=1, classes=len(CLASS_NAMES), widths=widths, scale=1
        )
        network = train(architecture, samples, answers, _EPOCHS, seed, lambda share: on_progress(share / len(_WIDTHS)))
        save_checkpoint(folder / name, network, CLASS_NAMES)
        enter_in_ledger(folder, folder / name)


def audit_folder(checkpoint: str) -> str:
    return f"audit-{Path(checkpoint).stem}"


def _refuse_foreign_files(folder: Path) -> None:
    ledger = folder / _LEDGER
    ours = ledger.read_text().split() if ledger.exists() else []
    summaries = [f"{audit_folder(name)}/{SUMMARY_NAME}" for name in _WIDTHS]
    for path in (folder / name for name in (DATA, *_WIDTHS, *summaries)):
        if path.exists() and sha256_of(path) not in ours:
            raise InputError(
                f"{path} is not from the demo, which would replace it. Choose another --out, or --overwrite."
            )


def enter_in_ledger(folder: Path, path: Path) -> None:
    with (folder / _LEDGER).open("a") as ledger:
        print(sha256_of(path), file=ledger)
