"""When the `detect` operator runs its detector, and on which part of the frame.

It depends only on the frames and the targets, and never on the clock.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from followspot.checkpoint import saved
from followspot.frame import Frame, Pixels
from followspot.operators.analytics.shapes import Point
from followspot.operators.detection.box_arrays import Mask, compute_ious, stack_corners
from followspot.operators.detection.detection_batch import TrackSummary
from followspot.operators.detection.detector_finder import TIME_TOLERANCE_SECONDS, RunRequest
from followspot.operators.detection.enlargement import select_region, select_small_boxes
from followspot.operators.detection.scene_thumbnail import (
    create_thumbnail,
    find_changed_pixels,
    has_changed,
)
from followspot.types import Box

DEFAULT_EVERY_SECONDS = 0.4

# A token bucket, with one token for each run. At the default `every_seconds`, it refills at the
# higher of two rates.
FRAMES_PER_RUN = 15
MAX_SECONDS_PER_RUN = 2.0
MAX_TOKEN_COUNT = 4.0
RESERVED_TOKEN_COUNT = 1.0
"""These are spent only on uncertain tracks."""

ROUTINE_INTERVAL_FACTOR = 2
"""The interval is this many times `every_seconds` while every moving target is certain."""
CHANGE_CHECK_INTERVAL_SECONDS = 0.25
MAX_UNCHANGED_RUNS = 8
"""Consecutive runs on an unchanged scene, which are enough to confirm what it holds."""
MAX_FALSE_TRIGGERS = 3
"""A pixel that has changed before this many runs without any moving target is then ignored."""
FALSE_TRIGGER_RESET_SECONDS = 600.0

MAX_ENLARGED_FRACTION = 0.5
KNOWN_BOX_IOU_THRESHOLD = 0.3
MAX_CHECKED_BOXES = 100


@saved("detect.schedule")
@dataclass(eq=False)
class DetectSchedule:
    """One source's budget of runs, and what was seen at the last run."""

    token_count: float = MAX_TOKEN_COUNT
    last_check_frame: int | None = None
    last_check_time: float = 0.0
    next_check_time: float = -math.inf
    last_run_time: float = -math.inf
    thumbnail: Pixels | None = None
    """As of the last run on the whole frame."""
    unchanged_run_count: int = 0
    false_trigger_counts: Pixels | None = None
    """For each pixel of the thumbnail. They are high on foliage, rain and a burned-in clock."""
    next_reset_time: float = -math.inf
    """When those counts start again."""
    small_boxes: list[Box] = field(default_factory=list)
    """The small detections of the last run on the whole frame."""
    checked_boxes: list[Box] = field(default_factory=list)
    """Small detections that an enlarged run has covered since."""
    enlargement_credit: float = 0.0
    last_region: Box | None = None

    def request_run(
        self,
        frame: Frame,
        tracks: TrackSummary,
        every_seconds: float,
        masks: Sequence[Sequence[Point]],
    ) -> RunRequest | None:
        """Return the run that is due in `frame`, if any, and record it."""
        is_final_run = tracks.is_last_frame and bool(tracks.moving_boxes)
        if frame.time < self.next_check_time and not is_final_run:
            return None
        self._refill_tokens(frame, every_seconds)
        required_count = 1 if tracks.has_uncertain_track else 1 + RESERVED_TOKEN_COUNT
        if self.token_count < required_count and not is_final_run:
            return None
        thumbnail = create_thumbnail(frame, masks)
        change_mask = find_changed_pixels(self.thumbnail, thumbnail)
        small_boxes = self._list_unresolved_boxes(frame, tracks)
        is_routine = bool(tracks.moving_boxes) and not tracks.has_uncertain_track
        elapsed_seconds = frame.time - self.last_run_time + TIME_TOLERANCE_SECONDS
        is_early = is_routine and elapsed_seconds < ROUTINE_INTERVAL_FACTOR * every_seconds
        if is_early and not is_final_run:
            return None
        has_objects = tracks.has_uncertain_track or bool(tracks.moving_boxes or small_boxes)
        if not self._evaluate_trigger(frame, change_mask, tracks, has_objects):
            self.next_check_time = frame.time + CHANGE_CHECK_INTERVAL_SECONDS
            return None
        self.token_count -= 1
        self.last_run_time = frame.time
        self.next_check_time = frame.time + every_seconds - TIME_TOLERANCE_SECONDS
        region = None if is_final_run else self._select_region(frame, tracks, small_boxes)
        if region is None:
            self.thumbnail = thumbnail
        return RunRequest(region)

    def _refill_tokens(self, frame: Frame, every_seconds: float) -> None:
        if self.last_check_frame is not None:
            refill_count = max(
                (frame.index - self.last_check_frame) / FRAMES_PER_RUN,
                (frame.time - self.last_check_time) / MAX_SECONDS_PER_RUN,
            )
            refill_count *= DEFAULT_EVERY_SECONDS / max(every_seconds, TIME_TOLERANCE_SECONDS)
            self.token_count = min(self.token_count + refill_count, MAX_TOKEN_COUNT)
        self.last_check_frame = frame.index
        self.last_check_time = frame.time

    def _evaluate_trigger(
        self, frame: Frame, change_mask: Mask, tracks: TrackSummary, has_objects: bool
    ) -> bool:
        """Return whether the scene needs a run. A change in an empty scene is a false trigger."""
        counts = self.false_trigger_counts
        if counts is None or counts.shape != change_mask.shape or frame.time > self.next_reset_time:
            counts = self.false_trigger_counts = np.zeros(change_mask.shape, np.uint8)
            self.next_reset_time = frame.time + FALSE_TRIGGER_RESET_SECONDS
        is_scene_empty = not tracks.moving_boxes
        if is_scene_empty:
            change_mask = change_mask & (counts < MAX_FALSE_TRIGGERS)
        if has_changed(change_mask):
            self.unchanged_run_count = 0
            if is_scene_empty:
                counts[:] = np.minimum(counts + _dilate_mask(change_mask), MAX_FALSE_TRIGGERS)
            return True
        if has_objects and self.unchanged_run_count < MAX_UNCHANGED_RUNS:
            self.unchanged_run_count += 1
            return True
        return False

    def _list_unresolved_boxes(self, frame: Frame, tracks: TrackSummary) -> list[Box]:
        """Return the small moving targets, and the small detections that were not enlarged yet."""
        known_boxes = [*tracks.moving_boxes, *self.checked_boxes]
        ious = compute_ious(stack_corners(self.small_boxes), stack_corners(known_boxes))
        is_known = (ious > KNOWN_BOX_IOU_THRESHOLD).any(axis=1)
        new_boxes = [self.small_boxes[index] for index in np.flatnonzero(~is_known)]
        return new_boxes + select_small_boxes(tracks.moving_boxes, frame)

    def _select_region(
        self, frame: Frame, tracks: TrackSummary, small_boxes: Sequence[Box]
    ) -> Box | None:
        """Return a region to enlarge, in a share of the runs that follows the small objects'."""
        if not small_boxes:
            return None
        small_fraction = len(small_boxes) / max(len(small_boxes), len(tracks.moving_boxes))
        self.enlargement_credit += min(small_fraction, MAX_ENLARGED_FRACTION)
        if self.enlargement_credit < 1:
            return None
        self.enlargement_credit -= 1
        region = select_region(small_boxes, self.last_region, frame)
        self.last_region = region
        covered_boxes = [box for box in self.small_boxes if region.overlap(box)]
        self.checked_boxes = [*self.checked_boxes, *covered_boxes][-MAX_CHECKED_BOXES:]
        return region


def _dilate_mask(mask: Mask) -> Pixels:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)), np.uint8)
