"""The audits that the benchmarks run. Networks that REAL_DATA does not hold are made once and kept in WORK_FOLDER."""

from dataclasses import dataclass
from pathlib import Path

import large
import libraries
import numpy as np
import zoo
from safetensors.torch import save_file

GIVEN = ["cvnn", "rvnn", "rvnn_adv"]
ZOO = ["sar_cardioid", "sar_modrelu", "sar_polar", "uwb_crelu", "uwb_modrelu", "uwb_real", "uwb_zrelu"]
LIBRARIES = ["sar_torchcvnn", "sar_complexpytorch", "sar_complextorch", "uwb_torchcvnn", "uwb_complextorch"]

_FILES = {"sar": "sar_{}.h5", "uwb": "uwb_{}.npz"}
_EPS = {"sar": "0.1,0.2,0.5,1,2,5,10,20", "uwb": "5,10,20,50,100,200,500,1000"}
_LARGE_EPS = "1e-5,2e-5,5e-5,1e-4,2e-4,5e-4,1e-3,2e-3"


@dataclass(frozen=True)
class Case:
    checkpoint: Path
    model: str
    data: Path
    eps: str
    sweep_batch: int

    @property
    def arguments(self):
        return [str(self.checkpoint), "--model", self.model, "--data", str(self.data), "--eps", self.eps]


def case(name, real, work, samples=None):
    """`samples` thins the test set evenly."""
    work.mkdir(parents=True, exist_ok=True)
    checkpoint, thinned = work / f"{name}.safetensors", work / f"{name}-{samples}.npz"
    if name in large.BUILDERS:
        network, clean, labels = large.make(name, samples or 256)
        save_file(network.state_dict(), checkpoint)
        np.savez(thinned, x=clean.numpy(), y=labels.numpy())
        return Case(checkpoint, f"{large.__file__}:{name}", thinned, _LARGE_EPS, 64)

    kind = "uwb" if name.startswith("uwb") else "sar"
    data = real / "data" / _FILES[kind].format("test")
    if name in GIVEN:
        checkpoint, model = real / f"models/{name}.safetensors", f"{real}/models/nets.py:{name[:4]}"
    else:
        source = zoo if name in ZOO else libraries
        model = f"{source.__file__}:{name}"
        if not checkpoint.exists():
            zoo.train(getattr(source, name), str(real / "data" / _FILES[kind].format("train")), checkpoint)
    if samples:
        clean, labels = zoo.read(str(data))
        every = round(len(labels) / samples)
        np.savez(data := thinned, x=clean[::every].numpy(), y=labels[::every].numpy())
    return Case(checkpoint, model, data, _EPS[kind], 512 if kind == "uwb" else 64)
