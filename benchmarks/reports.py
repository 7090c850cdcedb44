"""Time `gate`, `report` and `compare` as whole processes, on a summary whose samples are repeated.

python benchmarks/reports.py AUDIT/summary.json
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cvaudit.results.summary import Summary, read_summary, write_summary


def repeated(summary: Summary, times: int) -> Summary:
    samples = summary.per_sample
    columns = {
        "id": list(range(summary.samples * times)),
        "label": samples.label * times,
        "prediction": samples.prediction * times,
        "outcomes": [letters * times for letters in samples.outcomes],
        "group": samples.group and samples.group * times,
    }
    rows = [row.model_copy(update={"robust": row.robust * times}) for row in summary.results]
    counts = {"samples": summary.samples * times, "clean_correct": summary.clean_correct * times}
    return summary.model_copy(update={**counts, "results": rows, "per_sample": type(samples)(**columns)})


def seconds(folder: Path, command: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "cvaudit", *command.split()], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def main(summary: Summary, folder: Path) -> None:
    row = summary.results[0]
    (folder / "plain.yaml").write_text(f"rules: [{{attack: {row.attack}, eps: {row.eps}, min: 0}}]")
    (folder / "full.yaml").write_text(f"rules: [{{attack: {row.attack}, eps: {row.eps}, min_lower: 0, max_drop: 0}}]")
    commands = "gate a --policy plain.yaml", "gate a --policy full.yaml --baseline a", "report a", "compare a a"
    for times, trials in ((1, 5), (1_000_000 // summary.samples, 1)):
        write_summary(repeated(summary, times), path := folder / "a/summary.json")
        print(f"{summary.samples * times:,} samples, {path.stat().st_size / 1e6:.2f} MB")
        for command in commands:
            print(f"  {sorted(seconds(folder, command) for _ in range(trials))[trials // 2]:5.2f} s  {command}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(read_summary(Path(sys.argv[1])), Path(scratch))
