"""Estimates a network's systematic box error on the first frame, and removes it from later boxes.

The first frame is the only one with ground truth, and a network tends to repeat the error that it
makes there. Boxes here are `(center_x, center_y, width, height)`. A bias is `(dx, dy, log_width,
log_height)`: the center's offset in box sizes, and the logarithms of the size ratios.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def estimate_box_bias(
    predicted_boxes: NDArray[Any],  # (4,), or (N, 4) for N views of the target
    true_boxes: NDArray[Any],  # the same shape
    max_error: float,
) -> NDArray[Any]:
    """Return the (4,) bias: the median error over the views, clipped to +/-`max_error`."""
    true_sizes = true_boxes[..., 2:]
    offsets = (predicted_boxes[..., :2] - true_boxes[..., :2]) / true_sizes
    log_size_ratios = np.log(predicted_boxes[..., 2:] / true_sizes)
    errors = np.concatenate([offsets, log_size_ratios], axis=-1)
    if errors.ndim == 2:
        errors = np.median(errors, axis=0)
    bias: NDArray[Any] = errors.clip(-max_error, max_error)
    return bias


def remove_box_bias(
    box: Iterable[float],
    bias: Iterable[float],
    log_oversize: float = 0.0,
) -> tuple[float, float, float, float]:
    """Return `box` without `bias`, in the scalar type of the arguments.

    `log_oversize` is a size bias that the network has for every target.
    """
    center_x, center_y, width, height = box
    dx, dy, log_width, log_height = bias
    width = width * np.exp(-log_width - log_oversize)
    height = height * np.exp(-log_height - log_oversize)
    return center_x - dx * width, center_y - dy * height, width, height


def estimate_size_correction(
    predicted_size: ArrayLike, true_size: ArrayLike, min_factor: float, max_factor: float
) -> tuple[float, ...]:
    """Return the clipped factors by which to multiply a predicted width and height.

    This is the bias of the size alone, for a tracker that corrects all its proposals in one
    multiplication.
    """
    factors = np.asarray(true_size) / np.asarray(predicted_size)
    return tuple(factors.clip(min_factor, max_factor).tolist())
