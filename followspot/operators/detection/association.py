"""Matching one batch of detections to tracks. The tracker moves the targets in between.

Targets that a user started keep an object from being started twice, and are never changed here.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from followspot.frame import Frame
from followspot.operators.detection.appearance import describe_colors
from followspot.operators.detection.association_state import Association, AssociationState
from followspot.operators.detection.bound_finder import BoundFinder
from followspot.operators.detection.box_arrays import (
    Doubles,
    Mask,
    compute_coverages,
    compute_ious,
    stack_corners,
)
from followspot.operators.detection.detection_batch import (
    DetectionBatch,
    check_coordinates,
    clip_detections,
)
from followspot.operators.detection.fragments import end_fragment_tracks
from followspot.operators.detection.matching import MAX_COST, assign_pairs, compute_costs
from followspot.operators.detection.track_start import select_new_objects
from followspot.operators.detection.track_update import TrackUpdater
from followspot.operators.source_warnings import report_warning
from followspot.trackers.base import Model, Scene
from followspot.types import Box

WEAK_DETECTION_COST = 2.0
"""Added for a detection that is not confident, so that it must fit its track better."""

# Fractions of a box that another one covers.
MERGED_COVERAGE = 0.75
"""A motion proposal that covers this much of a second target says nothing about either's box."""
CONTAINED_COVERAGE = 0.7
SUPPORT_COVERAGE = 0.5
RESHAPE_COVERAGE = 0.4
OCCLUDED_COVERAGE = 0.4
EXAMINED_COVERAGE = 0.9
EXCLUDED_IOU_THRESHOLD = 0.3
SAME_PATH_IOU_THRESHOLD = 0.4
"""A motion track's path is kept if its box overlaps its first detection by more than this."""

ENLARGEMENT_TIMEOUT_SECONDS = 3.0
"""A small track that no enlarged run has examined for this long is missed like any other."""
RESHAPE_SECONDS = 1.0
MAX_FIRST_MISS_SECONDS = 0.5
MAX_MISS_SECONDS = 2.0
"""The most that a miss adds to the time without support, since a finder may have been idle."""


