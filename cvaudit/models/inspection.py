"""What `cvaudit inspect` says of a checkpoint, which `sniffing.is_checkpoint` tells from data. Nothing in it is run."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from cvaudit.models.checkpoint import is_safetensors, read_inertly
from cvaudit.models.contents import TOP, class_names_in, is_module, weight_sets, weights_of
from cvaudit.models.described import description_in
from cvaudit.models.resemblance import command_to_try, looks_like
from cvaudit.pickles import RunsCode, program_kind

_MOST_NAMES = 12


def describe_checkpoint(path: Path) -> list[tuple[str, str]]:
    """Rows of a heading and a line of plain text."""

    try:
        content, header = read_inertly(path, mmap=True)
    except RunsCode as error:
        kind = program_kind(path)
        rows = [("Checkpoint", f"a {kind} program" if kind else str(error).removeprefix(f"{path}: "))]
        return [*rows, ("Try", f"{_run(path)} --trust-checkpoint")]
    description = description_in(path, header) if isinstance(header, Mapping) else None
    sets = weight_sets(content)
    rows = [("Checkpoint", "safetensors" if is_safetensors(path) else "a PyTorch pickle")]
    if description:
        settings = description.architecture.model_dump(mode="json")
        rows.append(("Architecture", ", ".join(f"{key} {value}" for key, value in settings.items())))
    if names := description.class_names if description else class_names_in(content):
        rows.append(("Classes", ", ".join(names)))
    if isinstance(content, Mapping) and TOP not in sets and (others := [key for key in content if key not in sets]):
        rows.append(("Also holds", _some(others)))
    for name, value in sets.items():
        rows += _describe_set(path, name, value, description is not None, len(sets) > 1)
    return rows if sets else [*rows, ("Weights", "none found")]


def _describe_set(
    path: Path, name: str, value: Any, is_described: bool, is_one_of_several: bool
) -> Iterator[tuple[str, str]]:

    weights = weights_of(value)
    tensors = [weight for weight in weights.values() if isinstance(weight, Tensor)]
    counts: Counter[str] = Counter()
    for tensor in tensors:
        counts[str(tensor.dtype).removeprefix("torch.")] += tensor.numel()
    kind = f"a whole pickled {value.name}" if is_module(value) else "a state dict"
    yield "Weights", kind if name == TOP else f"{kind}, under {name!r}"
    yield (
        "Tensors",
        f"{len(tensors):,}, with values: {', '.join(f'{n:,} {dtype}' for dtype, n in counts.most_common())}",
    )
    yield "Layers", _some(list(dict.fromkeys(key.partition(".")[0] for key in weights)))
    if not is_described:
        yield "Looks like", looks_like(weights)
    command = _run(path) if is_described or is_module(value) else command_to_try(path, weights, {})
    choice = f" --weights-key {shlex.quote(name)}" if is_one_of_several else ""
    yield "Try", f"{command}{choice}{' --trust-checkpoint' if is_module(value) else ''}"


def _run(path: Path) -> str:
    return f"cvaudit run {shlex.quote(str(path))} --data DATA"


def _some(names: list[Any]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(str, names[:_MOST_NAMES])) + more
