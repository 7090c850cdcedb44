"""The models of a comparison: their names, and the audit that each checkpoint needs."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from cvaudit.config.audit import Settings
from cvaudit.errors import InputError
from cvaudit.results.agreement import UNITS, Audit, grid, require_like, require_same_question, summary_path

_DEFAULT = ("", "-")
"""In a repeated option: this checkpoint takes the default."""
_SHARED = ("domain", "axes", "effort", "metric", "threshold", "steps", "alpha", "beta", "limit", "seed")


def is_summary(path: Path) -> bool:
    return path.suffix.lower() == ".json" or (path.is_dir() and summary_path(path).exists())


def settings_of_each(checkpoints: Sequence[Path], given: Mapping[str, Any], own: Collection[str]) -> list[Settings]:
    """The options in `own` are lists: of one value for all checkpoints, or of one for each. `out` is their parent."""
    each: list[dict[str, Any]] = [{**given, "checkpoint": checkpoint} for checkpoint in checkpoints]
    for name in given.keys() & own:
        if len(values := given[name]) not in (1, len(each)):
            raise InputError(
                f"--{name.replace('_', '-')} is given {len(values)} times for {len(each)} checkpoints. "
                "Give it once for all, or once for each, with - for the default."
            )
        for options, value in zip(each, values * len(each), strict=False):
            options[name] = None if value in _DEFAULT else value
    settings = [Settings.load(options) for options in each]
    for one in settings:
        if one.policy or one.baseline:
            raise InputError("`compare` takes no policy or baseline. Remove them from the --config file.")
        if not one.checkpoint.exists():
            raise InputError(f"{one.checkpoint}: there is no such checkpoint. Check the path.")
    stems = [checkpoint.stem for checkpoint in checkpoints]
    folders = stems if _are_distinct(stems) else _numbered(stems)
    return [
        one.model_copy(update={"out": one.out and one.out / f"audit-{folder}"})
        for one, folder in zip(settings, folders, strict=True)
    ]


def matched(settings: Settings, summaries: Sequence[Audit]) -> Settings:
    """A checkpoint is attacked as the first summary was, unless options say otherwise. A clash is refused at once."""
    if not summaries:
        return settings
    first = summaries[0].summary
    theirs: dict[str, object] = {name: first.settings.get(name) for name in _SHARED}
    theirs["attacks"] = list(summaries[0].metrics.attacks)
    theirs |= {name: [*grid(first, unit)] or None for unit, name in UNITS.items()}
    settings = Settings.load(theirs | settings.model_dump(exclude_unset=True))
    for summary in summaries:
        require_same_question(summaries[0], summary)
        require_like(str(settings.checkpoint), settings, summary)
    if not set(settings.attacks) & set(summaries[0].metrics.attacks):
        raise InputError(f"{summaries[0].path} has none of these --attacks. Leave the option out, to take its own.")
    return settings


def named(audits: Sequence[Audit]) -> dict[str, Audit]:
    """By the shortest kind of name that tells them apart."""
    checkpoints = [Path(str(audit.summary.settings.get("checkpoint"))) for audit in audits]
    stems = [checkpoint.stem for checkpoint in checkpoints]
    kinds = [
        stems,
        [checkpoint.name for checkpoint in checkpoints],
        [f"{checkpoint.parent.name}/{checkpoint.stem}".lstrip("/") for checkpoint in checkpoints],
        [audit.path.stem for audit in audits],
        [audit.path.resolve().parent.name for audit in audits],
    ]
    return dict(zip(next((names for names in kinds if _are_distinct(names)), _numbered(stems)), audits, strict=True))


def _are_distinct(names: Sequence[str]) -> bool:
    return len({name.casefold() for name in names}) == len(names)


def _numbered(names: Sequence[str]) -> list[str]:
    return [f"{name}-{number}" for number, name in enumerate(names, 1)]
