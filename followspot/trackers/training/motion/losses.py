"""The training targets and losses of the motion network."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from followspot.frame import Floats
from followspot.trackers.training.motion.canvas import SIDE
from followspot.trackers.training.motion.network import STRIDE, MotionNetwork
from followspot.trackers.training.motion.scenes import Sample

# An object with a longer side between these is not scored. A larger one is a negative, since a
# coarser level of the image pyramid detects it.
MAX_POSITIVE_SIDE = 60
MIN_NEGATIVE_SIDE = 74
MIN_POSITIVE_SIDE = 3
MIN_VISIBILITY = 0.35

_CELL_COUNT = SIDE // STRIDE
_CELL_CENTERS = (np.arange(_CELL_COUNT, dtype=np.float32) + 0.5) * STRIDE


class _Targets(NamedTuple):
    """Maps of (C, H, W) cells."""

    centers: Floats
    center_weights: Floats
    boxes: Floats
    """The offset and size of the nearest object."""
    box_weights: Floats
    """They sum to about 1 for each object."""
    foreground: Floats


def compute_losses(network: MotionNetwork, samples: Sequence[Sample]) -> dict[str, Tensor]:
    """Return the loss terms to sum."""
    images = torch.from_numpy(np.stack([sample.images for sample in samples])).permute(0, 3, 1, 2)
    centers, center_weights, boxes, box_weights, foreground = (
        torch.from_numpy(np.stack(maps)) for maps in zip(*map(_build_targets, samples), strict=True)
    )
    center_logits, offsets, sizes, foreground_logits = network(images)
    object_count = box_weights.sum().clamp(min=len(samples))
    # Quality focal loss (Li et al., 2020).
    center_losses = (center_logits.sigmoid() - centers).square() * (
        functional.binary_cross_entropy_with_logits(center_logits, centers, reduction="none")
    )
    box_losses = 1 - _compute_generalized_iou(offsets, sizes, boxes[:, :2], boxes[:, 2:])
    return {
        "center": (center_weights * center_losses).sum() / object_count,
        "box": 2.5 * (box_weights * box_losses).sum() / object_count,
        "foreground": 2
        * functional.binary_cross_entropy_with_logits(foreground_logits, foreground),
    }


def _build_targets(sample: Sample) -> _Targets:
    shape = (_CELL_COUNT, _CELL_COUNT)
    centers = np.zeros(shape, np.float32)
    is_ignored = np.zeros(shape, bool)
    boxes = np.ones((4, *shape), np.float32)
    box_weights = np.zeros(shape, np.float32)
    for box, visibility in zip(sample.boxes.tolist(), sample.visibility, strict=True):
        left, top, right, bottom = box
        width = right - left
        height = bottom - top
        if max(width, height) >= MIN_NEGATIVE_SIDE:
            continue
        dx = (left + right) / 2 - _CELL_CENTERS[None]
        dy = (top + bottom) / 2 - _CELL_CENTERS[:, None]
        gaussian = np.exp(-((dx / max(width / 6, 2)) ** 2 + (dy / max(height / 7, 2)) ** 2) / 2)
        gaussian /= gaussian.max()
        if visibility < MIN_VISIBILITY or min(width, height) < MIN_POSITIVE_SIDE:
            is_ignored |= gaussian > 0.2
            continue
        is_nearest = (gaussian > centers) & (gaussian > 0.1)
        for channel, value in zip(boxes, (dx, dy, width, height), strict=True):
            np.copyto(channel, value, where=is_nearest)
        np.copyto(box_weights, gaussian / gaussian.sum(), where=is_nearest)
        if max(width, height) > MAX_POSITIVE_SIDE:
            is_ignored |= gaussian > 0.05
        else:
            np.maximum(centers, gaussian, out=centers)
    center_weights = (~is_ignored | (centers > 0.3)).astype(np.float32)
    foreground = np.asarray(
        cv2.resize(sample.foreground, shape, interpolation=cv2.INTER_AREA), np.float32
    )
    return _Targets(
        centers[None], center_weights[None], boxes, box_weights[None], foreground[None].clip(0, 1)
    )


def _compute_generalized_iou(
    centers: Tensor, sizes: Tensor, true_centers: Tensor, true_sizes: Tensor
) -> Tensor:
    """Return the (N, 1, H, W) generalized IoU (Rezatofighi et al., 2019) of (N, 2, H, W) maps."""
    mean_sizes = (sizes + true_sizes) / 2
    margins = torch.maximum((centers - true_centers).abs(), (sizes - true_sizes).abs() / 2)
    intersection = _compute_area((mean_sizes - margins).clamp(min=0))
    enclosure = _compute_area(mean_sizes + margins)
    union = _compute_area(sizes) + _compute_area(true_sizes) - intersection
    return intersection / union - (enclosure - union) / enclosure


def _compute_area(sizes: Tensor) -> Tensor:
    return sizes[:, :1] * sizes[:, 1:]
