"""The scorer's inputs. A stored scorer fixes their order and meaning."""

from typing import NamedTuple

import numpy as np

from followspot.frame import Floats
from followspot.trackers.longterm.geometry import compute_edge_distances
from followspot.trackers.longterm.motion import clamp_boxes
from followspot.trackers.longterm.search import Candidates
from followspot.trackers.longterm.table import (
    ANCHOR,
    CUE_NAMES,
    CURRENT,
    DISTRACTORS,
    FIRST,
    LIFETIME,
    Array,
)

MAX_PEAK_LOGIT = 3.0
"""A higher peak indicates an unchanged image, not a more certain identity."""
MIN_GAP_SECONDS = 8.0
"""A gap in the video counts as an absence of at least this length."""
MAX_ABSENCE_SECONDS = 60.0
DEVIATION = np.array([0.25, 0.15, 0.15, 0.12])
DEVIATION_PER_SECOND = np.array([1.0, 0.5, 0.15, 0.15])
"""The expected error of a predicted box, and its growth, in units of that box's size."""
MIN_DISTRACTOR_LEAD = -0.3

CASE_NAMES = ("is_continuation", "is_return", "is_switch")
"""A search is near a tracked target, for a lost one, or away from a tracked one."""
CASE_COUNT = len(CASE_NAMES)

_CUE_COUNT = len(CUE_NAMES)
_BOX_NAMES = ("x", "y", "w", "h")
_BOX_TO_SCALE = [2, 3, 2, 3]
_SIMILARITY_ROWS = [ANCHOR, CURRENT, LIFETIME, FIRST]

FEATURE_SIGNS = {
    **dict.fromkeys(CUE_NAMES, 1),
    **{f"{name}_over_{row}": 1 for row in ("typical", "last") for name in CUE_NAMES},
    **{f"{row}_{name}_error": -1 for row in ("anchor", "least") for name in _BOX_NAMES},
    "edge_distance": 1,
    "distractor_lead": -1,
    "distractor_proximity": -1,
    "distractor_continuity": -1,
    "static_camera_jump": -1,
    "absence": -1,
    "anchor_edge_distance": 1,
    "current_edge_distance": 1,
    "disruption": -1,
    "clutter": -1,
    "doubt": -1,
    "distractor_similarity": -1,
    "mean_innovation": 1,
    "history": 0,
    "is_remote": -1,
    **dict.fromkeys(CASE_NAMES, 0),
}
"""In order: 1 if a higher value can only speak for a candidate, -1 if only against it, else 0."""
FEATURE_INDICES = {name: index for index, name in enumerate(FEATURE_SIGNS)}

_CUE_CHANGES = slice(_CUE_COUNT, 3 * _CUE_COUNT)
_BOX_ERRORS = slice(_CUE_CHANGES.stop, _CUE_CHANGES.stop + 8)
_DISTRACTOR_FEATURES = slice(
    FEATURE_INDICES["distractor_lead"], FEATURE_INDICES["static_camera_jump"]
)
_TARGET_FEATURES = slice(FEATURE_INDICES["absence"], None)


class Comparison(NamedTuple):
    """How the K candidates of each of R regions relate to its target."""

    features: Floats
    """(R, K, len(FEATURE_SIGNS)). The first ones are the cues."""
    proximities: Array
    """(R, K, TRAJECTORY_COUNT): 1 at a trajectory's predicted box, falling to 0 far from it."""


def scale_similarities(similarities: Floats) -> Floats:
    """Return cosines as negative logarithms of distances, which spreads those near 1."""
    scaled: Floats = -np.log(1.06 - similarities)
    return scaled


