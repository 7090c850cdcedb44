"""The options of a study."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from cvaudit.choices import Effort
from cvaudit.config.audit import MOST_EPSILONS
from cvaudit.config.data import DataOptions
from cvaudit.config.options import Listed, Positive
from cvaudit.config.training import Recipe


class StudyOptions(DataOptions, Recipe):
    test_data: Path | None = None
    test_labels: Path | None = None
    test_split: str | None = None
    arch: Annotated[tuple[str, ...], Listed] = Field(("resnet8", "convnext-mini"), min_length=1)
    seeds: int = Field(3, ge=1, le=100)
    training_eps: Positive | None = Field(None, le=1e30)
    phase_training: Literal["resnets", "all", "none"] = "resnets"
    eps: Annotated[tuple[Positive, ...] | None, Listed] = Field(None, min_length=1, max_length=MOST_EPSILONS)
    effort: Effort = Effort.STANDARD
    limit: int | None = Field(None, ge=1)
    out: Path = Path("cvaudit-study")

    @model_validator(mode="after")
    def _check_test_set(self) -> Self:
        if self.test_data is None and self.test_split is None:
            raise ValueError("A study needs test samples. Give --test-data, or --split and --test-split.")
        return self

    def of(self, group: type[DataOptions | Recipe]) -> dict[str, Any]:
        return self.model_dump(include=set(group.model_fields))

    @property
    def test_set(self) -> dict[str, Any]:
        """The options that read it. Another file has labels and splits of its own."""
        labels = self.test_labels or (None if self.test_data else self.labels)
        return self.of(DataOptions) | {"data": self.test_data or self.data, "labels": labels, "split": self.test_split}
