"""The motion model: predicts each trajectory's box, and moves it toward a measurement."""

from typing import Any

import numpy as np

from followspot.trackers.longterm.geometry import compute_areas
from followspot.trackers.longterm.table import ANCHOR, CURRENT, Array

VELOCITY_DECAY_SECONDS = 1.5
"""The time constant with which a velocity decays while nothing is measured."""
VELOCITY_TIME_CONSTANTS = np.array([0.6, 0.2])
"""Of the moving averages for the anchor and for the current trajectory, in seconds."""
INNOVATION_TIME_CONSTANT = 1.0
INITIAL_INNOVATION = 0.15
ANCHOR_SIZE_TIME_CONSTANT = 0.4

JUMP_DISTANCE = 1.5
"""A measurement further than this from the prediction, in target sizes, is not motion."""
MIN_ELAPSED_SECONDS = 1e-3

REFERENCE_COUNT = 3


def compute_ema_alphas(seconds: Array, time_constants: Array | float) -> Array:
    """Return the weights of new values in exponential moving averages, after `seconds`."""
    return -np.expm1(seconds * (-1 / time_constants))


def extrapolate_outputs(tracks: Array) -> Array:
    """Return the (N, 4) boxes that were output for the previous frame, moved to the current one."""
    steps = tracks["velocities"][:, CURRENT] * tracks["frame_interval"][:, None]
    return tracks["output_box"] + steps


def predict_boxes(tracks: Array) -> Array:
    """Return (N, TRAJECTORY_COUNT, 4) boxes for the current frame. They may be outside it."""
    alphas = compute_ema_alphas(tracks["time"][:, None] - tracks["times"], VELOCITY_DECAY_SECONDS)
    boxes = tracks["velocities"] * (VELOCITY_DECAY_SECONDS * alphas)[..., None]
    boxes += tracks["boxes"]
    # Template matching has followed these since their last measurement.
    np.copyto(boxes[:, CURRENT], extrapolate_outputs(tracks), where=tracks["has_patch"][:, None])
    return boxes


def clamp_boxes(boxes: Array, tracks: Array) -> Array:
    """Return the (N, ..., 4) `boxes` with each center inside its frame, and no larger than that."""
    pairs = np.maximum(boxes, 1).reshape(len(boxes), -1, 2)
    return np.minimum(pairs, tracks["frame_size"][:, None]).reshape(boxes.shape)


def compute_corrections(tracks: Array, predicted_boxes: Array, measured_boxes: Array) -> Array:
    """Return (N, REFERENCE_COUNT, 4) differences from the current trajectory's prediction.

    They lead to the measurement, to the anchor's prediction, and to the first aspect ratio.
    """
    predicted = predicted_boxes[:, CURRENT]
    references = predicted[:, None].repeat(REFERENCE_COUNT, 1)
    references[:, 0] = measured_boxes
    references[:, 1] = predicted_boxes[:, ANCHOR]
    references[:, 2, 2:] = tracks["initial_shape"] * np.sqrt(compute_areas(predicted))[:, None]
    references -= predicted[:, None]
    return references


def apply_corrections[A: Any](predicted_boxes: A, corrections: A, gains: A) -> A:
    """Return (N, 4) boxes, given a gain for each correction. It takes NumPy or torch arrays."""
    boxes: A = predicted_boxes + (gains.reshape(corrections.shape) * corrections).sum(1)
    return boxes


def update_motion(
    tracks: Array,
    predicted_boxes: Array,
    measured_boxes: Array,
    gains: Array,
    is_certain: Array,
    is_jump: Array,
) -> Array:
    """Move the current trajectories, and the anchors where `is_certain`. Return the innovations."""
    boxes = tracks["boxes"][:, :2]
    predicted = predicted_boxes[:, CURRENT]
    corrections = compute_corrections(tracks, predicted_boxes, measured_boxes)
    innovations = np.hypot(corrections[:, 0, 0], corrections[:, 0, 1])
    innovations /= np.sqrt(compute_areas(predicted))
    is_continuous = (innovations < JUMP_DISTANCE) & ~is_jump
    corrected = apply_corrections(predicted, corrections, gains)
    # A prediction says nothing about the box after a jump.
    new_boxes = clamp_boxes(np.where(is_continuous[:, None], corrected, measured_boxes), tracks)

    seconds = np.maximum(tracks["time"][:, None] - tracks["times"][:, :2], MIN_ELAPSED_SECONDS)
    is_updated = np.ones(seconds.shape, bool)
    is_updated[:, ANCHOR] = is_certain
    velocities = tracks["velocities"][:, :2, :2]
    errors = (new_boxes[:, None, :2] - boxes[..., :2]) / seconds[..., None] - velocities
    alphas = compute_ema_alphas(seconds, VELOCITY_TIME_CONSTANTS) * is_updated
    velocities += alphas[..., None] * errors
    velocities *= (is_continuous[:, None] | ~is_updated)[..., None]

    alphas = compute_ema_alphas(seconds[:, CURRENT], INNOVATION_TIME_CONSTANT) * ~tracks["lost"]
    tracks["mean_innovation"] += alphas * (innovations - tracks["mean_innovation"])

    rates = is_updated[..., None].repeat(4, 2).astype(float)
    rates[:, ANCHOR, 2:] *= compute_ema_alphas(seconds[:, 1:], ANCHOR_SIZE_TIME_CONSTANT)
    boxes += rates * (new_boxes[:, None] - boxes)
    np.copyto(tracks["times"][:, :2], tracks["time"][:, None], where=is_updated)
    return innovations
