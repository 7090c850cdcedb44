"""`comparison.json`: a comparison's verdicts, and where its summaries are. Every later release must open it."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cvaudit.errors import InputError
from cvaudit.files import replacing, require_file
from cvaudit.results.agreement import open_audit
from cvaudit.results.compare import Comparison, compare

FORMAT_VERSION = 1
COMPARISON_NAME = "comparison.json"


class _Version(BaseModel):
    cvaudit_format: int


class _Model(BaseModel):
    name: str
    summary: str
    """Relative to this file's folder."""
    audit_id: str


class _Verdict(BaseModel):
    attack: str
    metric: str
    one: str
    other: str
    verdict: str
    ahead: dict[str, list[float]]
    """The epsilons at which each model is detectably ahead."""


class _Record(_Version):
    models: list[_Model]
    metric: str
    verdicts: list[_Verdict]
    notes: list[str]
    gallery: bool


def write_comparison(comparison: Comparison, folder: Path, with_galleries: bool) -> None:
    models = [
        _Model(
            name=name, summary=os.path.relpath(audit.path.resolve(), folder.resolve()), audit_id=audit.summary.audit_id
        )
        for name, audit in comparison.audits.items()
    ]
    verdicts = [
        _Verdict(
            attack=contrast.attack,
            metric=contrast.metric,
            one=contrast.one,
            other=contrast.other,
            verdict=contrast.verdict,
            ahead={name: [row.eps for row in rows] for name, rows in contrast.leads.items()},
        )
        for contrast in comparison.contrasts
    ]
    record = _Record(
        cvaudit_format=FORMAT_VERSION,
        models=models,
        metric=comparison.metric,
        verdicts=verdicts,
        notes=comparison.notes,
        gallery=with_galleries,
    )
    with replacing(folder / COMPARISON_NAME) as scratch:
        scratch.write_text(record.model_dump_json(indent=1) + "\n", encoding="utf-8")


def reopen_comparison(folder: Path) -> tuple[Comparison, bool]:
    """From its summaries. Also whether it shows their galleries."""
    record = read_record(folder)
    audits = {model.name: open_audit(folder / model.summary) for model in record.models}
    for model in record.models:
        if audits[model.name].summary.audit_id != model.audit_id:
            raise InputError(f"{audits[model.name].path} is now another audit's. Run `cvaudit compare` again.")
    return compare(audits), record.gallery


def read_record(folder: Path) -> _Record:
    require_file(path := folder / COMPARISON_NAME, "comparison")
    text = path.read_bytes()
    try:
        if (version := _Version.model_validate_json(text).cvaudit_format) > FORMAT_VERSION:
            raise InputError(f"{path}: this comparison has format {version}, from a newer cvaudit. Upgrade it.")
        return _Record.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path}: this is not a comparison from cvaudit. Move it, or use another folder.") from error
