"""How far a training has come, and the file that lets it go on after a kill."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from cvaudit.errors import InputError, describe
from cvaudit.files import replacing
from cvaudit.training.fit import Epoch, Trainer

FORMAT_VERSION = 1


@dataclass
class History:
    epochs: list[Epoch] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best(self) -> Epoch:
        return max(self.epochs, key=lambda epoch: epoch.merit)

    def add(self, epoch: Epoch, trainer: Trainer) -> None:
        self.epochs.append(epoch)
        if self.best is epoch:
            self.best_weights = {key: value.to("cpu", copy=True) for key, value in trainer.network.state_dict().items()}


def resume_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.resume")


def save_state(path: Path, identity: str, trainer: Trainer, history: History) -> None:
    state = {
        "cvaudit_resume": FORMAT_VERSION,
        "id": identity,
        "epochs": [asdict(epoch) for epoch in history.epochs],
        "best_weights": history.best_weights,
        "weights": trainer.network.state_dict(),
        "optimizer": trainer.descent.optimizer.state_dict(),
    }
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save(state, file)


def restore_state(path: Path, identity: str, trainer: Trainer) -> History:
    """Refuses the file of any other training before it changes `trainer`."""
    fix = "Choose another --out, or start again with --overwrite."
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        version, found = state["cvaudit_resume"], state["id"]
    except Exception as error:
        raise InputError(f"{path}: cannot resume from this ({describe(error):.120}). {fix}") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: this has format {version}, from a newer cvaudit. Upgrade cvaudit. Or: {fix}")
    if found != identity:
        raise InputError(f"{path} holds an unfinished training with other data or options. {fix}")
    trainer.network.load_state_dict(state["weights"])
    trainer.descent.optimizer.load_state_dict(state["optimizer"])
    return History([Epoch(**epoch) for epoch in state["epochs"]], state["best_weights"])
