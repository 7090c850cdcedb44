"""A study's folder: `study.json`, and a checkpoint and an audit for each network."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from cvaudit.errors import InputError, describe
from cvaudit.files import replacing, require_file

FORMAT_VERSION = 1
RECORD_NAME = "study.json"
KINDS = ("real", "complex")
PLAIN = "plain"
TRAININGS = (PLAIN, "regular", "phase")


@dataclass(frozen=True)
class Member:
    arch: str
    kind: str
    training: str
    """`PLAIN`, or the threat that it was trained against."""
    seed: int

    def __str__(self) -> str:
        return f"{self.arch}-{self.kind}-{self.training}-{self.seed}"

    def checkpoint(self, folder: Path) -> Path:
        return folder / "networks" / f"{self}.safetensors"

    def audit(self, folder: Path) -> Path:
        return folder / "audits" / str(self)


class _Version(BaseModel):
    cvaudit_study: int


class Record(BaseModel):
    cvaudit_study: int = FORMAT_VERSION
    conditions: dict[str, JsonValue]
    finished: list[Member] = []
    """Trained and audited under these conditions."""


def write_record(record: Record, folder: Path) -> None:
    with replacing(folder / RECORD_NAME) as scratch:
        scratch.write_text(record.model_dump_json(indent=1) + "\n", encoding="utf-8")


def read_record(folder: Path) -> Record:
    path = folder / RECORD_NAME
    require_file(path, "study's record")
    try:
        if (version := _Version.model_validate_json(path.read_bytes()).cvaudit_study) > FORMAT_VERSION:
            raise InputError(f"{path}: this study has format {version}, from a newer cvaudit. Upgrade cvaudit.")
        return Record.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path}: this is no cvaudit study ({describe(error)}). Choose another --out.") from error
