"""Chooses each target's candidate, so that an object goes to at most one target of a scene."""

from typing import NamedTuple

import numpy as np

from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.geometry import compute_iou, find_overlapping_pairs
from followspot.trackers.longterm.scorer import RatedRegions, compute_probabilities
from followspot.trackers.longterm.search import Candidates
from followspot.trackers.longterm.table import CURRENT, Array, Indices
from followspot.trackers.longterm.target import LongTermTarget

KEEP_PROBABILITY = 0.15
REACQUISITION_PROBABILITY = 0.2
"""What a candidate needs, if its target is tracked and if it is lost."""

TRACKED_PRIORITY_BONUS = 2.0
"""Added to the logit of a tracked target's candidate, in a conflict over one object."""

# Two boxes show the same object if they exceed both an IoU and the similarity threshold.
SAME_OBJECT_IOU_THRESHOLD = 0.5
SAME_OBJECT_IOU_THRESHOLD_LOST = 0.3
SAME_OBJECT_SIMILARITY_THRESHOLD = 0.7

DUPLICATE_IOU_THRESHOLD = 0.7
OUTRANKING_DUPLICATE_IOU_THRESHOLD = 0.4
"""A user who draws on an automatic target means its object, even if the boxes differ."""


class Choices(NamedTuple):
    """The best available candidate of each region."""

    peaks: Indices
    probabilities: Array
    is_accepted: Array


def choose_candidates(batch: TargetBatch, regions: RatedRegions, is_located: Array) -> Choices:
    """Return the choice in each region, of which a target must have at most one.

    The table rows in `is_located` were found without the network, and keep their objects. A
    candidate that loses its object to another target gets minus infinity as its logit.
    """
    candidates = regions.candidates
    logits = regions.logits
    is_return = regions.tracks["lost"] | candidates.is_remote
    thresholds = np.where(is_return, REACQUISITION_PROBABILITY, KEEP_PROBABILITY)
    while True:
        peaks = logits.argmax(1)
        probabilities = compute_probabilities(logits).max(1)
        choices = Choices(peaks, probabilities, probabilities > thresholds)
        if not batch.has_neighbors:
            return choices
        priorities = logits.max(1) + TRACKED_PRIORITY_BONUS * ~is_return
        losers = _find_losers(batch, candidates, choices, priorities, is_located)
        if not losers:
            return choices
        logits[losers, peaks[losers]] = -np.inf


def link_duplicate_targets(batch: TargetBatch) -> None:
    """Give new targets that were started on one object the same id, so that they do not compete."""
    tracks = batch.table.tracks
    is_new = (tracks["measured_seconds"] == 0) & ~tracks["lost"]
    if not is_new.any():
        return
    boxes = tracks["boxes"][:, CURRENT]
    rows, others = find_overlapping_pairs(boxes, batch.scene_indices)
    iou = compute_iou(boxes[rows], boxes[others])
    # Of two new targets, the later one takes the id of the earlier.
    is_eligible = is_new[rows] & ~tracks["lost"][others] & (~is_new[others] | (others < rows))
    for row, other_row, pair_iou in sorted(
        zip(*(array[is_eligible].tolist() for array in (rows, others, iou)), strict=True)
    ):
        target = batch.targets[row]
        other = batch.targets[other_row]
        is_outranking = target.rank == 0 > other.rank
        if pair_iou > (
            OUTRANKING_DUPLICATE_IOU_THRESHOLD if is_outranking else DUPLICATE_IOU_THRESHOLD
        ):
            target.object_id = other.object_id


def _find_losers(
    batch: TargetBatch,
    candidates: Candidates,
    choices: Choices,
    priorities: Array,
    is_located: Array,
) -> list[int]:
    """Return the regions whose accepted candidate shows an object that another target keeps."""
    tracks, memories = batch.table
    (regions,) = choices.is_accepted.nonzero()
    index = (regions, choices.peaks[regions])
    (located_rows,) = is_located.nonzero()
    # A claim is an accepted candidate or a located target.
    rows = np.concatenate([candidates.rows[regions], located_rows])
    boxes = np.concatenate([candidates.boxes[index], tracks["output_box"][located_rows]])
    claims, opponents = find_overlapping_pairs(boxes, batch.scene_indices[rows])
    if not len(claims):
        return []
    priorities = np.concatenate([priorities[regions], np.full(len(located_rows), np.inf)])
    descriptors = np.concatenate(
        [candidates.descriptors[index], memories["descriptors"][located_rows, CURRENT]]
    )
    iou = compute_iou(boxes[claims], boxes[opponents])
    iou_thresholds = np.where(
        tracks["lost"][rows[claims]], SAME_OBJECT_IOU_THRESHOLD_LOST, SAME_OBJECT_IOU_THRESHOLD
    )
    is_weaker = np.where(
        priorities[claims] == priorities[opponents],
        claims > opponents,
        priorities[claims] < priorities[opponents],
    )
    is_conflict = is_weaker & (claims < len(regions)) & (iou > iou_thresholds)
    claims = claims[is_conflict]
    opponents = opponents[is_conflict]
    is_same = (
        np.vecdot(descriptors[claims], descriptors[opponents]) > SAME_OBJECT_SIMILARITY_THRESHOLD
    )
    return [
        regions[claim]
        for claim, opponent in zip(claims[is_same], opponents[is_same], strict=True)
        if not _link_if_same_object(batch.targets[rows[claim]], batch.targets[rows[opponent]])
    ]


def _link_if_same_object(first: LongTermTarget, second: LongTermTarget) -> bool:
    """Return whether two targets that claim one object may share it, and if so link their ids.

    They may if one has a lower rank and started after the other was last seen: it was then started
    on the returning object. Rank alone never takes an object that has a history of its own.
    """
    junior, senior = sorted((first, second), key=lambda target: target.rank)
    if junior.rank < senior.rank and junior.start_time >= senior.seen_at:
        junior.object_id = senior.object_id
    return first.object_id == second.object_id
