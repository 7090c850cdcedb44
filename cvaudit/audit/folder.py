"""Which folder an audit writes to, and whether it may."""

import hashlib
import json
from pathlib import Path
from tempfile import TemporaryFile

from cvaudit.audit.examples import EXAMPLES_NAME, examples_audit_id
from cvaudit.config.audit import Settings
from cvaudit.config.data import DataOptions
from cvaudit.config.model import split_model
from cvaudit.errors import InputError
from cvaudit.files import writing_into
from cvaudit.results.summary import SUMMARY_NAME, DataRecord, ModelRecord, read_summary

_RUNS = Path("cvaudit-runs")
# Files are known by their hashes, and the rest changes no result beyond rounding.
_FILES = {"checkpoint", "model", "trust_checkpoint", *DataOptions.model_fields}
_OUTPUTS = {"save_examples", "gallery", "policy", "baseline", "out", "overwrite"}
_INCIDENTAL = _FILES | _OUTPUTS | {"batch_size", "device", "eager"}


def audit_id(settings: Settings, model: ModelRecord, data: DataRecord) -> str:
    factory = settings.model and "".join(split_model(settings.model)[1:])
    # Options that are not set are left out, so that adding one to cvaudit leaves every audit its id.
    options = {"limit": None} | settings.model_dump(mode="json", exclude=_INCIDENTAL, exclude_none=True)
    identity = [options, factory, model.checkpoint_sha256, model.source_sha256, data.sha256]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def claim_folder(settings: Settings, identity: str) -> Path:
    """Return the audit's folder, having made sure that it can be written and that nothing is replaced unasked."""
    folder = settings.out or _RUNS / f"{settings.checkpoint.stem}-{identity[:8]}"
    path = folder / SUMMARY_NAME
    with writing_into(folder):
        TemporaryFile(dir=folder).close()
        if path.exists() and not _records(path, identity):
            _replace(path, settings)  # if this run fails, nobody may take the other audit's summary for its result
        if settings.save_examples and (folder / EXAMPLES_NAME).exists() and examples_audit_id(folder) != identity:
            _replace(folder / EXAMPLES_NAME, settings)
    return folder


def _replace(path: Path, settings: Settings) -> None:
    if not settings.overwrite:
        raise InputError(f"{path.parent} holds another audit's {path.name}. Choose another --out, or --overwrite.")
    path.unlink()


def _records(path: Path, identity: str) -> bool:
    try:
        return read_summary(path).audit_id == identity
    except InputError:
        return False
