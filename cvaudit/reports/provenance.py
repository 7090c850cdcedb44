"""What was audited, and how."""

import shlex
from collections.abc import Iterator

from cvaudit.config.options import as_arguments
from cvaudit.reports.blocks import Cell, Facts
from cvaudit.reports.wording import counted
from cvaudit.results.summary import Summary

_SHOWN_APART = ("checkpoint", "data", "model")


def provenance(summary: Summary) -> Facts:
    settings, model, data = summary.settings, summary.model, summary.data
    shape = "x".join(map(str, data.sample_shape))
    cost = f"{summary.gradients:,} gradients, {summary.forward_passes:,} forward passes"
    options = {name: value for name, value in settings.items() if name not in _SHOWN_APART}
    items = {
        "Checkpoint": Cell(str(settings.get("checkpoint")), f"sha256 {model.checkpoint_sha256}"),
        "Model code": Cell(
            str(settings.get("model") or ""), f"sha256 {model.source_sha256}" * bool(model.source_sha256)
        ),
        "Output": Cell(f"{model.output}, {model.classes} classes"),
        "Data": Cell(str(settings.get("data")), f"sha256 {data.sha256}"),
        "Samples": Cell(f"{counted(summary.samples, 'sample')} of shape {shape}, RMS {data.rms:.4g}"),
        "Groups": Cell(data.groups_key or ""),
        "Preprocessing": Cell(", ".join(data.preprocessing)),
        "Options": Cell(shlex.join(as_arguments(options))),
        "Run": Cell(f"{summary.seconds:,} s on {summary.device}", cost),
        "Versions": Cell(", ".join(f"{name} {version}" for name, version in summary.versions.items())),
        "Audit id": Cell(summary.audit_id),
    }
    return Facts([(label, cell) for label, cell in items.items() if cell.text])


def method_notes(summary: Summary) -> Iterator[str]:
    yield f"Samples are '{summary.data.data_key}', and labels '{summary.data.labels_key}'."
    if summary.data.preprocessing:
        yield f"Epsilon applies after: {', '.join(summary.data.preprocessing)}."
    if (threshold := summary.settings.get("threshold")) is not None:
        yield f"The answer is class 1 where its probability is above {threshold}."
    if steering := summary.steering:
        extras = f" ({', '.join(steering.extras)})" if steering.extras else ""
        guide = "the model itself" if steering.path == "eager" else f"a {steering.path} copy{extras}"
        yield f"Gradients came from {guide}: {steering.reason}."
    for degrees in summary.model.branch_cuts:
        yield f"The output jumps where the phase wraps at {degrees} degrees; the search uses that."
