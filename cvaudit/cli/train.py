"""`cvaudit train`."""

import sys
from typing import TYPE_CHECKING, Any

from cvaudit.cli.options.audit import RUNNING
from cvaudit.cli.options.data import DATA
from cvaudit.cli.options.group import taking
from cvaudit.cli.options.training import NETWORK, SAVING, TRAINING
from cvaudit.cli.process import even_if_unread, importing

if TYPE_CHECKING:
    from cvaudit.training.fit import Epoch
    from cvaudit.training.plan import Plan


@taking(DATA, NETWORK, TRAINING, SAVING, RUNNING.only("device", "config"))
def train(given: dict[str, Any]) -> None:
    """Train a real or a complex ResNet or ConvNeXt. After a kill, the same command goes on where it stopped."""
    from cvaudit.config.training import TrainingOptions
    from cvaudit.progress import progress_bar

    if "complex" in given or "real" in given:  # either overrides both keys of a config file
        given = {"complex": False, "real": False} | given
    options = TrainingOptions.load(given)
    with importing():
        from cvaudit.training.run import planned, run_training

    with planned(options) as plan, progress_bar("Training") as advance:
        kept = run_training(plan, advance, lambda epoch: print(_line(epoch, options.epochs), file=sys.stderr))
    with even_if_unread():
        print(f"{_outline(plan)}\nKept {_line(kept, options.epochs)}\nSaved {options.checkpoint}")


def _outline(plan: "Plan") -> str:
    from cvaudit.models.networks.build import count_parameters

    options, held, groups = plan.options, len(plan.validation), plan.validation.groups
    whole_groups = f" in {len(set(groups))} whole groups" if held and groups is not None else ""
    return (
        f"{options.arch}, {options.kind}: {count_parameters(plan.architecture):,} real parameters, "
        f"{plan.architecture.classes} classes, samples shaped {plan.shape}.\n"
        f"Trained on {len(plan.training):,} samples, with {held:,} held out{whole_groups}."
    )


def _line(epoch: "Epoch", epochs: int) -> str:
    parts = [f"epoch {epoch.number} of {epochs}", f"loss {epoch.loss:.3f}"]
    if epoch.accuracy is not None:
        parts.append(f"balanced validation accuracy {epoch.accuracy:.1%}")
    if epoch.attacked_accuracy is not None:
        parts.append(f"attacked {epoch.attacked_accuracy:.1%}")
    return ", ".join(parts)
