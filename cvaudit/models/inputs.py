"""From complex samples to what the network takes. This runs inside the attacked function."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from cvaudit.choices import InputForm
from cvaudit.errors import InputError

# Each makes a new tensor, so a network that edits its input in place harms nothing.
_FORMS: dict[InputForm, Callable[[Tensor], Tensor]] = {
    InputForm.COMPLEX: torch.clone,
    InputForm.RE_IM: lambda z: torch.cat([z.real, z.imag], 1),
    InputForm.INTERLEAVED: lambda z: torch.stack([z.real, z.imag], 2).flatten(1, 2),
    InputForm.RE_IM_LAST: lambda z: torch.stack([z.real, z.imag], -1),
    InputForm.MAG_PHASE: lambda z: torch.cat([z.abs(), z.angle()], 1),
    InputForm.MAGNITUDE: torch.abs,
}


class ChannelMismatch(InputError):
    """The declared normalisation is for another number of channels."""


@dataclass(frozen=True)
class InputAdapter:
    shape: tuple[int, ...]
    """Of one complex sample, channels first."""
    form: InputForm
    mean: Tensor
    std: Tensor
    """One value, or one for each channel of the network's input; so is `mean`."""
    normalises: bool
    dtype: torch.dtype
    """The real type of the network's weights, which its real channels are cast to."""

    def __call__(self, points: Tensor) -> Tensor:
        x = _FORMS[self.form](points.reshape(-1, *self.shape))
        x = self._normalise(x) if self.normalises else x
        return x if x.is_complex() else x.to(self.dtype)

    def _normalise(self, x: Tensor) -> Tensor:
        axis = x.ndim - 1 if self.form == InputForm.RE_IM_LAST else 1
        if {len(self.mean), len(self.std)} - {1, channels := x.shape[axis]}:
            raise ChannelMismatch(
                f"--input-mean and --input-std take one value, or one for each of {channels} channels."
            )
        per_channel = (-1, *[1] * (x.ndim - 1 - axis))
        return (x - self.mean.view(per_channel)) / self.std.view(per_channel)
