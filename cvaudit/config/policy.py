"""A policy: the rules that an audit must meet."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from cvaudit.choices import Attack, attacks_named
from cvaudit.config.yaml import read_yaml
from cvaudit.errors import InputError, suggest

_EXAMPLE = "{attack: phase, eps: 2, min: 0.8}"

Kind = Literal["min", "min_lower", "max_drop"]


class Metric(StrEnum):
    ACCURACY = "accuracy"
    BALANCED_ACCURACY = "balanced_accuracy"
    NORMALISED_ACCURACY = "normalised_accuracy"
    NORMALISED_BALANCED_ACCURACY = "normalised_balanced_accuracy"
    RECALL = "recall"
    AUROC = "auroc"


def metric_named(value: object) -> str:
    name = "_".join(str(value).lower().replace("-", " ").replace("normalized", "normalised").split())
    if name not in tuple(Metric):
        raise InputError(f"Unknown metric '{value}'. {suggest(name, Metric)}")
    return name


def _not_yes_or_no(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("true and false have no meaning here (put a name such as no in quotes)")
    return value


def _share(value: object) -> object:
    if isinstance(value, str) and value.endswith("%"):
        return float(value[:-1]) / 100
    if isinstance(value, int | float) and not 0 <= value <= 1:
        raise ValueError("expected a share from 0 to 1, such as 0.8, or a percentage, such as 80%")
    return _not_yes_or_no(value)


_Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]


class Rule(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    attack: str
    eps: Annotated[float, Field(ge=0), BeforeValidator(_not_yes_or_no)]
    metric: Annotated[Metric, BeforeValidator(metric_named)] = Metric.ACCURACY
    label: Annotated[int | str | None, BeforeValidator(_not_yes_or_no)] = Field(None, alias="class")
    """A recall's class, by number or name; None for every class."""
    min: _Share | None = None
    min_lower: _Share | None = None
    max_drop: _Share | None = None
    allow_weak: bool = False

    @property
    def attacks(self) -> tuple[Attack, ...]:
        return attacks_named(self.attack)

    @property
    def limits(self) -> dict[Kind, float]:
        limits: dict[Kind, float | None] = {"min": self.min, "min_lower": self.min_lower, "max_drop": self.max_drop}
        return {kind: limit for kind, limit in limits.items() if limit is not None}

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_weak = any(attack.method for attack in self.attacks)
        if is_weak and self.metric == Metric.AUROC:
            raise InputError(f"Only the default search measures AUROC. Use `attack: {self.attacks[0].threat}`.")
        if is_weak and not self.allow_weak:
            raise InputError(
                f"'{self.attack}' is a weak attack, which overstates robustness. "
                f"Use `attack: {self.attacks[0].threat}`, or add `allow_weak: true`."
            )
        if not self.limits:
            raise InputError("It sets no limit. Add min, min_lower or max_drop.")
        if self.label is not None and self.metric != Metric.RECALL:
            raise InputError("The accuracy on one class is its recall. Use `metric: recall`.")
        return self


def read_policy(path: Path) -> list[Rule]:
    policy = read_yaml(path, "policy", f"rules: [{_EXAMPLE}]")
    if unknown := [key for key in policy if key != "rules"]:
        raise InputError(f"{path}: unknown key '{unknown[0]}'. {suggest(unknown[0], ['rules'])}")
    if not isinstance(entries := policy.get("rules"), list) or not entries:
        raise InputError(f"{path}: `rules` must be a list of at least one rule, such as `- {_EXAMPLE}`.")
    rules = []
    for number, entry in enumerate(entries, 1):
        try:
            rules.append(_rule(entry))
        except InputError as error:
            raise InputError(f"{path}, rule {number}: {error}") from error
    return rules


def _rule(entry: object) -> Rule:
    if not isinstance(entry, dict):
        raise InputError(f"Expected keys and values, such as `{_EXAMPLE}`.")
    keys = [field.alias or name for name, field in Rule.model_fields.items()]
    for key, value in entry.items():
        if key not in keys:
            raise InputError(f"Unknown key '{key}'. {suggest(key, keys)}")
        if value is None:
            raise InputError(f"{key} has no value. Give it one, or remove it.")
    try:
        return Rule.model_validate({"metric": Metric.RECALL} | entry if "class" in entry else entry)
    except ValidationError as error:
        problem = error.errors()[0]
        key, cause = problem["loc"][0], problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            raise InputError(f"Missing {key}. A rule looks like `{_EXAMPLE}`.") from error
        raise InputError(f"{key}: {cause}, but it is {problem['input']!r:.80}.") from error
