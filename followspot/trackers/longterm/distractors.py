"""Tracks the other objects in a target's search regions, from the peaks that it did not choose.

They cost no inference, and they are exactly the objects that resemble the target. One that has
appeared beside the target is not the target, which the scorer takes into account.
"""

import numpy as np

from followspot.trackers.longterm.appearance import blend_descriptors
from followspot.trackers.longterm.constraints import MIN_DISTRACTOR_SIMILARITY
from followspot.trackers.longterm.geometry import compute_iou
from followspot.trackers.longterm.motion import MIN_ELAPSED_SECONDS
from followspot.trackers.longterm.scorer import RatedRegions
from followspot.trackers.longterm.search import MIN_PEAK_LOGIT
from followspot.trackers.longterm.table import DISTRACTORS, LIFETIME, Array, Indices

MAX_TARGET_IOU = 0.15
"""A candidate that overlaps the target more may be a part of it."""
PROXIMITY_WEIGHT = 0.3
MIN_AFFINITY = 0.8
"""An affinity is a cosine similarity, plus the weighted proximity."""
MIN_CONTINUOUS_PROXIMITY = 0.3
SIMILARITY_TOLERANCE = 0.05
UPDATE_RATE = 0.3
CLUTTER_RATE = 0.04
VELOCITY_SECONDS = 0.3
RETENTION_SECONDS = 30.0
"""How much longer a distractor is kept for each unit of its similarity to the target."""


def update_distractors(
    regions: RatedRegions, memories: Array, peaks: Indices, probabilities: Array
) -> None:
    """Continue or start a distractor with the best other candidate of each region.

    `probabilities` is, for each region, that of the candidate at `peaks`, or 0 if it was rejected.
    """
    candidates = regions.candidates
    tracks = regions.tracks
    index = np.arange(len(peaks))
    iou = compute_iou(candidates.boxes, candidates.boxes[index, peaks, None])
    is_target = (iou > MAX_TARGET_IOU) & (probabilities[:, None] > 0)
    logits = np.where(candidates.is_valid & ~is_target, candidates.logits[..., 0], -np.inf)
    other_peaks = logits.argmax(1)
    similarities = candidates.similarities[index, other_peaks]
    proximities = regions.comparison.proximities[index, other_peaks, DISTRACTORS]
    affinities = similarities[:, DISTRACTORS] + PROXIMITY_WEIGHT * proximities
    is_matched = affinities.max(1) > MIN_AFFINITY
    # Without the target beside it, an object may be the target, unless it is clearly a distractor.
    is_known = is_matched & (similarities[:, DISTRACTORS].max(1) > MIN_DISTRACTOR_SIMILARITY)
    other_logits = logits.max(1)
    tracks["clutter"] += CLUTTER_RATE * probabilities / (1 + np.exp(-other_logits))
    (index,) = ((other_logits >= MIN_PEAK_LOGIT) & (is_known | (probabilities > 0))).nonzero()
    if not len(index):
        return

    rows = candidates.rows[index]
    is_matched = is_matched[index]
    slots = affinities[index].argmax(1)
    if not is_matched.all():
        slots = np.where(is_matched, slots, _select_free_slots(tracks)[index])
    trajectories = DISTRACTORS.start + slots
    at_trajectory = (index, trajectories)
    at_candidate = (index, other_peaks[index])

    # The likelier target of the two may be the other one, after a switch.
    own_similarities = candidates.similarities[index, peaks[index], LIFETIME]
    is_other_object = similarities[index, LIFETIME] < own_similarities + SIMILARITY_TOLERANCE
    evidence = probabilities[index]
    weights = tracks["distractor_weights"][index, slots] * is_matched
    weights += UPDATE_RATE * evidence * (is_other_object - weights)
    tracks["distractor_weights"][index, slots] = weights
    rates = np.where(is_matched, UPDATE_RATE * evidence, 1)
    stored = tracks["distractor_similarities"][index, slots]
    stored += rates * (similarities[index, LIFETIME] - stored)
    tracks["distractor_similarities"][index, slots] = stored

    times = tracks["time"][index]
    boxes = candidates.boxes[at_candidate]
    seconds = np.maximum(times - tracks["times"][at_trajectory], MIN_ELAPSED_SECONDS)
    errors = boxes[:, :2] - regions.predicted_boxes[*at_trajectory, :2]
    velocities = tracks["velocities"][*at_trajectory, :2]
    velocities += errors / (seconds[:, None] + VELOCITY_SECONDS)
    is_continuous = is_matched & (proximities[index, slots] > MIN_CONTINUOUS_PROXIMITY)
    tracks["velocities"][*at_trajectory, :2] = velocities * is_continuous[:, None]
    tracks["boxes"][at_trajectory] = boxes
    tracks["times"][at_trajectory] = times
    descriptors = candidates.descriptors[at_candidate]
    blend_descriptors(memories, rows, trajectories, descriptors, rates[:, None])


def _select_free_slots(tracks: Array) -> Indices:
    """Return each target's least valuable distractor: old, uncertain and unlike the target."""
    retention = RETENTION_SECONDS * tracks["distractor_similarities"] * tracks["distractor_weights"]
    slots: Indices = (tracks["times"][:, DISTRACTORS] + retention).argmin(1)
    return slots
