"""DiMP's filter predictor (Bhat et al., ICCV 2019): steepest descent on a hinged residual.

Shapes, for N targets with S samples each:

    samples         (N, S, C, H, W)
    boxes           (N, S, 4)
    labels, scores  (N, S, H, W)
    sample_weights  (N, S)
    filters         (N, FILTER_SIZE**2, C)
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.features import compute_cell_centers, pool_box_features
from followspot.trackers.nn.geometry import STRIDE

FILTER_SIZE = 5
"""Side of the filter, in cells."""
LABEL_SIGMA = 0.8 * STRIDE
"""Standard deviation of the Gaussian label, in crop pixels."""
FOREGROUND_THRESHOLD = 0.05
"""A cell with a lower label is background, where a negative score has no loss."""


class FilterPredictor(nn.Module):
    """Initializes and optimizes a convolution filter that separates target from background."""

    shift_kernel: Tensor
    """One-hot kernels that sum each filter tap's products at that tap's offset."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([0.3]))
        # Log of the L2 regularization coefficient.
        self.log_penalty = nn.Parameter(torch.tensor([-2.5]))
        # Log of the additional residual weight at the target's center.
        self.log_emphasis = nn.Parameter(torch.tensor([0.5]))
        shift_kernel = torch.eye(FILTER_SIZE**2).view(1, -1, FILTER_SIZE, FILTER_SIZE)
        self.register_buffer("shift_kernel", shift_kernel, persistent=False)

    def initialize_filters(self, samples: Tensor, boxes: Tensor) -> Tensor:
        """Return the initial filters: the mean of the features around each box's center."""
        centers = boxes.flatten(0, 1)[:, None, :2]
        squares = torch.cat([centers, 0 * centers + FILTER_SIZE * STRIDE], -1)
        pooled = pool_box_features(samples.flatten(0, 1), squares, FILTER_SIZE)
        return self.gain * pooled.reshape(-1, int(boxes.shape[1]), *pooled.shape[2:]).mean(1)

    def compute_scores(self, samples: Tensor, filters: Tensor) -> Tensor:
        """Return the response map of each sample to its target's filter."""
        # Unlike a grouped convolution, this form exports to ONNX with any batch size.
        sample_count = int(samples.shape[1])
        map_size = int(samples.shape[-1])
        products = filters[:, None] @ samples.flatten(3)
        products = products.reshape(-1, FILTER_SIZE**2, map_size, map_size)
        scores = functional.conv2d(products, self.shift_kernel, padding=FILTER_SIZE // 2)
        return scores.reshape(-1, sample_count, map_size, map_size)

    def compute_residuals(self, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weighted residuals, and their derivatives with respect to `scores`."""
        foreground_mask = (labels > FOREGROUND_THRESHOLD).float()
        cell_weights = 1 + self.log_emphasis.exp() * labels
        derivatives = cell_weights * foreground_mask.maximum((scores > 0).float())
        return derivatives * (scores - labels * foreground_mask), derivatives

    def step_filters(
        self, samples: Tensor, labels: Tensor, sample_weights: Tensor, filters: Tensor
    ) -> Tensor:
        """Return `filters` after one steepest-descent step, with the Gauss-Newton step length."""
        sample_count = int(samples.shape[1])
        map_size = int(samples.shape[-1])
        weights = sample_weights[..., None, None]
        regularization = self.log_penalty.exp()
        scores = self.compute_scores(samples, filters)
        residuals, derivatives = self.compute_residuals(scores, labels)

        # Backpropagate through `compute_scores`, since an exported graph has no autograd.
        score_gradient = (weights * derivatives * residuals).reshape(-1, 1, map_size, map_size)
        transposed_kernel = self.shift_kernel.transpose(0, 1).flip(2, 3)
        product_gradient = functional.conv2d(
            score_gradient, transposed_kernel, padding=FILTER_SIZE // 2
        ).reshape(-1, sample_count, FILTER_SIZE**2, map_size**2)
        data_gradient = (product_gradient @ samples.flatten(3).transpose(2, 3)).sum(1)
        gradient = data_gradient + regularization * filters

        squared_norm = gradient.square().flatten(1).sum(1)
        residual_change = derivatives * self.compute_scores(samples, gradient)
        data_curvature = (weights * residual_change.square()).flatten(1).sum(1)
        curvature = data_curvature + regularization * squared_norm
        step_length = squared_norm / (curvature + 1e-12)
        return filters - step_length[:, None, None] * gradient


def create_gaussian_labels(samples: Tensor, boxes: Tensor) -> Tensor:
    """Return each sample's label map: a Gaussian at the center of its box."""
    offsets = compute_cell_centers(samples) - boxes[..., :2, None]
    profiles = (-0.5 * (offsets / LABEL_SIGMA) ** 2).exp()  # (N, S, 2, W): along x and y
    return profiles[..., 1, :, None] * profiles[..., 0, None, :]
