"""`cvaudit.audit`."""

from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import nn

from cvaudit.api.report import Report
from cvaudit.auditing.bench import Live
from cvaudit.auditing.crew import Crew
from cvaudit.conduct import conduct
from cvaudit.config.audit import Settings
from cvaudit.data.discovery import dataset_from, open_dataset
from cvaudit.errors import InputError
from cvaudit.models.borrowing import borrowed, home_of, weights_sha256
from cvaudit.models.device import choose_device, plain_autograd
from cvaudit.models.loading import LoadedModel
from cvaudit.progress import notify, progress_bar
from cvaudit.results.planning import plan

_FOR_FILES = ("checkpoint", "model", "weights_key", "trust_checkpoint", "devices", "save_examples")


def audit(
    model: nn.Module,
    data: Any,
    labels: Any = None,
    *,
    attacks: str | Sequence[str] | None = None,
    eps: float | Sequence[float] | None = None,
    angles: float | Sequence[float] | None = None,
    groups: Any = None,
    class_names: Sequence[str] | None = None,
    device: str | torch.device | None = None,
    out: str | PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> Report:
    """Attack a model as `cvaudit run` does. The model and PyTorch's global state are left as they were found.

    Args:
        model: Takes a batch of complex samples, or real channels if `input` names their form.
        data: A complex tensor or array, a pair of samples and labels, a Dataset, a DataLoader, or a path.
        labels: One for each sample, unless `data` has them.
        attacks: As in `--attacks`. By default regular, phase and magnitude.
        eps: How far an element may move, in the data's units. By default eight steps chosen from the data.
        angles: How far a structured threat may turn an element, in degrees.
        groups: Each sample's patient, scene or recording, for the intervals.
        class_names: In the order of the model's outputs.
        device: By default the model's GPU, or any GPU, or the CPU.
        out: A folder for `summary.json` and the reports. Without it nothing is written.
        progress: Whether to show progress on stderr.
        **options: Other options of `cvaudit run`, such as `effort="quick"`, `input="re-im"` or `policy="gate.yaml"`.

    Raises:
        InputError: Where the command would exit with 2.
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, but it is a {type(model).__name__}.")
    if unfit := [name for name in _FOR_FILES if options.get(name)]:
        raise InputError(f"`{unfit[0]}` needs a checkpoint on disk. Save the model, and use `cvaudit run`.")
    if options.get("gallery") and out is None:
        raise InputError("The gallery is part of the report files. Give `out`.")
    names = None if class_names is None else [str(name) for name in class_names]
    is_stored, home = isinstance(data, str | PathLike), home_of(model)
    given = {
        "checkpoint": type(model).__name__,
        "data": data if is_stored else type(data).__name__,
        "labels": labels if is_stored else None,
        "classes": names if is_stored else None,
        "device": str(device or home) if device or home.type == "cuda" else None,
        **{"attacks": attacks, "eps": eps, "angles": angles, "out": out},
    }
    if is_stored and groups is not None:
        raise InputError("For data in a file, name the groups with `groups_key`.")
    settings, gate = plan(Settings.load({**given, **options}))
    with ExitStack() as stack:
        stack.enter_context(plain_autograd())
        if is_stored:
            dataset = stack.enter_context(open_dataset(settings, names))
        else:
            dataset = dataset_from(data, labels, groups, names, options=settings)
        identity = weights_sha256(model)
        network = stack.enter_context(borrowed(model, choose_device(settings.device)))
        live = Live(LoadedModel(network, identity, None, names), dataset)
        scratch = None if settings.out else Path(stack.enter_context(TemporaryDirectory(prefix="cvaudit-")))
        advance = stack.enter_context(progress_bar("Auditing")) if progress else lambda _: None
        placed = settings.model_copy(update={"out": settings.out or scratch})
        summary = conduct(placed, gate, Crew(), advance, notify, live, with_reports=not scratch).summary
    return Report.of(summary.model_copy(update={"settings": summary.settings | {"out": None}}) if scratch else summary)
