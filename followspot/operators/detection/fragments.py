"""Ends the young motion tracks that turn out to be parts of one object.

An object that is in the first frame shows only its edges until it has moved by its own length.
"""

from typing import Any

import numpy as np

from followspot.operators.detection.association_state import Association
from followspot.operators.detection.box_arrays import (
    compute_areas,
    compute_coverages,
    compute_ious,
    stack_corners,
)
from followspot.operators.detection.detection_batch import DetectionBatch
from followspot.trackers.base import Scene

MAX_FRAGMENT_AGE_SECONDS = 3.0
MIN_WHOLE_SCORE = 0.55
MAX_START_DIFFERENCE_SECONDS = 0.5
MIN_FRAGMENT_COVERAGE = 0.25
MAX_FRAGMENT_AREA_FRACTION = 0.4
OWN_PROPOSAL_IOU_THRESHOLD = 0.5


def end_fragment_tracks(association: Association, scene: Scene[Any], batch: DetectionBatch) -> None:
    """End each small track that has no proposal of its own in `batch`, but shares a confident one.

    It must share it with a track that started at about the same time.
    """
    tracks = {
        name: track
        for name, track in association.active_tracks.items()
        if track.is_motion_only and batch.time - track.start_time < MAX_FRAGMENT_AGE_SECONDS
    }
    if len(tracks) < 2 or not batch.detections:
        return
    tracked = stack_corners(track.last_seen.box for track in tracks.values())
    detected = stack_corners(detection.box for detection in batch.detections)
    is_covered = compute_coverages(tracked, detected) > MIN_FRAGMENT_COVERAGE
    start_times = np.array([track.start_time for track in tracks.values()])
    is_concurrent = np.abs(start_times[:, None] - start_times) < MAX_START_DIFFERENCE_SECONDS
    np.fill_diagonal(is_concurrent, False)
    is_part = (  # (tracks, detections)
        is_covered
        & (is_concurrent @ is_covered)
        & (compute_areas(tracked)[:, None] < MAX_FRAGMENT_AREA_FRACTION * compute_areas(detected))
        & (compute_ious(tracked, detected) < OWN_PROPOSAL_IOU_THRESHOLD).all(1, keepdims=True)
        & np.array([detection.score >= MIN_WHOLE_SCORE for detection in batch.detections])
    )
    for (name, track), is_ended in zip(tracks.items(), is_part.any(1), strict=True):
        if is_ended and track.is_named:
            association.end_track(name, scene)
        elif is_ended:
            association.remove_track(name, scene)
