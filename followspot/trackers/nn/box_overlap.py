"""Differentiable overlap of (..., 4) boxes: center x, center y, width and height."""

from torch import Tensor


def compute_iou_and_giou(boxes: Tensor, other_boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and the generalized IoU (Rezatofighi et al. 2019), with broadcasting.

    Unlike the IoU, the generalized IoU has a gradient for boxes that do not overlap.
    """
    top_left, bottom_right = _compute_corners(boxes)
    other_top_left, other_bottom_right = _compute_corners(other_boxes)
    overlap_size = bottom_right.minimum(other_bottom_right) - top_left.maximum(other_top_left)
    intersection = _compute_area(overlap_size.clamp_min(0))
    union = _compute_area(boxes[..., 2:]) + _compute_area(other_boxes[..., 2:]) - intersection
    hull_size = bottom_right.maximum(other_bottom_right) - top_left.minimum(other_top_left)
    hull = _compute_area(hull_size)
    return intersection / union, intersection / union - (hull - union) / hull


def _compute_corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2


def _compute_area(sizes: Tensor) -> Tensor:
    # The gradient of `prod` checks for zeros on the host, which a CUDA graph cannot capture.
    return sizes[..., 0] * sizes[..., 1]
