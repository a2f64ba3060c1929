"""Random tensors that are generated on the device, so a training step never waits for the host."""

from functools import cache

import torch
from torch import Tensor


def get_constant_tensor(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Return `values` as a cached tensor, since a CUDA graph cannot capture an upload."""
    if torch.compiler.is_exporting():
        # A tensor that is created during an export has no data, so it must not enter the cache.
        return torch.tensor(values, device=device)
    return _get_cached_tensor(values, device)


@cache
def _get_cached_tensor(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, device=device)


class TensorRandom:
    """Samples tensors of a given shape from torch's global generator for `device`."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def sample_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high)

    def sample_normal(self, sigma: float, *shape: int) -> Tensor:
        """Return Gaussian values with a mean of 0."""
        return torch.empty(shape, device=self.device).normal_(0, sigma)

    def sample_bernoulli(self, probability: float, *shape: int) -> Tensor:
        """Return booleans that are true with `probability`."""
        return self.sample_uniform(0, 1, *shape) < probability

    def sample_sign(self, negative_probability: float, *shape: int) -> Tensor:
        """Return -1.0 with `negative_probability`, and otherwise 1.0."""
        return torch.where(self.sample_bernoulli(negative_probability, *shape), -1.0, 1.0)

    def sample_index(self, count: int, *shape: int) -> Tensor:
        """Return uniform integers in 0..count - 1."""
        return torch.randint(count, shape, device=self.device)

    def sample_weighted(self, cumulative_weights: Tensor, *shape: int) -> Tensor:
        """Return indices with probabilities in proportion to their weights."""
        values = self.sample_uniform(0, 1, *shape) * cumulative_weights[-1]
        return torch.searchsorted(cumulative_weights, values).clamp_max(len(cumulative_weights) - 1)
