"""Survivors and gradients of the search at each effort, beside a plain PGD sweep.

    python benchmarks/strength.py REAL_DATA WORK_FOLDER [NAME ...]

REAL_DATA holds data/, models/, reference.json and yardstick.py (see docs/development.md). The networks of zoo.py are
trained and swept once, and kept in WORK_FOLDER.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import zoo

from cvaudit.audit.run import run_audit
from cvaudit.choices import Effort
from cvaudit.config import load_settings

SAR_EPS, UWB_EPS = "0.1,0.2,0.5,1,2,5,10,20", "5,10,20,50,100,200,500,1000"
GIVEN = ["cvnn", "rvnn", "rvnn_adv"]
ZOO = ["sar_cardioid", "sar_modrelu", "sar_polar", "uwb_crelu", "uwb_modrelu", "uwb_real", "uwb_zrelu"]


def total(survivors):
    return sum(map(sum, survivors.values()))


def given_model(name, real):
    """Returns the options of its audit, and the survivors of the sweep and of the long search."""
    reference = json.loads((real / "reference.json").read_text())[name]
    options = {
        "checkpoint": real / f"models/{name}.safetensors",
        "model": f"{real}/models/nets.py:{name[:4]}",
        "data": real / "data/sar_test.h5",
        "eps": SAR_EPS,
    }
    return options, total(reference["yardstick"]), total(reference["long_search"])


def zoo_model(name, real, work):
    kind = name[:3]
    suffix, every, eps = {"sar": ("h5", 2, SAR_EPS), "uwb": ("npz", 8, UWB_EPS)}[kind]
    checkpoint, data, sweep = work / f"{name}.safetensors", work / f"{kind}.npz", work / f"{name}.json"
    options = {"checkpoint": checkpoint, "model": f"{zoo.__file__}:{name}", "data": data, "eps": eps}
    if not sweep.exists():
        samples, labels = zoo.read(f"{real}/data/{kind}_test.{suffix}")
        np.savez(data, x=samples[::every].numpy(), y=labels[::every].numpy())
        zoo.train(name, f"{real}/data/{kind}_train.{suffix}", checkpoint)
        command = [sys.executable, real / "yardstick.py", checkpoint, "--model", options["model"]]
        sweep.write_bytes(subprocess.check_output([*command, "--data", data, "--eps", eps]))
    return options, total(json.loads(sweep.read_text())["robust"]), ""


def main(real, work, *names):
    real, work = Path(real), Path(work)
    work.mkdir(parents=True, exist_ok=True)
    print("| Network | PGD sweep | Long search | " + " | ".join(f"`{effort}`" for effort in Effort) + " |")
    print("|---" * (3 + len(Effort)) + "|")
    for name in names or GIVEN + ZOO:
        options, *cells = given_model(name, real) if name in GIVEN else zoo_model(name, real, work)
        for effort in Effort:
            out = work / f"{name}-{effort}"
            summary, _ = run_audit(load_settings({**options, "effort": effort, "out": out, "overwrite": True}))
            survivors = sum(row.robust + row.inconclusive for row in summary.results)
            cells.append(f"{survivors} ({summary.gradients / (3 * summary.clean_correct):.1f})")
        print(f"| `{name}` | " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
