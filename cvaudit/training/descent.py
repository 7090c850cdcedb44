"""One step of training."""

import torch
from torch import Tensor
from torch.nn import functional

from cvaudit.models.device import has_fast_bfloat16
from cvaudit.models.networks.network import Network


class Descent:
    """AdamW on the weighted cross-entropy. Mixed precision is used only where the device has bfloat16."""

    def __init__(self, network: Network, class_weights: Tensor, weight_decay: float, may_mix: bool) -> None:
        self._network, self._class_weights, self._weights = network, class_weights, list(network.parameters())
        self.logits = network.in_mixed_precision if may_mix and has_fast_bfloat16(class_weights.device) else network
        # The fused optimiser takes no complex weights. Adam treats their parts separately in any case.
        self._views = [_as_real(weight.detach()) for weight in self._weights]
        self.optimizer = torch.optim.AdamW(self._views, weight_decay=weight_decay, fused=True)

    def step(self, samples: Tensor, labels: Tensor, rate: float) -> Tensor:
        """Returns the loss."""
        self._network.train()
        loss = functional.cross_entropy(self.logits(samples), labels, self._class_weights)
        for view, gradient in zip(self._views, torch.autograd.grad(loss, self._weights), strict=True):
            view.grad = _as_real(gradient).contiguous()
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()


def _as_real(values: Tensor) -> Tensor:
    return torch.view_as_real(values) if values.is_complex() else values
