"""Normalized cross-correlation, which tracks a steady target cheaply between network searches."""

import cv2
import numpy as np

from followspot.frame import Frame, Pixels
from followspot.trackers.crop import sample_plane
from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.geometry import find_overlapping_pairs
from followspot.trackers.longterm.motion import extrapolate_outputs
from followspot.trackers.longterm.table import Array, Indices

PATCH_SIZE = 24
"""A target's box is resampled to a square with this side."""
SEARCH_RADIUS = 6
"""In patch pixels."""
MIN_CORRELATION = 0.8
MAX_PATCH_AGE_SECONDS = 0.11
"""With the previous frame's patch, and since the last network search."""
MIN_CLEAR_CORRELATION = 0.7
MAX_CLEAR_PATCH_AGE_SECONDS = 0.21
"""For a target that is certain, and has no distractor near it."""
MAX_CLEAR_CLUTTER = 0.03
ISOLATION_SCALE = 1.2
"""Targets whose boxes overlap when scaled by this need the network to verify their identities."""


def update_patches(batch: TargetBatch, rows: Indices, is_eligible: Array) -> None:
    """Store a patch for each of `rows` that is eligible and isolated, and clear the others'."""
    tracks = batch.table.tracks
    is_clear = (tracks["is_certain"] & (tracks["clutter"] < MAX_CLEAR_CLUTTER))[rows]
    max_ages = np.where(is_clear, MAX_CLEAR_PATCH_AGE_SECONDS, MAX_PATCH_AGE_SECONDS)
    tracks["min_correlation"][rows] = np.where(is_clear, MIN_CLEAR_CORRELATION, MIN_CORRELATION)
    tracks["patch_end_time"][rows] = tracks["time"][rows] + max_ages
    is_eligible = is_eligible & (tracks["frame_interval"][rows] <= max_ages)
    if batch.has_neighbors and np.count_nonzero(is_eligible):
        crowded_rows, _ = find_overlapping_pairs(
            tracks["output_box"], batch.scene_indices, ISOLATION_SCALE
        )
        is_isolated = np.ones(len(tracks), bool)
        is_isolated[crowded_rows] = False
        is_eligible &= is_isolated[rows]
    tracks["has_patch"][rows] = is_eligible
    rows = rows[is_eligible]
    for row, box in zip(rows.tolist(), tracks["output_box"][rows].tolist(), strict=True):
        batch.targets[row].patch = _sample_patch(batch.frames[row], box, PATCH_SIZE)


def match_templates(batch: TargetBatch, is_located: Array) -> None:
    """Locate the targets whose patches are recent and match, and add them to `is_located`."""
    tracks = batch.table.tracks
    is_recent = tracks["time"] <= tracks["patch_end_time"]
    (rows,) = (tracks["has_patch"] & is_recent & ~is_located).nonzero()
    if not len(rows):
        return
    output_boxes = tracks["output_box"]
    boxes = extrapolate_outputs(tracks)
    min_correlations = tracks["min_correlation"].tolist()
    for row, box in zip(rows.tolist(), boxes[rows].tolist(), strict=True):
        target = batch.targets[row]
        assert target.patch is not None
        if match := _match_patch(target.patch, batch.frames[row], box, min_correlations[row]):
            output_boxes[row, :2], target.patch = match
            is_located[row] = True


def _match_patch(
    patch: Pixels, frame: Frame, box: list[float], min_correlation: float
) -> tuple[tuple[float, float], Pixels] | None:
    """Return the center near that of `box` at which `patch` matches, and the patch there."""
    search_area = _sample_patch(frame, box, PATCH_SIZE + 2 * SEARCH_RADIUS)
    correlations = cv2.matchTemplate(search_area, patch, cv2.TM_CCOEFF_NORMED)
    _, best_correlation, _, (column, row) = cv2.minMaxLoc(correlations)
    # A uniform patch matches equally everywhere, so its first maximum is on the border.
    is_interior = 0 < column < 2 * SEARCH_RADIUS and 0 < row < 2 * SEARCH_RADIUS
    if best_correlation < min_correlation or not is_interior:
        return None
    horizontal_neighbors = correlations[row, column - 1 : column + 2].tolist()
    vertical_neighbors = correlations[row - 1 : row + 2, column].tolist()
    dx = column - SEARCH_RADIUS + _interpolate_peak(*horizontal_neighbors)
    dy = row - SEARCH_RADIUS + _interpolate_peak(*vertical_neighbors)
    middle = (PATCH_SIZE - 1) / 2 + SEARCH_RADIUS
    new_patch = cv2.getRectSubPix(search_area, patch.shape, (middle + dx, middle + dy))
    x, y, w, h = box
    return (x + dx * w / PATCH_SIZE, y + dy * h / PATCH_SIZE), np.asarray(new_patch, np.uint8)


def _sample_patch(frame: Frame, box: list[float], side: int) -> Pixels:
    """Return `side` x `side` gray pixels around the center of `box`, at the scale of its patch."""
    x, y, w, h = box
    pixels = sample_plane(frame.planes[0], x, y, w / PATCH_SIZE, h / PATCH_SIZE, side)
    return pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY))


def _interpolate_peak(before: float, peak: float, after: float) -> float:
    """Return the subpixel offset of the vertex of the parabola through three adjacent values."""
    return (after - before) / (2 * (2 * peak - before - after) + 1e-9)
