"""The networks that `--arch` names, and the complex partner of each."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

from cvaudit.errors import InputError, suggest
from cvaudit.models.networks.architecture import Architecture
from cvaudit.models.networks.build import count_parameters


@dataclass(frozen=True)
class Preset:
    """The widths are the real network's."""

    family: Literal["resnet", "convnext"]
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    stem_size: int
    learning_rate: float
    pools: bool = False

    @property
    def shortest_side(self) -> int:
        """ConvNeXt does not pad where it shrinks its input."""
        return self.stem_size << (len(self.depths) - 1) if self.family == "convnext" else 1


PRESETS = {
    "resnet6": Preset("resnet", (11, 17, 23), (1, 1), 3, 0.01),
    "resnet8": Preset("resnet", (22, 22, 45, 91), (1, 1, 1), 5, 0.005),
    "resnet18": Preset("resnet", (64, 64, 128, 256, 512), (2, 2, 2, 2), 7, 0.001, pools=True),
    "convnext-mini": Preset("convnext", (23, 23, 46, 92), (1, 1, 1), 4, 0.005),
    "convnext-atto": Preset("convnext", (40, 40, 80, 160, 320), (2, 2, 6, 2), 4, 0.001),
    "convnext-tiny": Preset("convnext", (96, 96, 192, 384, 768), (3, 3, 9, 3), 4, 0.0005),
}
_ALIASES = {"convnext-t": "convnext-tiny", "resnet-18": "resnet18", "resnet-8": "resnet8"}


def preset_name(typed: str) -> str:
    """The key in `PRESETS`."""
    key = typed.lower().replace("_", "-")
    if (name := _ALIASES.get(key, key)) not in PRESETS:
        raise InputError(f"--arch: there is no network '{typed}'. {suggest(key, PRESETS)}")
    return name


def scaled(widths: tuple[int, ...], factor: float) -> tuple[int, ...]:
    return tuple(max(2, round(factor * width)) for width in widths)


def narrowed(architecture: Architecture, parameters: int) -> Architecture:
    """With all widths shrunk alike, until it has as nearly this many real parameters as it can."""
    widths, widest = architecture.widths, max(architecture.widths)
    choices = [architecture.model_copy(update={"widths": scaled(widths, k / widest)}) for k in range(1, widest + 1)]
    above = bisect_left(choices, parameters, key=count_parameters)
    return min(choices[max(0, above - 1) : above + 1], key=lambda choice: abs(count_parameters(choice) - parameters))
