"""A training from start to end: plan, start or resume, fit, save."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from tempfile import TemporaryFile

import cvaudit
from cvaudit.config.training import TrainingOptions
from cvaudit.data.discovery import open_dataset
from cvaudit.data.survey import survey
from cvaudit.errors import InputError, describe, is_out_of_memory
from cvaudit.files import writing_into
from cvaudit.models.described import Description, save_checkpoint
from cvaudit.models.device import choose_device
from cvaudit.training.fit import Epoch, Trainer
from cvaudit.training.plan import Plan, plan_training
from cvaudit.training.resume import History, restore_state, resume_path, save_state
from cvaudit.training.start import starting_network


@contextmanager
def planned(options: TrainingOptions) -> Iterator[Plan]:
    """Checks the options and the data, which stays open meanwhile."""
    choose_device(options.device)
    _claim_checkpoint(options)
    with open_dataset(options, any_order=True) as dataset:
        yield plan_training(options, dataset, survey(dataset))


def run_training(
    plan: Plan, on_progress: Callable[[float], None], on_epoch: Callable[[Epoch], None] = lambda _: None
) -> Epoch:
    """Writes the checkpoint, and returns the epoch whose weights it holds. `on_epoch` hears of new epochs only."""
    options, state_file = plan.options, resume_path(plan.options.checkpoint)
    _claim_checkpoint(options)
    trainer = Trainer(
        starting_network(plan.architecture, options.init, options.seed), plan, choose_device(options.device)
    )
    history = _history_so_far(plan, trainer)
    on_progress(len(history.epochs) / options.epochs)
    for number in range(len(history.epochs) + 1, options.epochs + 1):
        with _blaming_batch_size(options):
            history.add(trainer.run_epoch(number, on_progress), trainer)
        save_state(state_file, plan.id, trainer, history)
        on_epoch(history.epochs[-1])
    record = plan.record | {"id": plan.id, "cvaudit": cvaudit.__version__, "kept": asdict(history.best)}
    description = Description(architecture=plan.architecture, class_names=plan.training.class_names, training=record)
    _claim_checkpoint(options)  # it may have appeared in the hours since
    save_checkpoint(options.checkpoint, description, history.best_weights)
    state_file.unlink(missing_ok=True)
    return history.best


def _claim_checkpoint(options: TrainingOptions) -> None:
    path = options.checkpoint
    with writing_into(path.parent):
        TemporaryFile(dir=path.parent).close()
        if path.is_dir() or (path.exists() and options.data.exists() and path.samefile(options.data)):
            raise InputError(f"{path} is {'a folder' if path.is_dir() else 'the data'}. Choose another --out.")
        if path.exists() and not options.overwrite:
            raise InputError(f"{path} exists. Choose another --out, or --overwrite.")


def _history_so_far(plan: Plan, trainer: Trainer) -> History:
    if (state_file := resume_path(plan.options.checkpoint)).exists():
        try:
            return restore_state(state_file, plan.id, trainer)
        except InputError:
            if not plan.options.overwrite:
                raise
    return History()


@contextmanager
def _blaming_batch_size(options: TrainingOptions) -> Iterator[None]:
    """An audit would halve its batch, but here that would change the result."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"Memory ran out at --batch-size {options.batch_size} ({describe(error)}). Lower it."
        ) from error
