"""Sums of convolutions and channel mixes, kept as weights so that they fold into each other.

Activations are *planes*: real tensors shaped (samples, channels, *space), in which a complex channel is two real ones
side by side. Stored channels-last, planes are the very memory of the complex tensor.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, fx


class Window(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int


class Tap(NamedTuple):
    """What a term reads: planes, through a convolution's window or else position by position."""

    source: fx.Node
    window: Window | None = None

    @property
    def groups(self) -> int:
        return self.window.groups if self.window else 1


@dataclass(frozen=True)
class Affine:
    terms: dict[Tap, Tensor]
    """Weights, shaped (outputs, inputs of one group, *kernel)."""
    bias: Tensor

    @classmethod
    def mix(cls, source: fx.Node, matrix: Tensor) -> "Affine":
        return cls({Tap(source): matrix}, matrix.new_zeros(len(matrix)))

    @classmethod
    def convolution(cls, tap: Tap, weight: Tensor, bias: Tensor | None, before: Tensor) -> "Affine | None":
        """A convolution of the source mixed by the matrix `before`; None if that mixes its groups."""
        blocks = _blocks(before, tap.groups)
        if blocks is None:
            return None
        by_input = weight.unflatten(0, (tap.groups, -1)).transpose(1, 2)
        folded = _product(blocks.mT, by_input).transpose(1, 2).flatten(0, 1)
        return cls({tap: folded}, weight.new_zeros(len(weight)) if bias is None else bias)

    def then(self, matrix: Tensor) -> "Affine | None":
        """This, with its outputs mixed; None if that mixes a convolution's groups."""
        terms = {}
        for tap, weight in self.terms.items():
            if (blocks := _blocks(matrix, tap.groups)) is None:
                return None
            terms[tap] = _product(blocks, weight.unflatten(0, (tap.groups, -1))).flatten(0, 1)
        return Affine(terms, matrix @ self.bias)

    def __add__(self, other: "Affine") -> "Affine":
        """Terms with one tap merge, which makes one convolution of the three or four that spell a complex one."""
        merged = {tap: weight + self.terms.get(tap, 0) for tap, weight in other.terms.items()}
        return replace(self, terms=self.terms | merged, bias=self.bias + other.bias)


def _blocks(matrix: Tensor, groups: int) -> Tensor | None:
    """The blocks on the diagonal, (groups, outputs, inputs); None if anything lies outside them."""
    if any(size % groups for size in matrix.shape):
        return None
    blocks = matrix.unflatten(1, (groups, -1)).unflatten(0, (groups, -1)).diagonal(0, 0, 2).permute(2, 0, 1)
    return blocks if blocks.count_nonzero() == matrix.count_nonzero() else None


def _product(blocks: Tensor, weights: Tensor) -> Tensor:
    """Mixes the second axis of `weights`, group by group. Most mixes have one or two entries in a row."""
    rows = weights.flatten(2)
    is_sparse = len(blocks) == 1 and blocks.count_nonzero() < blocks.numel() / 32
    mixed = (blocks[0].to_sparse() @ rows[0])[None] if is_sparse else blocks @ rows
    return mixed.view(*mixed.shape[:2], *weights.shape[2:])


def to_planes(value: Tensor) -> Tensor:
    last = value.resolve_conj().movedim(1, -1).contiguous()
    return (torch.view_as_real(last).flatten(-2) if value.is_complex() else last).movedim(-1, 1)


def from_planes(planes: Tensor, dtype: torch.dtype) -> Tensor:
    planes = planes.to(dtype.to_real())
    if not dtype.is_complex:
        return planes
    return torch.view_as_complex(planes.movedim(1, -1).contiguous().unflatten(-1, (-1, 2))).movedim(-1, 1)
