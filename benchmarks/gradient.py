"""The time of one input gradient, eager and lowered, against the fastest convolution that this CPU shows.

python benchmarks/gradient.py REAL_DATA WORK_FOLDER [NAME ...]
"""

import sys
from pathlib import Path
from timeit import repeat

import torch
from cases import GIVEN, LIBRARIES, case
from torch.utils.flop_counter import FlopCounterMode

from cvaudit.auditing.bench import set_up
from cvaudit.auditing.copies import LoweredCopy, trace_subject
from cvaudit.config.audit import Settings
from cvaudit.memory import keep_freed_memory


def seconds(work):
    return min(repeat(work, number=1, repeat=6))


def flops(work):
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def peak_rate():
    planes, weight = (
        torch.randn(*shape).to(memory_format=torch.channels_last) for shape in ((32, 128, 32, 32), (128, 128, 3, 3))
    )
    return flops(lambda: torch.conv2d(planes, weight)) / seconds(lambda: torch.conv2d(planes, weight))


def measure(chosen, peak):
    options = {"checkpoint": chosen.checkpoint, "model": chosen.model, "data": chosen.data, "device": "cpu"}
    with set_up(Settings.load(options)) as bench:
        examples, size = bench.feed.examples(), bench.workload.batch_size
        points, copy = (
            examples[torch.arange(size) % len(examples)].requires_grad_(),
            LoweredCopy(bench.subject, trace_subject(bench.subject, examples), examples),
        )
        eager, lowered = (
            seconds(lambda function=function: torch.autograd.grad(function(points).sum(), points))
            for function in (bench.subject.logits, copy.function)
        )
        least = 2 * flops(lambda: copy.function(points)) / peak  # the input gradient costs what the forward pass does
    return f"{eager / size * 1e6:.0f} | {lowered / size * 1e6:.0f} | {least / lowered:.0%}"


def main(real, work, *names):
    keep_freed_memory()
    peak = peak_rate()
    print(f"Peak: {peak / 1e9:.0f} GFLOP/s\n")
    print("| Network | Eager, µs | Lowered, µs | Share of the peak |\n|---|---|---|---|")
    for name in names or GIVEN[:2] + LIBRARIES:
        print(f"| `{name}` | {measure(case(name, Path(real), Path(work)), peak)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
