"""Geometry on arrays of boxes, each given by its corners: left, top, right and bottom."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from followspot.frame import Frame
from followspot.types import Box

type Doubles = NDArray[np.float64]
type Mask = NDArray[np.bool_]

EDGE_MARGIN_FRACTION = 0.006
"""A side is clipped if it is this close to the frame's edge, as a fraction of the longer side."""


def stack_corners(boxes: Iterable[Box]) -> Doubles:
    """Return the (N, 4) corners of `boxes`."""
    corners = np.array(list(boxes), float).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    return corners


def clip_corners(corners: Doubles, frame: Frame) -> Doubles:
    """Return `corners` limited to `frame`. A box that is outside it gets no area."""
    return np.clip(corners, 0, [frame.width, frame.height] * 2)


def compute_extents(corners: Doubles) -> Doubles:
    """Return the (..., 2) widths and heights."""
    return corners[..., 2:] - corners[..., :2]


def compute_areas(corners: Doubles) -> Doubles:
    """Return the (N,) areas, which are at least 1 so that they can be divisors."""
    return np.asarray(np.maximum(compute_extents(corners).prod(axis=-1), 1))


def compute_intersections(first: Doubles, second: Doubles) -> Doubles:
    """Return the (N, M) areas that each pair of boxes shares."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    return np.asarray(np.maximum(bottom_right - top_left, 0).prod(axis=-1))


def compute_ious(first: Doubles, second: Doubles) -> Doubles:
    """Return the (N, M) intersections over union."""
    intersections = compute_intersections(first, second)
    return intersections / (compute_areas(first)[:, None] + compute_areas(second) - intersections)


def compute_coverages(first: Doubles, second: Doubles) -> Doubles:
    """Return the (N, M) fraction of each box of `first` that each box of `second` covers."""
    return compute_intersections(first, second) / compute_areas(first)[:, None]


def find_clipped_sides(corners: Doubles, frame: Frame) -> Mask:
    """Return which of the (..., 4) sides lie on the frame's edge, where the object may continue."""
    margin = EDGE_MARGIN_FRACTION * max(frame.width, frame.height)
    distances = corners * [1, 1, -1, -1] + [0, 0, frame.width, frame.height]
    return np.asarray(distances < margin)


def is_clipped(box: Box, frame: Frame) -> bool:
    """Return whether any side of `box` lies on the frame's edge."""
    return bool(find_clipped_sides(stack_corners([box]), frame).any())


def compute_shifts(start: Doubles, end: Doubles, frame: Frame) -> Doubles:
    """Return the (..., 2) translation from `start` to `end`, which are broadcast together.

    A clipped side does not move with its object, so it counts only if the opposite one is clipped.
    """
    is_unclipped = ~(find_clipped_sides(start, frame) | find_clipped_sides(end, frame))
    weights = is_unclipped + 1e-9
    shifts = weights * (end - start)
    return np.asarray((shifts[..., :2] + shifts[..., 2:]) / (weights[..., :2] + weights[..., 2:]))
