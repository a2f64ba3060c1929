"""Assigns detections to tracks by position, size, class and color.

Each cost is roughly a negative log-likelihood. A pair whose total exceeds `MAX_COST` cannot match.
"""

from collections.abc import Sequence
from importlib import import_module

import numpy as np

from followspot.frame import Floats, Frame
from followspot.operators.base import Detection
from followspot.operators.detection.appearance import compute_color_distances
from followspot.operators.detection.association_state import AssociationState, Measurement
from followspot.operators.detection.box_arrays import (
    Doubles,
    Mask,
    clip_corners,
    compute_areas,
    compute_extents,
    compute_ious,
    compute_shifts,
    find_clipped_sides,
    stack_corners,
)

MAX_COST = 7.0
PERSON_LABEL = "person"

# The standard deviation of a predicted position, in sizes of the target.
BASE_SIGMA = 0.2
TRACKER_SIGMA_PER_SECOND = 0.1
"""The tracker's drift since the last match."""
EXTRAPOLATION_SIGMA_PER_SECOND = 0.3
UNKNOWN_VELOCITY_SIGMA_PER_SECOND = 2.5
VELOCITY_SIGMA_FRACTION = 0.25
"""Of the extrapolated distance."""
MAX_SIGMA = 2.0

TRACKER_ERROR_COST = 1.0
"""For supposing that the tracker drifted, and that the object kept its velocity instead."""
DEVIATION_WEIGHT = 0.4
MAX_DEVIATION_COST = 2.0
CANDIDATE_COST = 1.0
REIDENTIFICATION_SECONDS = 1.0
REIDENTIFICATION_COST = 1.5
"""For a track that has been lost for longer, since the object may as well be a new one."""
CERTAIN_IOU_THRESHOLD = 0.6
"""A detection that overlaps the tracker's box this much may match, whatever its other costs."""

LOG_EXTENT_SIGMAS = np.array([0.35, 0.2])
"""Of the width and the height. A walking person's width varies more."""
MOTION_EXTENT_SIGMA_FACTOR = 1.5
MAX_SIZE_COST = 8.0

NEUTRAL_COLOR_DISTANCE = 0.57
"""At this distance, two boxes are as likely to show one object as two."""
COLOR_COST_PER_DISTANCE = 10.0
MAX_COLOR_COST = 4.0


def preload_assignment_solver() -> None:
    """Import SciPy's solver now, so that a camera drops no frames at the first match."""
    import_module("scipy.optimize")


def compute_costs(
    tracks: Sequence[AssociationState],
    detections: Sequence[Detection],
    colors: Floats,
    frame: Frame,
    *,
    is_motion: bool,
) -> Doubles:
    """Return the (tracks, detections) costs. `colors` has each detection's descriptor."""
    if not tracks or not detections:
        return np.zeros((len(tracks), len(detections)))
    detected = stack_corners(detection.box for detection in detections)
    extent_sigmas = LOG_EXTENT_SIGMAS * (MOTION_EXTENT_SIGMA_FACTOR if is_motion else 1)
    tracked_seconds = np.array([track.last_seen.time - track.last_match.time for track in tracks])
    seen_costs = _compute_box_costs(
        [track.last_seen for track in tracks],
        TRACKER_SIGMA_PER_SECOND * tracked_seconds,
        detected,
        extent_sigmas,
        frame,
    )
    match_costs = _compute_box_costs(
        [track.last_match for track in tracks], 0, detected, extent_sigmas, frame
    )
    # A tracker that deviates from the extrapolated path may have switched to another object.
    with np.errstate(invalid="ignore"):
        deviation_costs = np.nan_to_num(DEVIATION_WEIGHT * (match_costs - seen_costs))
    seen_costs += np.clip(deviation_costs, 0, MAX_DEVIATION_COST)
    costs = np.minimum(seen_costs, match_costs + TRACKER_ERROR_COST)
    costs += _compute_color_costs(tracks, colors)
    costs += [[_get_prior_cost(track, frame)] for track in tracks]

    ious = compute_ious(stack_corners(track.last_seen.box for track in tracks), detected)
    is_certain = (ious > CERTAIN_IOU_THRESHOLD) & [[track.is_visible] for track in tracks]
    costs[is_certain] = np.minimum(costs, MAX_COST - ious)[is_certain]
    track_labels = [track.label for track in tracks]
    costs[find_class_conflicts(track_labels, [item.label for item in detections])] = np.inf
    return np.asarray(costs)