def compare_candidates(tracks: Array, predicted_boxes: Array, candidates: Candidates) -> Comparison:
    """Compare `candidates` with `tracks` and `predicted_boxes`, which have a row per region."""
    similarities = candidates.similarities
    region_count, peak_count = similarities.shape[:2]
    shape = (region_count, peak_count, len(FEATURE_SIGNS))
    features = np.empty(shape, np.float32, like=similarities)

    cues = features[..., :_CUE_COUNT]
    cues[..., 0] = np.minimum(candidates.logits[..., 0], MAX_PEAK_LOGIT)
    cues[..., 1] = 0.5 + 0.5 * np.tanh(0.5 * candidates.logits[..., 1])
    cues[..., 2:6] = similarities.take(_SIMILARITY_ROWS, 2)
    cues[..., 6] = similarities[..., LIFETIME:].max(2)
    cues[..., 2:] = scale_similarities(cues[..., 2:])
    has_history = tracks["measured_seconds"] > 0
    changes = (cues[:, :, None] - tracks["cues"][:, None]) * has_history[:, None, None, None]
    features[..., _CUE_CHANGES] = changes.reshape(region_count, peak_count, -1)

    has_gap = np.isfinite(tracks["gap_time"])
    ages = tracks["time"][:, None] - tracks["times"]
    np.maximum(ages, MIN_GAP_SECONDS, out=ages, where=has_gap[:, None])
    deviations = DEVIATION + DEVIATION_PER_SECOND * ages[..., None]
    # Some targets, and some cameras, move much less predictably than others.
    deviations[..., :2] *= 0.6 + 4 * tracks["mean_innovation"][:, None, None]
    deviations *= predicted_boxes.take(_BOX_TO_SCALE, 2)
    # An object that has left the frame returns at its edge.
    expected_boxes = clamp_boxes(predicted_boxes, tracks)
    errors = np.abs(candidates.boxes[:, :, None] - expected_boxes[:, None]) / deviations[:, None]
    own_errors = np.minimum(errors[:, :, :2], errors[:, :, ANCHOR, None])
    features[..., _BOX_ERRORS] = np.log1p(own_errors.reshape(region_count, peak_count, -1))
    squared_distances = errors[..., 0] ** 2 + errors[..., 1] ** 2
    # The older a prediction, the less a candidate at that position says.
    proximities = 1 / ((1 + 0.25 * squared_distances) * (1 + ages[:, None]))

    all_boxes = np.concatenate([candidates.boxes, predicted_boxes[:, :2]], 1)
    edge_distances = np.tanh(compute_edge_distances(all_boxes, tracks["frame_size"][:, None]))
    features[..., FEATURE_INDICES["edge_distance"]] = edge_distances[:, :peak_count]
    _fill_distractor_features(
        features[..., _DISTRACTOR_FEATURES], tracks, similarities, proximities
    )
    # In front of a static camera, an object moves continuously.
    is_camera_static = (tracks["camera_change_time"] < tracks["times"][:, ANCHOR]) & ~has_gap
    features[..., FEATURE_INDICES["static_camera_jump"]] = is_camera_static[:, None] * np.log1p(
        0.1 * squared_distances[..., ANCHOR]
    )

    target_features = features[:, 0, _TARGET_FEATURES]
    weights = tracks["distractor_weights"]
    target_features[:, 0] = np.log(0.5 + np.minimum(ages[:, CURRENT], MAX_ABSENCE_SECONDS))
    target_features[:, 1:3] = edge_distances[:, peak_count:]
    target_features[:, 3] = tracks["disruption"]
    target_features[:, 4] = np.sqrt(tracks["clutter"])
    target_features[:, 5] = tracks["doubt"]
    target_features[:, 6] = (weights * tracks["distractor_similarities"]).max(1)
    target_features[:, 7] = tracks["mean_innovation"]
    target_features[:, 8] = np.minimum(tracks["measured_seconds"], 1)
    target_features[:, 9] = candidates.is_remote
    target_features[:, 10] = ~(tracks["lost"] | candidates.is_remote)
    target_features[:, 11] = tracks["lost"]
    target_features[:, 12] = candidates.is_remote > tracks["lost"]
    features[:, 1:, _TARGET_FEATURES] = target_features[:, None]
    return Comparison(features, proximities)


def _fill_distractor_features(
    features: Floats, tracks: Array, similarities: Array, proximities: Array
) -> None:
    """Write how well a distractor explains each candidate: by appearance, position and both."""
    weights = tracks["distractor_weights"][:, None]
    if not np.count_nonzero(weights):
        features[:] = 0
        return
    leads = similarities[..., DISTRACTORS] - similarities[..., LIFETIME, None] - MIN_DISTRACTOR_LEAD
    leads = np.maximum(leads, 0)
    weighted_proximities = weights * proximities[..., DISTRACTORS]
    features[..., 0] = (weights * leads).max(2)
    features[..., 1] = weighted_proximities.max(2)
    features[..., 2] = (weighted_proximities * leads).max(2)
