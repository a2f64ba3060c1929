"""Functions on arrays of boxes, whose last axis is the center and then the size."""

import numpy as np

from followspot.trackers.longterm.table import Array, Indices

SCENE_SPACING = 1e6
"""More pixels than any frame is wide."""


def compute_areas(sizes: Array) -> Array:
    """Return each width times its height, which are the last two elements of a size or a box."""
    return sizes[..., -2] * sizes[..., -1]


def compute_iou(boxes: Array, other_boxes: Array) -> Array:
    """Return the intersection over union, with broadcasting."""
    sizes = boxes[..., 2:]
    other_sizes = other_boxes[..., 2:]
    overlaps = 0.5 * (sizes + other_sizes) - np.abs(boxes[..., :2] - other_boxes[..., :2])
    max_overlaps = np.minimum(sizes, other_sizes)
    overlaps = np.maximum(overlaps, 0)
    overlaps = np.minimum(overlaps, max_overlaps)
    intersections = compute_areas(overlaps)
    return intersections / (compute_areas(sizes) + compute_areas(other_sizes) - intersections)


def compute_edge_distances(boxes: Array, frame_sizes: Array) -> Array:
    """Return each box's distance from the nearest frame edge, in its own widths or heights."""
    centers = boxes[..., :2]
    distances = np.minimum(centers, frame_sizes - centers) / boxes[..., 2:]
    return np.minimum(distances[..., 0], distances[..., 1]) - 0.5


def find_overlapping_pairs(
    boxes: Array, scene_indices: Indices, scale: float = 1
) -> tuple[Indices, Indices]:
    """Return the indices of each pair of one scene's (N, 4) `boxes` that overlap, in both orders.

    The boxes are first enlarged by `scale`. A sweep along x avoids comparing all pairs.
    """
    boxes = np.asarray(boxes)  # The number of pairs must be known on the host.
    centers = boxes[:, :2]
    half_sizes = scale / 2 * boxes[:, 2:]
    x = centers[:, 0] + SCENE_SPACING * scene_indices
    # One extra pixel makes the result independent of how the sum above was rounded.
    half_widths = half_sizes[:, 0] + 1
    starts = x - half_widths
    order = starts.argsort()
    ends = starts[order].searchsorted((x + half_widths)[order])
    positions = np.arange(len(order))
    counts = ends - positions - 1
    first = order[positions.repeat(counts)]
    if not len(first):
        return first, first
    second = order[np.arange(len(first)) + (ends - counts.cumsum()).repeat(counts)]
    is_near = np.abs(centers[first] - centers[second]) < half_sizes[first] + half_sizes[second]
    is_overlapping = is_near[:, 0] & is_near[:, 1]
    first = first[is_overlapping]
    second = second[is_overlapping]
    return np.concatenate([first, second]), np.concatenate([second, first])
