"""`summary.json`: the record of an audit. Every report renders it, and every later release must open it."""

from codecs import BOM_UTF8
from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue, PositiveInt, ValidationError
from pydantic_core import to_json

from cvaudit.errors import InputError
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

    def class_name(self, label: int) -> str:
        return self.class_names[label] if self.class_names and 0 <= label < len(self.class_names) else str(label)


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


class Check(_Record):
    """One limit of one rule of a policy."""

    rule: int
    """Its position in the policy, from 1."""
    attack: str
    eps: float
    unit: Literal["data", "degrees"]
    metric: str
    class_name: str | None
    """Of a recall. Where the rule is about every class, the one with the smallest margin."""
    kind: Literal["min", "min_lower", "max_drop"]
    value: float
    """The figure, the lower end of its interval, or its drop from the baseline."""
    limit: float
    margin: float
    """Negative where the limit is passed."""
    outcome: Literal["pass", "fail", "inconclusive"]


class GateRecord(_Record):
    checks: list[Check]
    notes: list[str]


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
    gate: GateRecord | None = None
    """With `run --policy`: its verdict, for the reports. `cvaudit gate` never reads it."""
    per_sample: PerSample


class _Version(BaseModel):
    schema_version: PositiveInt


def write_summary(summary: Summary, path: Path) -> None:
    """Indented for reading, except for `per_sample`, which would take a line for each number."""
    head = summary.model_dump_json(indent=1, exclude={"per_sample"}).removesuffix("\n}")
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(f'{head},\n "per_sample": {{'.encode())
        for number, (name, column) in enumerate(summary.per_sample):  # one at a time, since they can be large
            file.writelines([b"," * bool(number), f'\n  "{name}": '.encode(), to_json(column)])
        file.write(b"\n }\n}\n")


def read_summary(path: Path) -> Summary:
    require_file(path, "summary")
    text = path.read_bytes().removeprefix(BOM_UTF8)
    try:
        if (version := _Version.model_validate_json(text).schema_version) > SCHEMA_VERSION:
            raise InputError(f"{path}: this summary has schema version {version}, from a newer cvaudit. Upgrade it.")
        return Summary.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join(filter(None, (".".join(map(str, problem["loc"])), problem["msg"])))
        raise InputError(f"{path}: this is not the summary of a finished audit ({cause}). Run it again.") from error


def json_schema() -> dict[str, JsonValue]:
    """What docs/summary.schema.json holds."""
    schema = Summary.model_json_schema()
    schema["required"].insert(0, "schema_version")
    schema["properties"]["schema_version"] = {"const": SCHEMA_VERSION}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