class FrameAssociator:
    """Applies one batch of one finder in one frame."""

    def __init__(
        self,
        association: Association,
        model: Model[Any],
        scene: Scene[Any],
        frame: Frame,
        finder: BoundFinder,
        batch: DetectionBatch,
    ) -> None:
        check_coordinates(batch, frame, finder.id)
        self._association = association
        self._model = model
        self._scene = scene
        self._frame = frame
        self._finder = finder
        self._batch = clip_detections(batch, frame)
        self._updater = TrackUpdater(model, scene, frame, self._batch)
        self._detections = self._batch.detections
        boxes = [detection.box for detection in self._detections]
        self._detected = stack_corners(boxes)
        self._colors = describe_colors(frame, boxes)
        self._scores = np.array([detection.score for detection in self._detections])
        if batch.is_motion:
            end_fragment_tracks(association, scene, self._batch)
        self._names = list(association.active_tracks)
        self._tracks = list(association.active_tracks.values())
        self._tracked = stack_corners(item.last_seen.box for item in self._tracks)

    def apply_batch(self, user_boxes: Sequence[Box]) -> None:
        """Match the detections to tracks, update those, and start candidates on the rest."""
        matches = self._match_detections()
        if self._batch.is_motion:
            self._apply_motion_matches(matches)
        else:
            self._apply_detector_matches(matches)
        unmatched_columns = set(range(len(self._detections))) - set(matches.values())
        self._start_candidates(sorted(unmatched_columns), user_boxes)

    def _match_detections(self) -> dict[int, int]:
        """Return the index of each matched track's detection. The reliable ones choose first."""
        batch = self._batch
        costs = compute_costs(
            self._tracks, self._detections, self._colors, self._frame, is_motion=batch.is_motion
        )
        is_confident = self._scores >= batch.confident_score
        costs += WEAK_DETECTION_COST * ~is_confident
        # One that is too weak to start a track cannot find a lost one, or confirm a tentative one.
        is_tentative = [
            not track.is_visible
            or not (track.is_confirmed or track.confident_hit_count or batch.is_motion)
            for track in self._tracks
        ]
        costs[np.array(is_tentative, bool)[:, None] & (self._scores < batch.start_score)] = np.inf
        if batch.is_motion:
            self._adjust_motion_costs(costs)
        is_detected = np.array([not track.is_motion_only for track in self._tracks], bool)
        is_free_track = np.ones(len(self._tracks), bool)
        is_free_detection = np.ones(len(self._detections), bool)
        matches: dict[int, int] = {}
        for detection_mask in (is_confident, ~is_confident):
            for track_mask in (is_detected, ~is_detected):
                matches |= assign_pairs(
                    costs, track_mask & is_free_track, detection_mask & is_free_detection
                )
                is_free_track[list(matches)] = False
                is_free_detection[list(matches.values())] = False
        return matches

    def _adjust_motion_costs(self, costs: Doubles) -> None:
        # A proposal changes shape suddenly when its object falls, or comes into view.
        is_recent = [
            self._frame.time - track.last_seen.time < RESHAPE_SECONDS and not track.has_left
            for track in self._tracks
        ]
        is_inside = compute_coverages(self._tracked, self._detected) > RESHAPE_COVERAGE
        is_inside &= np.array(is_recent, bool)[:, None]
        is_sole_content = is_inside & (is_inside.sum(axis=0) == 1)
        costs[is_sole_content] = costs[is_sole_content].clip(max=MAX_COST - 0.1)
        # Motion beside an object whose pixels are unchanged is another object's.
        is_resting = np.array([track.is_resting for track in self._tracks], bool)
        is_apart = compute_ious(self._tracked, self._detected) < SAME_PATH_IOU_THRESHOLD
        costs[is_resting[:, None] & is_apart] = np.inf

    def _apply_detector_matches(self, matches: dict[int, int]) -> None:
        """Update each track, and delete from `matches` those that are better started again."""
        batch = self._batch
        matched = self._detected[list(matches.values())]
        # Each matched detection covers itself.
        is_occluded = compute_coverages(self._detected, matched).sum(1) > 1 + OCCLUDED_COVERAGE
        excluded_ious = compute_ious(self._tracked, stack_corners(batch.excluded_boxes))
        is_examined = self._find_examined_tracks()
        for row, (name, track) in enumerate(zip(self._names, self._tracks, strict=True)):
            column = matches.get(row)
            if column is not None and track.is_motion_only:
                detection = self._detections[column]
                iou = track.last_seen.box.iou(detection.box)
                if detection.score < batch.start_score:
                    column = None
                elif iou < SAME_PATH_IOU_THRESHOLD and not track.is_confirmed:
                    self._association.remove_track(name, self._scene)
                    del matches[row]
                    continue
            if column is not None:
                colors = None if is_occluded[column] else self._colors[column]
                self._updater.apply_match(name, track, self._detections[column], colors)
            elif is_examined[row] and track.is_motion_only:
                track.was_examined = True
                track.is_excluded |= bool((excluded_ious[row] > EXCLUDED_IOU_THRESHOLD).any())
            elif is_examined[row]:
                self._record_miss(track)

    def _find_examined_tracks(self) -> Mask:
        """Return which tracks the detector should have found, if they were there."""
        batch = self._batch
        is_examined = np.array([track.start_time <= batch.time for track in self._tracks], bool)
        if batch.region:
            coverages = compute_coverages(self._tracked, stack_corners([batch.region]))
            is_covered = coverages[:, 0] > EXAMINED_COVERAGE
            return np.asarray(is_examined & is_covered)
        is_too_small = [
            track.needs_enlargement
            and self._frame.time - track.last_examined_time < ENLARGEMENT_TIMEOUT_SECONDS
            for track in self._tracks
        ]
        return is_examined & ~np.array(is_too_small, bool)

    def _apply_motion_matches(self, matches: dict[int, int]) -> None:
        frame = self._frame
        predicted = stack_corners(
            track.last_seen.extrapolate_box(frame.time) for track in self._tracks
        )
        coverages = compute_coverages(predicted, self._detected)
        is_unexplained = np.array(
            [
                row not in matches
                and track.is_established
                and not track.is_resting
                and (track.is_visible or not track.unsupported_seconds)
                for row, track in enumerate(self._tracks)
            ],
            bool,
        )
        is_merged = (coverages[is_unexplained] > MERGED_COVERAGE).any(axis=0)
        # A proposal that a detected target accounts for is no evidence of another object.
        detected_columns = [
            column
            for row, column in matches.items()
            if not self._is_followed_by_motion(self._tracks[row])
        ]
        coverages[:, detected_columns] = 0
        for row, (name, track) in enumerate(zip(self._names, self._tracks, strict=True)):
            column = matches.get(row)
            if column is not None and not is_merged[column]:
                self._apply_motion_match(name, track, column)
            elif not self._is_followed_by_motion(track):
                continue
            elif track.is_visible and coverages[row].sum() > SUPPORT_COVERAGE:
                track.record_support(frame.time)
            else:
                self._record_miss(track)

    def _is_followed_by_motion(self, track: AssociationState) -> bool:
        return track.is_motion_only or self._finder.operator.sees_only_motion

    def _apply_motion_match(self, name: str, track: AssociationState, column: int) -> None:
        """Correct a motion track. One that a detector has found is only helped between its runs."""
        detection = self._detections[column]
        if track.is_motion_only or (
            track.finder_id == self._finder.id and self._finder.operator.sees_only_motion
        ):
            self._updater.apply_match(name, track, detection, self._colors[column])
            return
        # The tracker has learned only the part of an entering object that was in the frame.
        tracked_box = track.last_seen.box
        coverage = tracked_box.overlap(detection.box) / (tracked_box.w * tracked_box.h)
        is_entering = track.is_template_truncated and coverage > CONTAINED_COVERAGE
        track.record_support(self._frame.time)
        if not track.is_visible or is_entering or track.is_leaving or track.miss_count > 1:
            self._updater.move_target(name, track, detection.box)
        self._updater.renew_rest(track)

    def _record_miss(self, track: AssociationState) -> None:
        """Count a miss against a track of this finder, unless it is known to be at rest."""
        time = self._frame.time
        if track.finder_id != self._finder.id:
            return
        if track.is_resting and track.is_held_at_rest:
            track.record_support(time)
            return
        max_seconds = MAX_MISS_SECONDS if track.unsupported_seconds else MAX_FIRST_MISS_SECONDS
        track.unsupported_seconds += min(time - track.last_examined_time, max_seconds)
        track.last_examined_time = time
        track.miss_count += 1
        if not track.is_supported:
            track.trajectory.hide_after(track.last_support_time + MAX_FIRST_MISS_SECONDS)

    def _start_candidates(self, columns: Iterable[int], user_boxes: Sequence[Box]) -> None:
        """Start a candidate on each detection of `columns` that is a new object."""
        batch = self._batch
        tracks = self._association.active_tracks.values()
        for column in select_new_objects(batch, columns, tracks, user_boxes, self._frame):
            if limit := self._describe_reached_limit():
                message = f"objects were not tracked, because {limit}"
                report_warning(f"max_targets:{self._finder.id}", message, is_incomplete=True)
                return
            name = self._association.allocate_temporary_name()
            track = self._updater.start_track(name, self._finder.id, column, self._colors[column])
            track.is_excluded = batch.is_motion and self._finder.excludes_unlabelled
            self._association.tracks[name] = track

    def _describe_reached_limit(self) -> str | None:
        """Return the limit that keeps the finder from starting a target, or None if it may."""
        finder = self._finder
        tracks = self._association.active_tracks.values()
        max_targets = finder.operator.max_targets
        if sum(track.finder_id == finder.id for track in tracks) >= max_targets:
            return f"operator {finder.id!r} reached its max_targets of {max_targets}"
        # One slot stays free for a user's target.
        target_count = len(self._scene.targets) + len(self._scene.pending_starts)
        if target_count >= self._model.max_targets - 1:
            return f"the tracker reached its limit of {self._model.max_targets} targets in a source"
        return None
