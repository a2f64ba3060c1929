"""The searches away from a target's predicted box, and the choice between a target's regions."""

from collections.abc import Sequence

import numpy as np

from followspot.trackers.common.redetection import Proposal
from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.geometry import compute_edge_distances, compute_iou
from followspot.trackers.longterm.scorer import RatedRegions
from followspot.trackers.longterm.search import Regions, concatenate_rows, select_rows
from followspot.trackers.longterm.table import ANCHOR, CURRENT, Array
from followspot.trackers.longterm.target import LongTermTarget
from followspot.trackers.nn.geometry import NARROW_SEARCH_SIZE

MAX_ANCHOR_SECONDS = 3.0
"""An older anchor says too little about the position to be searched."""
DISTINCT_IOU = 0.35
"""Boxes that overlap less may be of different objects."""
SWITCH_LOGIT = -0.5
"""A tracked target leaves its object for a distinct, remote candidate with a higher logit."""
_OVERRIDE = 1e3


def build_remote_regions(
    tracks: Array,
    predicted_boxes: Array,
    sought_rows: list[int],
    proposals: Sequence[Proposal[LongTermTarget]],
) -> list[Regions]:
    """Return the regions at hints, displaced anchors and `proposals`, as a list of at most one."""
    sought_tracks = tracks.take(sought_rows)
    anchor_boxes = predicted_boxes[sought_rows, ANCHOR]
    is_displaced = (
        (compute_iou(anchor_boxes, predicted_boxes[sought_rows, CURRENT]) < DISTINCT_IOU)
        & (sought_tracks["time"] - sought_tracks["times"][:, ANCHOR] < MAX_ANCHOR_SECONDS)
        & (compute_edge_distances(anchor_boxes, sought_tracks["frame_size"]) > -0.5)
    )
    has_hint = sought_tracks["has_hint"]
    is_included = has_hint | is_displaced
    rows = np.array(sought_rows, np.intp)[is_included].tolist()
    boxes = np.where(has_hint[:, None], sought_tracks["hint_box"], anchor_boxes)[is_included]
    proposed_boxes = []
    for proposal in proposals:
        target = proposal.target
        x, y, w, h = predicted_boxes[target.row, CURRENT].tolist()
        # A tracked target's own object needs no second search.
        if target.lost or max(abs(proposal.x - x) / w, abs(proposal.y - y) / h) > 0.7:
            rows.append(target.row)
            proposed_boxes.append((proposal.x, proposal.y, w * proposal.zoom, h * proposal.zoom))
    if not rows:
        return []
    boxes = np.vstack([boxes, *proposed_boxes])
    return [Regions(np.array(rows), boxes, NARROW_SEARCH_SIZE, is_remote=True)]


def select_best_regions(batch: TargetBatch, parts: Sequence[RatedRegions]) -> RatedRegions:
    """Return one region for each target, in table order."""
    regions = concatenate_rows(parts)
    candidates = regions.candidates
    rows = candidates.rows
    if len(rows) == 1 or (rows[1:] > rows[:-1]).all():
        return regions
    priorities = np.asarray(regions.logits.max(1))
    is_alternative = candidates.is_remote & ~batch.table.tracks["lost"][rows]
    if np.count_nonzero(is_alternative):
        # Such a logit already weighs the candidate against the tracked object, but not vice versa.
        boxes = candidates.boxes[np.arange(len(rows)), regions.logits.argmax(1)]
        is_distinct = compute_iou(boxes, regions.predicted_boxes[:, CURRENT]) < DISTINCT_IOU
        is_switch = np.asarray(is_distinct) & (priorities > SWITCH_LOGIT)
        for region in np.flatnonzero(is_alternative & is_switch):
            is_switch[region] = not _is_tracked(batch, rows[region], boxes[region])
        priorities += is_alternative * np.where(is_switch, _OVERRIDE, -_OVERRIDE)
    order = np.lexsort((-priorities, rows))
    is_best = np.ones(len(rows), bool)
    is_best[1:] = np.diff(rows[order]) > 0
    return select_rows(regions, order[is_best])


def _is_tracked(batch: TargetBatch, row: int, box: Array) -> bool:
    """Return whether `box` shows the object of a tracked target in the scene of `row`."""
    tracks = batch.table.tracks
    is_neighbor = (batch.scene_indices == batch.scene_indices[row]) & ~tracks["lost"]
    return bool((compute_iou(tracks["output_box"][is_neighbor], box) > DISTINCT_IOU).any())
