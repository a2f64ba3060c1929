"""Muon (Jordan et al., 2024) for convolutions. torch's own accepts only matrices, in bfloat16."""

import torch
from torch import Tensor, nn

MUON_RATE = 0.02
ADAM_RATE = 0.006
MOMENTUM = 0.9
WEIGHT_DECAY = 0.03
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class HybridOptimizer:
    """Updates hidden kernels with orthogonalized momentum, and the other parameters with Adam."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._momenta: dict[Tensor, Tensor] = {}
        other_parameters = []
        for name, parameter in network.named_parameters():
            if parameter.ndim > 1 and not name.startswith("head."):
                self._momenta[parameter] = torch.zeros_like(parameter)
            else:
                other_parameters.append(parameter)
        self._adam = torch.optim.Adam(other_parameters, betas=(0.9, 0.99), fused=True)

    def minimize_loss(self, loss: Tensor, rate_factor: float) -> None:
        """Take one step, at `rate_factor` times the peak learning rates."""
        self._network.zero_grad()
        torch.autograd.backward(loss)
        self._adam.param_groups[0]["lr"] = ADAM_RATE * rate_factor
        self._adam.step()
        rate = MUON_RATE * rate_factor
        with torch.no_grad():
            for kernel, momentum in self._momenta.items():
                assert kernel.grad is not None
                momentum.lerp_(kernel.grad, 1 - MOMENTUM)
                direction = _orthogonalize_rows(kernel.grad.lerp(momentum, MOMENTUM).flatten(1))
                kernel.mul_(1 - rate * WEIGHT_DECAY).sub_(direction.view(kernel.shape), alpha=rate)


def _orthogonalize_rows(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved to about 1."""
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