def assign_pairs(costs: Doubles, row_mask: Mask, column_mask: Mask) -> dict[int, int]:
    """Return the best one-to-one assignment within the masks, as a column for each matched row."""
    affinities = np.maximum(MAX_COST - costs, 0) * row_mask[:, None] * column_mask
    if not affinities.any():
        return {}
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(affinities, maximize=True)
    is_matched = affinities[rows, columns] > 0
    return dict(zip(rows[is_matched].tolist(), columns[is_matched].tolist(), strict=True))


def find_class_conflicts(first: Sequence[str | None], second: Sequence[str | None]) -> Mask:
    """Return the (N, M) pairs of labels of which one is `person` and the other is another class.

    A detector confuses one vehicle class with another, but a person in front of a bus is a second
    object.
    """
    first_signs, second_signs = (
        np.array([1 if label == PERSON_LABEL else -bool(label) for label in labels], int)
        for labels in (first, second)
    )
    return np.asarray(first_signs[:, None] * second_signs < 0)


def _get_prior_cost(track: AssociationState, frame: Frame) -> float:
    if track.has_left:
        return np.inf
    # A resting object is found again by its pixels, and whatever hides it looks like a match.
    is_hidden_at_rest = not track.is_visible and track.rest and track.rest.is_established
    if is_hidden_at_rest or frame.time - track.last_seen.time > REIDENTIFICATION_SECONDS:
        return REIDENTIFICATION_COST
    return 0 if track.is_confirmed else CANDIDATE_COST


def _compute_box_costs(
    measurements: Sequence[Measurement],
    drift_sigmas: Doubles | float,  # (N,), in sizes
    detected: Doubles,  # (M, 4)
    extent_sigmas: Doubles,  # (2,)
    frame: Frame,
) -> Doubles:
    """Return the (N, M) costs of position and size, after extrapolating `measurements`."""
    measured = stack_corners(item.box for item in measurements)
    extrapolated = stack_corners(item.extrapolate_box(frame.time) for item in measurements)
    predicted = clip_corners(extrapolated, frame)
    is_side_clipped = find_clipped_sides(measured, frame)
    # The area of a clipped box understates its object's size.
    sizes = np.where(
        is_side_clipped.any(axis=1),
        compute_extents(measured).max(axis=1),
        np.sqrt(compute_areas(measured)),
    ).clip(min=1)
    sigma_rates = [
        EXTRAPOLATION_SIGMA_PER_SECOND if item.velocity else UNKNOWN_VELOCITY_SIGMA_PER_SECOND
        for item in measurements
    ]
    elapsed_seconds = frame.time - np.array([item.time for item in measurements])
    distances = np.linalg.norm((extrapolated - measured)[:, :2], axis=1) / sizes
    sigmas = BASE_SIGMA + drift_sigmas + elapsed_seconds * sigma_rates
    sigmas = np.minimum(sigmas + VELOCITY_SIGMA_FRACTION * distances, MAX_SIGMA)[:, None]
    offsets = np.linalg.norm(compute_shifts(predicted[:, None], detected, frame), axis=-1)
    position_costs = (offsets / sizes[:, None] / sigmas) ** 2 / 2 + 2 * np.log(sigmas / BASE_SIGMA)

    is_pair_clipped = is_side_clipped[:, None] | find_clipped_sides(detected, frame)
    is_extent_known = ~(is_pair_clipped[..., :2] | is_pair_clipped[..., 2:])
    log_ratios = np.log(compute_extents(detected) / compute_extents(measured).clip(min=1)[:, None])
    size_costs = (is_extent_known * (log_ratios / extent_sigmas) ** 2 / 2).sum(axis=-1)
    costs = position_costs + np.minimum(size_costs, MAX_SIZE_COST)
    costs[compute_extents(predicted).min(axis=1) <= 0] = np.inf
    return np.asarray(costs)


def _compute_color_costs(tracks: Sequence[AssociationState], colors: Floats) -> Doubles:
    """Return the (N, M) costs of color, which are negative for similar pairs."""
    costs = np.zeros((len(tracks), len(colors)))
    descriptors = {row: item.colors for row, item in enumerate(tracks) if item.colors is not None}
    if descriptors:
        distances = compute_color_distances(np.stack(list(descriptors.values())), colors)
        costs[list(descriptors)] = COLOR_COST_PER_DISTANCE * (distances - NEUTRAL_COLOR_DISTANCE)
    return np.clip(costs, -MAX_COLOR_COST / 2, MAX_COLOR_COST)
