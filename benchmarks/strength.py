"""Survivors and gradients of the search at each effort, beside a plain PGD sweep.

    python benchmarks/strength.py REAL_DATA WORK_FOLDER [NAME ...] [--efforts LIST]

REAL_DATA is described in docs/performance.md. Each sweep is run once, and kept in WORK_FOLDER.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from cases import GIVEN, LIBRARIES, ZOO, case

from cvaudit.auditing.run import run_audit
from cvaudit.config.audit import Settings
from cvaudit.memory import keep_freed_memory

SAMPLES = {"sar": 160, "uwb": 493}


def total(survivors):
    return sum(map(sum, survivors.values()))


def baselines(name, chosen, real, work):
    """The survivors of the sweep and, where it is known, of the long search."""
    if name in GIVEN:
        reference = json.loads((real / "reference.json").read_text())[name]
        return [total(reference["yardstick"]), total(reference["long_search"])]
    if not (sweep := work / f"{name}.json").exists():
        command = [sys.executable, real / "yardstick.py", *chosen.arguments, "--batch-size", str(chosen.sweep_batch)]
        sweep.write_bytes(
            subprocess.check_output(command, cwd=Path(__file__).parent, env=os.environ | {"PYTHONPATH": "."})
        )
    return [total(json.loads(sweep.read_text())["robust"]), ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for folder in ("real", "work"):
        parser.add_argument(folder, type=lambda path: Path(path).resolve())
    parser.add_argument("names", nargs="*", default=GIVEN + ZOO + LIBRARIES)
    parser.add_argument("--efforts", default="quick,standard,thorough", type=lambda text: text.split(","))
    options = parser.parse_args()
    keep_freed_memory()
    print("| Network | PGD sweep | Long search | " + " | ".join(f"`{effort}`" for effort in options.efforts) + " |")
    print("|---" * (3 + len(options.efforts)) + "|")
    for name in options.names:
        chosen = case(name, options.real, options.work, SAMPLES.get(name[:3]))
        cells = baselines(name, chosen, options.real, options.work)
        given = {"checkpoint": chosen.checkpoint, "model": chosen.model, "data": chosen.data, "eps": chosen.eps}
        for effort in options.efforts:
            out = options.work / f"{name}-{effort}"
            summary, _ = run_audit(Settings.load({**given, "effort": effort, "out": out, "overwrite": True}))
            survivors = sum(row.robust + row.inconclusive for row in summary.results)
            mark = "" if summary.status == "ok" else "?"
            cells.append(f"{survivors}{mark} ({summary.gradients / (3 * summary.clean_correct):.1f})")
        print(f"| `{name}` | " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
