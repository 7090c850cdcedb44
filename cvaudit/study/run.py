"""Training and auditing whichever networks of a study are not done yet."""

from collections.abc import Callable
from contextlib import suppress

from cvaudit.auditing.run import run_audit
from cvaudit.errors import InputError
from cvaudit.files import writing_into
from cvaudit.models.checkpoint import read_checkpoint
from cvaudit.results.summary import SUMMARY_NAME, Summary, read_summary
from cvaudit.study.design import Design
from cvaudit.study.record import RECORD_NAME, Member, Record, read_record, write_record
from cvaudit.study.report import OUTPUTS, write_report
from cvaudit.training.plan import Plan
from cvaudit.training.run import run_training

_TRAINING_SHARE = 0.7
"""Of a network's time, for the progress bar."""


def run_study(
    design: Design, on_progress: Callable[[float], None], on_member: Callable[[Member, Summary], None]
) -> dict[Member, Summary]:
    """Writes the report and figures after each seed. `on_member` hears of newly finished networks only."""
    folder, members = design.options.out, design.members
    record, summaries = _claim_folder(design), {}
    for member in members:
        path = member.audit(folder) / SUMMARY_NAME
        if member in record.finished and path.exists():
            summaries[member] = read_summary(path)
            on_progress(1 / len(members))
        else:
            summaries[member] = _finish(design, member, lambda share: on_progress(share / len(members)))
            record.finished = list(dict.fromkeys([*record.finished, member]))
            write_record(record, folder)
            on_member(member, summaries[member])
        if len(summaries) % (len(members) // design.options.seeds) == 0:
            write_report(folder, design.training_eps, summaries)
    return summaries


def _claim_folder(design: Design) -> Record:
    folder, record = design.options.out, Record(conditions=design.conditions)
    fix = "Choose another --out, or --overwrite."
    try:
        if (folder / RECORD_NAME).exists():
            found = read_record(folder)
            ours, theirs = record.conditions, found.conditions
            if ours == theirs:
                return found
            differing = sorted(key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key))
            raise InputError(f"{folder} holds a study that differs in {', '.join(differing)}. {fix}")
        if foreign := [name for name in OUTPUTS if (folder / name).exists()]:
            raise InputError(f"{folder / foreign[0]} is not from a study, which would replace it. {fix}")
    except InputError:
        if not design.options.overwrite:
            raise
    with writing_into(folder):
        for name in OUTPUTS:  # nobody may take them for this study's
            (folder / name).unlink(missing_ok=True)
    write_record(record, folder)
    return record


def _finish(design: Design, member: Member, on_progress: Callable[[float], None]) -> Summary:
    if _is_trained(plan := design.plan(member)):
        on_progress(_TRAINING_SHARE)
    else:
        run_training(plan, lambda share: on_progress(_TRAINING_SHARE * share))
    return run_audit(design.audit(member), lambda share: on_progress((1 - _TRAINING_SHARE) * share))[0]


def _is_trained(plan: Plan) -> bool:
    with suppress(InputError):
        description = read_checkpoint(plan.options.checkpoint).description
        return description is not None and description.training.get("id") == plan.id
    return False
