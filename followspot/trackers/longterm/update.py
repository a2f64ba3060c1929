"""Updates the searched targets from their chosen candidates, and decides what each one reports."""

import numpy as np

from followspot.trackers.longterm import scorer
from followspot.trackers.longterm.appearance import revert_to_long_term, update_appearance
from followspot.trackers.longterm.assignment import Choices
from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.distractors import CLUTTER_RATE, update_distractors
from followspot.trackers.longterm.geometry import (
    compute_areas,
    compute_edge_distances,
    compute_iou,
    find_overlapping_pairs,
)
from followspot.trackers.longterm.motion import update_motion
from followspot.trackers.longterm.scorer import RatedRegions
from followspot.trackers.longterm.table import (
    CUE_NAMES,
    CURRENT,
    Array,
    Indices,
    write_rows,
)

REPORT_PROBABILITY = 0.52
"""A less probable candidate is followed, but not reported."""
AUTOMATIC_REPORT_PROBABILITY = 0.3
"""A detector verifies the boxes of an automatic target."""
DOUBT_WEIGHT = 0.3
HINT_PROBABILITY = 0.06

STEADY_PROBABILITY = 0.6
STEADY_MAX_DISTANCE = 0.4
"""From the predicted center, in target sizes."""
STEADY_MAX_ASPECT_RATIO = 4

# A target that another one occludes is reported at its predicted position for a while.
OCCLUSION_IOU_THRESHOLD = 0.15
OCCLUSION_TIMEOUT_SECONDS = 1.0
OCCLUDED_SCORE = 0.4


def update_targets(batch: TargetBatch, regions: RatedRegions, choices: Choices) -> None:
    """Apply `choices`, and write the regions' rows back to the table."""
    tracks = regions.tracks
    candidates = regions.candidates
    is_accepted = choices.is_accepted
    (accepted,) = is_accepted.nonzero()
    tracks["has_hint"] = False
    probabilities = choices.probabilities * is_accepted
    tracks["clutter"] *= 1 - CLUTTER_RATE * probabilities
    if len(accepted) < np.count_nonzero(candidates.is_valid):
        update_distractors(regions, batch.table.memories, choices.peaks, probabilities)
    # A target that leaves its object for another must first forget what it learned from that one.
    is_released = (candidates.is_remote | ~is_accepted) & ~tracks["lost"]
    if np.count_nonzero(is_released):
        _mark_lost(batch, regions, is_released.nonzero()[0])
    if len(accepted):
        _accept_candidates(batch, regions, choices, accepted)
    if len(accepted) < len(tracks):
        _record_hints(regions, choices, (~is_accepted).nonzero()[0])
    write_rows(batch.table.tracks, candidates.rows, tracks)


def report_occluded_targets(batch: TargetBatch, predicted_boxes: Array) -> None:
    """Report each recently lost target at its predicted box, if a reported one covers that."""
    tracks = batch.table.tracks
    is_missing = (
        ~tracks["is_reported"]
        & (tracks["time"] - tracks["times"][:, CURRENT] < OCCLUSION_TIMEOUT_SECONDS)
        & np.isnan(tracks["gap_time"])
    )
    if not is_missing.any():
        return
    boxes = np.where(tracks["lost"][:, None], predicted_boxes[:, CURRENT], tracks["output_box"])
    is_missing &= compute_edge_distances(boxes, tracks["frame_size"]) > 0
    rows, others = find_overlapping_pairs(boxes, batch.scene_indices)
    iou = compute_iou(boxes[rows], boxes[others])
    is_occluded = is_missing[rows] & tracks["is_reported"][others] & (iou > OCCLUSION_IOU_THRESHOLD)
    occluded_rows = [
        row
        for row, other in zip(rows[is_occluded], others[is_occluded], strict=True)
        if batch.targets[row].object_id != batch.targets[other].object_id
    ]
    tracks["is_reported"][occluded_rows] = True
    tracks["output_box"][occluded_rows] = boxes[occluded_rows]
    tracks["score"][occluded_rows] = OCCLUDED_SCORE


def _accept_candidates(
    batch: TargetBatch, regions: RatedRegions, choices: Choices, accepted: Indices
) -> None:
    """Move the targets of the `accepted` regions to their candidates, and learn from those."""
    is_subset = len(accepted) < len(regions.tracks)
    tracks = regions.tracks.take(accepted) if is_subset else regions.tracks
    candidates = regions.candidates
    index = (accepted, choices.peaks[accepted])
    # The scorer rates each frame afresh, and would soon forget that a return was doubtful.
    probabilities = choices.probabilities[accepted]
    probabilities *= np.where(tracks["lost"], 1, 1 - DOUBT_WEIGHT * tracks["doubt"])
    outputs = 0.5 + 0.5 * np.tanh(0.5 * regions.outputs[index])
    cues = regions.comparison.features[*index, : len(CUE_NAMES)]

    memories = batch.table.memories
    is_certain = update_appearance(tracks, memories, candidates, index, cues, probabilities)
    innovations = update_motion(
        tracks,
        regions.predicted_boxes[accepted],
        candidates.boxes[index],
        outputs[:, scorer.GAINS],
        is_certain,
        is_jump=candidates.is_remote[accepted],
    )
    for row in candidates.rows[accepted[is_certain]].tolist():
        batch.targets[row].reference_luma = batch.get_scene(row).change_detector.downsampled_luma

    boxes = tracks["boxes"][:, CURRENT]
    is_compact = np.abs(np.log(boxes[:, 2] / boxes[:, 3])) < np.log(STEADY_MAX_ASPECT_RATIO)
    is_probable = probabilities > STEADY_PROBABILITY
    tracks["is_steady"] = is_probable & (innovations < STEADY_MAX_DISTANCE) & is_compact
    tracks["is_certain"] = is_certain
    is_reported = probabilities > np.where(
        tracks["rank"] < 0, AUTOMATIC_REPORT_PROBABILITY, REPORT_PROBABILITY
    )
    tracks["is_reported"] = is_reported
    tracks["score"] = is_reported * probabilities * outputs[:, scorer.ACCURACY]
    tracks["output_box"] = boxes
    tracks["lost"] = False
    # The scorer is more selective than `Target.may_reappear_at`.
    tracks["gap_time"] = np.nan
    if is_subset:
        write_rows(regions.tracks, accepted, tracks)


def _mark_lost(batch: TargetBatch, regions: RatedRegions, index: Indices) -> None:
    """Mark the targets at `index` as lost. Their last certain state holds until they return."""
    tracks = regions.tracks.take(index)
    revert_to_long_term(tracks, batch.table.memories, regions.candidates.rows[index])
    tracks["lost"] = True
    tracks["is_steady"] = False
    tracks["is_certain"] = False
    write_rows(regions.tracks, index, tracks)


def _record_hints(regions: RatedRegions, choices: Choices, index: Indices) -> None:
    """Keep the rejected candidates at `index` that deserve a search of their own next time."""
    tracks = regions.tracks
    boxes = regions.candidates.boxes[index, choices.peaks[index]]
    predicted_boxes = regions.predicted_boxes[index, CURRENT]
    # The search at the predicted center covers a nearer one.
    offsets = boxes[:, :2] - predicted_boxes[:, :2]
    is_distant = np.vecdot(offsets, offsets) > compute_areas(predicted_boxes)
    tracks["has_hint"][index] = is_distant & (choices.probabilities[index] > HINT_PROBABILITY)
    tracks["hint_box"][index] = boxes
