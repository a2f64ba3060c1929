"""Keeps a target whose pixels have not changed, such as a parked car, without any search."""

from itertools import groupby

import numpy as np

from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.geometry import compute_areas
from followspot.trackers.longterm.table import ANCHOR, CURRENT, STATIC_GRID_SIZE, Array, Indices

MAX_SPEED = 0.1
"""In target sizes per second. The pixels of a faster target are not worth comparing."""
MAX_SAMPLE_AGE_SECONDS = 5.0
"""After this, the network verifies the target and its memory follows the illumination."""
CONTRAST_FRACTION = 0.1
DIFFERENCE_THRESHOLD_RANGE = (3, 12)
"""A sample has changed if it differs by this fraction of the box's range of gray levels."""
MAX_CHANGED_SAMPLES = 3

_GRID_OFFSETS = 1.1 * np.linspace(-0.5, 0.5, STATIC_GRID_SIZE)
"""In box sizes. The grid extends past the box, so that it includes the object's outline."""


def store_static_samples(batch: TargetBatch, rows: Indices, is_eligible: Array) -> None:
    """Sample the pixels of each of `rows` that is eligible and at rest, and clear the others'."""
    tracks, memories = batch.table
    velocities = tracks["velocities"][rows, ANCHOR]
    max_squared_speeds = MAX_SPEED**2 * compute_areas(tracks["boxes"][rows, CURRENT])
    is_static = is_eligible & (np.vecdot(velocities, velocities) < max_squared_speeds)
    tracks["is_static"][rows] = is_static
    rows = rows[is_static]
    if len(rows):
        tracks["static_time"][rows] = tracks["time"][rows]
        memories["static_samples"][rows] = _sample_grids(batch, rows)


def keep_static_targets(batch: TargetBatch) -> Array:
    """Confirm the targets whose samples have not changed, and return the mask of their rows."""
    tracks, memories = batch.table
    is_static = tracks["is_static"]
    (rows,) = is_static.nonzero()
    if len(rows):
        times = tracks["time"][rows]
        stored = np.asarray(memories["static_samples"][rows], np.int16)
        thresholds = (CONTRAST_FRACTION * np.ptp(stored, 1)).clip(*DIFFERENCE_THRESHOLD_RANGE)
        is_changed = np.abs(_sample_grids(batch, rows) - stored) > thresholds[:, None]
        is_kept = is_changed.sum(1) <= MAX_CHANGED_SAMPLES
        is_kept &= times - tracks["static_time"][rows] < MAX_SAMPLE_AGE_SECONDS
        is_static[rows] = is_kept
        tracks["times"][rows[is_kept], : CURRENT + 1] = times[is_kept, None]
        tracks["velocities"][rows[is_kept], : CURRENT + 1] = 0
    return is_static.copy()


def _sample_grids(batch: TargetBatch, rows: Indices) -> Array:
    """Return (N, STATIC_GRID_SIZE**2) luma or green values in the boxes of the ascending `rows`."""
    tracks = batch.table.tracks
    boxes = tracks["boxes"][rows, CURRENT, :, None]
    positions = boxes[:, :2] + boxes[:, 2:] * _GRID_OFFSETS
    positions = np.maximum(positions, 0)
    positions = np.minimum(positions, tracks["frame_size"][rows, :, None] - 1)
    x, y = positions.astype(np.intp).transpose(1, 0, 2)
    samples = np.empty((len(rows), STATIC_GRID_SIZE, STATIC_GRID_SIZE), np.uint8)
    start = 0
    for _, scene_rows in groupby(batch.scene_indices[rows].tolist()):
        span = slice(start, start + len(list(scene_rows)))
        plane = batch.frames[rows[start]].planes[0]
        gray = plane if plane.ndim == 2 else plane[..., 1]
        samples[span] = gray[y[span, :, None], x[span, None]]
        start = span.stop
    return samples.reshape(len(rows), -1)
