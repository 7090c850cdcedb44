"""Whole-process time, gradients, survivors and peak memory of `cvaudit run`, beside plain attacks.

    python benchmarks/speed.py REAL_DATA WORK_FOLDER [NAME ...] [--against sweep|paper|torchattacks]

Names are those of cases.py and large.py. torchattacks is installed with `pip install --no-deps torchattacks scipy`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from cases import case

FULL_STEPS = 40
# Our attacks, the baselines, and their threats.
CONTESTS = {
    "sweep": ("regular,phase,magnitude", ["sweep"], "regular,phase,magnitude"),
    "paper": ("paper", ["paper"], "regular,phase,magnitude"),
    "torchattacks": ("phase", ["sweep", "torchattacks-pgd", "torchattacks-apgd"], "phase"),
}


def timed(*arguments):
    """Returns the process's output, its seconds and its peak resident memory in MB."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed:\n{output.decode()}")
    return output, time.perf_counter() - start, usage.ru_maxrss // 1024


def compare(name, options):
    chosen, out = case(name, options.real, options.work, options.samples), options.work / f"{name}-speed"
    attacks, baselines, threats = CONTESTS[options.against]
    common = *chosen.arguments, "--device", options.device
    _, ours, memory = timed("-m", "cvaudit", "run", *common, "--attacks", attacks, "--out", out, "--overwrite")
    summary = json.loads((out / "summary.json").read_text())
    survivors, steering = sum(row["robust"] for row in summary["results"]), summary["steering"]
    label = f"cvaudit ({', '.join([steering['path'], *steering['extras']])})"
    yield label, f"{ours:.1f}", "", summary["gradients"], survivors, memory

    for baseline in baselines:
        steps = FULL_STEPS if baseline == "paper" else options.steps
        settings = "--threats", threats, "--steps", steps, "--batch-size", chosen.sweep_batch
        output, seconds, memory = timed(Path(__file__).with_name("plain.py"), baseline, *common, *settings)
        result = json.loads(output)
        if steps < FULL_STEPS:  # every step costs the same, and the last forward pass about half of one
            seconds += result["seconds"] * (FULL_STEPS - steps) / (steps + 0.5)
            result = {"gradients": result["gradients"] * FULL_STEPS // steps, "survivors": ""}
        yield baseline, f"{seconds:.1f}", f"{seconds / ours:.1f}", result["gradients"], result["survivors"], memory


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("real", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*", default=["cvnn", "rvnn"])
    parser.add_argument("--against", choices=CONTESTS, default="sweep")
    parser.add_argument("--samples", type=int, help="thin the test set to about this many")
    parser.add_argument("--steps", type=int, default=FULL_STEPS, help="run fewer of a baseline's, and scale its time")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    print("| Network | Attack | Seconds | Times ours | Gradients | Survivors | Peak MB |\n" + "|---" * 7 + "|")
    for name in options.names:
        for row in compare(name, options):
            print(f"| `{name}` | " + " | ".join(map(str, row)) + " |", flush=True)


if __name__ == "__main__":
    main()
