"""Which folder an audit writes to, and whether it may."""

import hashlib
import json
from pathlib import Path
from tempfile import TemporaryFile

from cvaudit.config import Settings
from cvaudit.errors import InputError
from cvaudit.files import writing_into
from cvaudit.results.summary import SUMMARY_NAME, DataRecord, ModelRecord, read_summary

_RUNS = Path("cvaudit-runs")
# Files are known by their hashes, and the rest changes no result beyond rounding.
_INCIDENTAL = {"checkpoint", "data", "model", "data_key", "labels_key", "batch_size", "device", "out", "overwrite"}


def audit_id(settings: Settings, model: ModelRecord, data: DataRecord) -> str:
    factory = settings.model and settings.model.rpartition(":")[2]
    options = settings.model_dump(mode="json", exclude=_INCIDENTAL)
    identity = [options, factory, model.checkpoint_sha256, model.source_sha256, data.sha256]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def claim_folder(settings: Settings, identity: str) -> Path:
    """Return where the summary will go, having made sure that it can be written and replaces nothing unasked."""
    folder = settings.out or _RUNS / f"{settings.checkpoint.stem}-{identity[:8]}"
    path = folder / SUMMARY_NAME
    with writing_into(folder):
        TemporaryFile(dir=folder).close()
        if path.exists() and not _records(path, identity):
            if not settings.overwrite:
                raise InputError(
                    f"{folder} holds another audit's {SUMMARY_NAME}. Choose another --out, or --overwrite."
                )
            path.unlink()  # if this run fails, nobody may take the other audit's summary for its result
    return path


def _records(path: Path, identity: str) -> bool:
    try:
        return read_summary(path).audit_id == identity
    except InputError:
        return False
