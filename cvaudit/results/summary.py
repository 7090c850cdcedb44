"""`summary.json`: the record of an audit. Every report renders it, and every later release must open it."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from cvaudit.errors import InputError, describe
from cvaudit.files import replacing, require_file

SCHEMA_VERSION = 1
SUMMARY_NAME = "summary.json"


class Outcome(StrEnum):
    """What became of one sample under one attack at one epsilon."""

    WRONG = "w"
    """Misclassified before any attack."""
    BROKEN = "b"
    ROBUST = "r"
    INCONCLUSIVE = "?"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Row(_Record):
    attack: str
    threat: str
    eps: float
    unit: Literal["data", "degrees"] = "data"
    """Of `eps`."""
    eps_db: float | None
    """Against the data's RMS; None for an epsilon of zero, or in degrees."""
    robust: int
    inconclusive: int


class Diagnostic(_Record):
    code: str
    message: str
    samples: int | None = None
    """How many it concerns, unless it is about the audit as a whole."""


class ModelRecord(_Record):
    checkpoint_sha256: str
    source_sha256: str | None
    output: str
    classes: int
    branch_cuts: list[int]
    """The phases, in degrees, at which the output jumps."""


class SteeringRecord(_Record):
    """Whose gradients steered the attacks. Breaks are confirmed on the model itself in any case."""

    path: Literal["eager", "lowered", "mended"]
    reason: str
    extras: list[str] = []
    """What a lowered copy used besides: "bfloat16", "CUDA graphs"."""


class DataRecord(_Record):
    sha256: str
    data_key: str
    labels_key: str
    sample_shape: tuple[int, ...]
    rms: float
    class_names: list[str] | None
    groups_key: str | None = None
    preprocessing: list[str] = []


class PerSample(_Record):
    id: list[int]
    """The sample's row in the data file."""
    label: list[int]
    prediction: list[int]
    """On the clean sample; -1 where the output was NaN or a tie."""
    outcomes: list[str]
    """One string for each row of `results`, with one `Outcome` letter for each sample."""
    group: list[int] | None = None
    """The number of the sample's patient, scene or recording, where the data has those."""
    score: list[float] | None = None
    """With `--metric auroc`: the clean sample's logit of class 1 minus that of class 0."""
    worst_scores: list[list[float | None] | None] | None = None
    """With `--metric auroc`, for each row of the default search: the score that was found furthest on the wrong side.

    None for any other row, and for a sample whose search cannot be trusted.
    """


class Summary(_Record):
    schema_version: int = SCHEMA_VERSION
    status: Literal["ok", "inconclusive"]
    samples: int
    clean_correct: int
    results: list[Row]
    diagnostics: list[Diagnostic]
    steering: SteeringRecord | None
    """None if there was nothing to attack."""
    gradients: int
    """Backward passes, counted by sample."""
    forward_passes: int
    seconds: float
    audit_id: str
    """Equal for two runs of the same audit."""
    settings: dict[str, JsonValue]
    versions: dict[str, str]
    device: str
    model: ModelRecord
    data: DataRecord
    per_sample: PerSample


class _Version(BaseModel):
    schema_version: int


def write_summary(summary: Summary, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_text(summary.model_dump_json(indent=1) + "\n", encoding="utf-8")


def read_summary(path: Path) -> Summary:
    require_file(path, "summary")
    text = path.read_bytes()
    try:
        if (version := _Version.model_validate_json(text).schema_version) > SCHEMA_VERSION:
            raise InputError(f"{path}: this summary has schema version {version}, from a newer cvaudit. Upgrade it.")
        return Summary.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path}: this is not a cvaudit summary ({describe(error)}).") from error
