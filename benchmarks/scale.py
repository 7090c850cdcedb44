"""Time and peak memory as the data grows, and the gain from a second rank.

    python benchmarks/scale.py REAL_DATA WORK_FOLDER [signals] [images] [ranks]

Signals and images are noise, labelled by the untrained networks below. Ranks audit `cvnn` on its training data.
"""

import os
import sys
from pathlib import Path

import h5py
import torch
from safetensors.torch import save_file
from speed import timed
from torch import nn


class Signals(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = nn.Linear(64, 32, dtype=torch.complex64), nn.Linear(64, 4)

    def forward(self, z):
        return self.head(torch.view_as_real(self.hidden(z)).flatten(1).relu())


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(1, 4, 8, stride=8, dtype=torch.complex64), nn.Linear(4 * 40 * 40, 2)

    def forward(self, z):
        return self.head(self.stem(z).abs().flatten(1))


SHAPES = {Signals: (64,), Images: (1, 320, 320)}


@torch.no_grad()
def command(kind, count, work):
    torch.manual_seed(0)
    network, shape, data = kind(), SHAPES[kind], work / f"{kind.__name__}-{count}.h5"
    save_file(network.state_dict(), checkpoint := work / f"{kind.__name__}.safetensors")
    if not data.exists():
        with h5py.File(data, "w") as file:
            x, y = file.create_dataset("x", (count, *shape), "complex64"), file.create_dataset("y", (count,), "int64")
            for start in range(0, count, step := 2**22 // x[0].size):
                batch = torch.randn(min(step, count - start), *shape, dtype=torch.complex64)
                x[start : start + step], y[start : start + step] = batch.numpy(), network(batch).argmax(1).numpy()
    options = "--data", data, "--attacks", "phase", "--out", data.with_suffix(""), "--overwrite"
    return "-m", "cvaudit", "run", checkpoint, "--model", f"{__file__}:{kind.__name__}", *options


def main(real, work, *parts):
    (work := Path(work)).mkdir(parents=True, exist_ok=True)
    print("| Data | Samples | Seconds | Peak MB |\n|---|---|---|---|")
    for kind, counts in ((Signals, (10**4, 10**5, 10**6)), (Images, (195, 1950))):
        for count in counts if kind.__name__.lower() in (parts or ("signals", "images")) else ():
            _, seconds, memory = timed(*command(kind, count, work))
            print(f"| {kind.__name__} | {count:,} | {seconds:.1f} | {memory} |", flush=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    for ranks in (1, 2) if "ranks" in (parts or ("ranks",)) else ():
        launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", ranks
        model = f"{real}/models/cvnn.safetensors", "--model", f"{real}/models/nets.py:cvnn"
        options = "--data", f"{real}/data/sar_train.h5", "--out", work / "ranks", "--overwrite"
        _, seconds, _ = timed(*launcher, "-m", "cvaudit", "run", *model, *options)
        print(f"| SAR, {ranks} ranks of one thread | 2,230 | {seconds:.1f} | |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
