"""CUDA graphs: a function's forward and backward pass, each launched in one go."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from cvaudit.models.classifier import Function, in_batches_of

_WARM_UPS = 3


def replayed(function: Function, example: Tensor, batch_size: int) -> Function:
    """Batches are padded to the next of a few fixed sizes. Only the latest result of a size can be differentiated."""
    sizes = sorted({max(2, -(-batch_size // 4**power)) for power in range(4)})
    captures = {size: _Capture(function, example.expand(size, -1)) for size in sizes}

    def run(points: Tensor) -> Tensor:
        size = next(size for size in sizes if size >= len(points))
        return in_batches_of(size, partial(_replay, captures[size]), points)

    return run


class _Capture:
    """`torch.cuda.make_graphed_callables` frees the activations in the backward pass; we take several for each."""

    @torch.enable_grad()
    def __init__(self, function: Function, example: Tensor) -> None:
        self.points = example.clone().requires_grad_()
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize(example.device)
        stream = torch.cuda.Stream(example.device)
        with torch.cuda.device(example.device), torch.cuda.stream(stream):  # restored even if a capture fails
            for _ in range(_WARM_UPS):
                torch.autograd.grad(function(self.points).sum(), self.points)
            with torch.cuda.graph(self.forward, stream=stream):
                self.output = function(self.points)
            self.weights = torch.zeros_like(self.output)
            with torch.cuda.graph(self.backward, pool=self.forward.pool(), stream=stream):
                (self.gradient,) = torch.autograd.grad(self.output, self.points, self.weights, retain_graph=True)
        torch.cuda.synchronize(example.device)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, capture: _Capture, points: Tensor) -> Tensor:
        context.capture = capture
        capture.points.detach().copy_(points)
        capture.forward.replay()
        return capture.output.detach().clone()

    @staticmethod
    def backward(context: Any, weights: Tensor) -> tuple[None, Tensor]:
        context.capture.weights.copy_(weights)
        context.capture.backward.replay()
        return None, context.capture.gradient.clone()


def _replay(capture: _Capture, points: Tensor) -> Any:
    return _Replay.apply(capture, points)  # type: ignore[no-untyped-call]
