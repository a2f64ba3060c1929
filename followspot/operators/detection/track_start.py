"""Chooses which of the unmatched detections start candidates."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from followspot.frame import Frame
from followspot.operators.base import Detection
from followspot.operators.detection.association_state import AssociationState
from followspot.operators.detection.box_arrays import compute_coverages, is_clipped, stack_corners
from followspot.operators.detection.detection_batch import DetectionBatch
from followspot.operators.detection.matching import find_class_conflicts
from followspot.types import Box

# The fraction of either box that a detection and a target may share.
MAX_COVERAGE = 0.7
MAX_WEAK_COVERAGE = 0.4
"""For motion, and for a detection that is not confident."""
MIN_PART_COVERAGE = 0.35
"""A target that covers less of a detector's box is behind that object, and not a part of it."""


def select_new_objects(
    batch: DetectionBatch,
    columns: Iterable[int],
    tracks: Iterable[AssociationState],
    user_boxes: Sequence[Box],
    frame: Frame,
) -> Iterator[int]:
    """Yield the `columns` of the detections that score enough, and are clear of all targets."""
    detections = batch.detections
    columns = [column for column in columns if detections[column].score >= batch.start_score]
    if not columns:
        return
    # A detector splits a group that motion has proposed as one object.
    tracks = [
        track
        for track in tracks
        if track.is_visible
        and (batch.is_motion or (track.is_supported and not track.is_motion_only))
    ]
    target_count = len(tracks) + len(user_boxes)
    detected = stack_corners(detection.box for detection in detections)
    targets = stack_corners([*(track.last_seen.box for track in tracks), *user_boxes])
    obstacles = np.vstack([targets, detected])
    coverages = compute_coverages(detected, obstacles)  # (detections, obstacles)
    may_be_part = batch.is_motion | (coverages >= MIN_PART_COVERAGE)
    coverages = np.maximum(coverages, may_be_part * compute_coverages(obstacles, detected).T)
    labels = [detection.label for detection in detections]
    obstacle_labels = [*(track.label for track in tracks), *[None] * len(user_boxes), *labels]
    coverages[find_class_conflicts(labels, obstacle_labels)] = 0
    if batch.is_motion:
        # An object can pass a parked one, and motion tells its own overlapping objects apart.
        may_overlap = np.arange(len(obstacles)) >= target_count
        may_overlap[: len(tracks)] = [track.is_resting or track.is_motion_only for track in tracks]
        coverages[may_overlap & (coverages < MAX_COVERAGE)] = 0

    is_present = np.arange(len(obstacles)) < target_count
    for column in sorted(columns, key=lambda index: _get_start_priority(detections[index])):
        is_confident = detections[column].score >= batch.confident_score and not batch.is_motion
        # A weak detection on the edge is seldom real, and an object that enters is found later.
        if not (is_confident or batch.is_motion) and is_clipped(detections[column].box, frame):
            continue
        max_coverage = MAX_COVERAGE if is_confident else MAX_WEAK_COVERAGE
        if coverages[column, is_present].max(initial=0) < max_coverage:
            is_present[target_count + column] = True
            yield column


def _get_start_priority(detection: Detection) -> tuple[float, float]:
    """Return a sort key that puts the highest score first, and then the largest area."""
    return -detection.score, -detection.box.w * detection.box.h
