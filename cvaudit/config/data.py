"""Which data to read, and how."""

from pathlib import Path

from cvaudit.config.options import Options


class DataOptions(Options):
    data: Path
    data_key: str | None = None
    labels_key: str | None = None
