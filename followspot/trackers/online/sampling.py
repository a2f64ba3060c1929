"""Samples boxes around a target and pools their features, for training and for tracking.

The caller supplies standard normal noise, four values for each box, and so controls the seed.
"""

import torch
from torch import Tensor

from followspot.trackers.nn.box_overlap import compute_iou_and_giou
from followspot.trackers.nn.features import normalize_l2, pool_box_features
from followspot.trackers.nn.geometry import GRID_SIZE
from followspot.trackers.online.geometry import MAP_CHANNELS, NEAR_EXAMPLE_COUNT, POOLING_CONTEXT

POOLED_FEATURES = GRID_SIZE**2 * MAP_CHANNELS
"""Size of one box's feature vector."""
POSITIVE_IOU_THRESHOLD = 0.7
NEGATIVE_IOU_THRESHOLD = 0.5


def sample_gaussian_boxes(
    box: Tensor,  # (..., 4)
    noise: Tensor,  # (..., K, 4): x, y, scale, aspect ratio
    shift_sigma: Tensor | float,  # fraction of the box's size
    scale_sigma: Tensor | float,  # log units
    aspect_sigma: float,  # log units
) -> Tensor:
    """Return (..., K, 4) boxes with Gaussian position, scale and aspect ratio around `box`."""
    center = box[..., None, :2]
    size = box[..., None, 2:]
    shift_unit = (size + size.mean(-1, keepdim=True)) / 2
    log_aspects = aspect_sigma * torch.cat([noise[..., 3:], -noise[..., 3:]], -1)
    sizes = size * (scale_sigma * noise[..., 2:3] + log_aspects).exp()
    return torch.cat([center + shift_sigma * shift_unit * noise[..., :2], sizes], -1)


def sample_example_boxes(target_box: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return training boxes and their IoUs with `target_box`.

    The shift increases with the index. The first `NEAR_EXAMPLE_COUNT` boxes are mostly positives.
    """
    example_count = int(noise.shape[-2])
    indices = torch.arange(example_count, device=target_box.device)[:, None]
    is_near = indices < NEAR_EXAMPLE_COUNT
    near_sigmas = 0.13 * ((indices + 2) / NEAR_EXAMPLE_COUNT)
    far_fractions = (indices - NEAR_EXAMPLE_COUNT) / (example_count - NEAR_EXAMPLE_COUNT)
    shift_sigmas = torch.where(is_near, near_sigmas, 0.15 + far_fractions)
    scale_sigmas = torch.where(is_near, near_sigmas, 0.45 - 0.3 * far_fractions)
    boxes = sample_gaussian_boxes(target_box, noise, shift_sigmas, scale_sigmas, aspect_sigma=0.04)
    iou, _ = compute_iou_and_giou(boxes, target_box[..., None, :])
    return boxes, iou


def add_context(boxes: Tensor) -> Tensor:
    """Return `boxes` enlarged by `POOLING_CONTEXT` about their centers."""
    return torch.cat([boxes[..., :2], POOLING_CONTEXT * boxes[..., 2:]], -1)


def pool_roi_features(feature_maps: Tensor, boxes: Tensor) -> Tensor:
    """Return (N, K, POOLED_FEATURES) vectors for (N, K, 4) `boxes` in (N, C, H, W) maps."""
    return 0.7 * normalize_l2(pool_box_features(feature_maps, add_context(boxes))).flatten(2)


def apply_box_deltas(boxes: Tensor, deltas: Tensor) -> Tensor:
    """Return `boxes` moved by `deltas`: two shifts as fractions of the sides, two log scales."""
    centers = boxes[..., :2]
    sizes = boxes[..., 2:]
    return torch.cat([centers + deltas[..., :2] * sizes, sizes * deltas[..., 2:].exp()], -1)


def compute_box_deltas(boxes: Tensor, target_boxes: Tensor) -> Tensor:
    """Return the deltas with which `apply_box_deltas` maps `boxes` to `target_boxes`."""
    shifts = (target_boxes[..., :2] - boxes[..., :2]) / boxes[..., 2:]
    return torch.cat([shifts, (target_boxes[..., 2:] / boxes[..., 2:]).log()], -1)
