"""When a candidate is confirmed or dropped, and when a confirmed track ends."""

import math
from typing import Any, NamedTuple

import numpy as np

from followspot.frame import Frame
from followspot.operators.detection.association_state import Association, AssociationState
from followspot.operators.detection.bound_finder import BoundFinder
from followspot.operators.detection.box_arrays import (
    Mask,
    compute_areas,
    compute_coverages,
    stack_corners,
)
from followspot.operators.detection.matching import find_class_conflicts
from followspot.operators.detection.track_update import CONFIRMED_RANK
from followspot.trackers.base import Scene
from followspot.trackers.common.geometry import is_near_edge
from followspot.types import Box

MIN_CONFIRM_SECONDS = 0.15
MIN_CONFIDENT_HITS = 2
MIN_WEAK_HITS = 3
MIN_MOTION_DISPLACEMENT = 0.25
"""A candidate of `motion` must move by this fraction of its size. Foliage and flicker do not."""
MIN_DISPLACEMENT = 1.0
"""The same for other finders, which do not depend on it."""
MOTION_CANDIDATE_TIMEOUT_SECONDS = 3.0
MAX_CANDIDATE_MISSES = 1

END_TIMEOUT_SECONDS = 8.0
"""A target can be re-identified until it has had no support for this long."""
OCCLUDED_REST_TIMEOUT_SECONDS = 60.0
"""The same for a resting target that another one covers."""
EDGE_END_TIMEOUT_SECONDS = 0.3
CONTAINED_COVERAGE = 0.7
OCCLUDED_COVERAGE = 0.3
EXPLAINED_COVERAGE = 0.35
MIN_GROUP_SIZE = 1.5
FRAGMENT_TIMEOUT_SECONDS = 1.5
"""A motion track that stays inside a larger one for this long is a fragment of it."""


class TrackReviewer:
    """Reviews the tracks of `finder` in `frame`, after its detections have been applied."""

    def __init__(
        self, association: Association, scene: Scene[Any], frame: Frame, finder: BoundFinder
    ) -> None:
        self._association = association
        self._scene = scene
        self._frame = frame
        self._finder = finder

    def review_tracks(self, *, is_last_frame: bool) -> list[AssociationState]:
        """Confirm, drop and end tracks. Return those that were confirmed."""
        tracks = self._association.active_tracks
        if not tracks:
            return []
        is_contained, is_superseded, is_occluded = _find_overlaps(list(tracks.values()))
        confirmed_tracks: list[AssociationState] = []
        for row, (name, track) in enumerate(tracks.items()):
            if track.finder_id != self._finder.id:
                continue
            if is_superseded[row] and not track.is_named:
                self._association.remove_track(name, self._scene)
                continue
            displacement = _compute_displacement(track.start_box, track.last_seen.box)
            is_motion_finder = self._finder.operator.sees_only_motion
            min_displacement = MIN_MOTION_DISPLACEMENT if is_motion_finder else MIN_DISPLACEMENT
            track.has_moved |= displacement >= min_displacement and not track.unsupported_seconds
            if track.is_confirmed:
                self._review_confirmed(name, track, is_contained[row], is_occluded[row])
            else:
                self._review_candidate(name, track, is_contained[row], is_last_frame)
                if track.is_confirmed:
                    confirmed_tracks.append(track)
            track.is_held_at_rest = track.is_confirmed and self._finder.may_hold_at_rest(track)
        return confirmed_tracks

    def _review_candidate(
        self, name: str, track: AssociationState, is_contained: bool, is_last_frame: bool
    ) -> None:
        age_seconds = self._frame.time - track.start_time
        has_failed = track.miss_count > MAX_CANDIDATE_MISSES and not track.is_supported
        if track.is_motion_only:
            is_waiting = self._finder.is_awaiting_detector(track, age_seconds)
            is_verified = track.is_established and (not is_waiting or has_failed or is_last_frame)
            has_failed |= not track.has_moved and (
                track.miss_count > MAX_CANDIDATE_MISSES
                or age_seconds > MOTION_CANDIDATE_TIMEOUT_SECONDS * (1 + self._finder.has_detector)
            )
        else:
            # A false detection seldom moves, and a fast object may be gone before the next run.
            extra_hits = int(track.has_moved and self._finder.has_detector)
            min_hits = MIN_CONFIDENT_HITS if track.confident_hit_count else MIN_WEAK_HITS
            is_verified = track.hit_count + extra_hits >= min_hits and not track.miss_count
            has_failed |= track.miss_count > MAX_CANDIDATE_MISSES
            # What motion has followed since its last detection would count with no label at all.
            is_followed = track.has_moved and track.last_support_time > track.last_match.time
            is_unconfirmable = has_failed or is_last_frame
            has_survived_miss = track.miss_count > 0 and not track.unsupported_seconds
            is_verified |= is_followed and (is_unconfirmable or has_survived_miss)
        if is_contained and not (track.confident_hit_count or track.is_established):
            self._association.remove_track(name, self._scene)
        elif is_verified and age_seconds >= MIN_CONFIRM_SECONDS:
            track.is_confirmed = True
            self._scene.targets[name].rank = CONFIRMED_RANK
        elif has_failed:
            self._association.remove_track(name, self._scene)

    def _review_confirmed(
        self, name: str, track: AssociationState, is_contained: bool, is_occluded: bool
    ) -> None:
        time = self._frame.time
        if not (is_contained and track.is_motion_only and not track.is_resting):
            track.containment_start_time = None
        elif track.containment_start_time is None:
            track.containment_start_time = time
        elif time - track.containment_start_time > FRAGMENT_TIMEOUT_SECONDS:
            track.trajectory.hide_after(track.containment_start_time)
            self._association.end_track(name, self._scene)
            return
        timeout_seconds = END_TIMEOUT_SECONDS
        if is_occluded and track.rest and track.rest.is_established:
            timeout_seconds = OCCLUDED_REST_TIMEOUT_SECONDS
        elif self._has_left_frame(track):
            timeout_seconds = EDGE_END_TIMEOUT_SECONDS
        if track.has_left or track.unsupported_seconds > timeout_seconds:
            self._association.end_track(name, self._scene)

    def _has_left_frame(self, track: AssociationState) -> bool:
        """Return whether it has vanished at the frame's edge, while not heading inward."""
        frame = self._frame
        if track.is_visible and track.is_supported:
            return False
        boxes = track.last_seen.box, track.last_seen.extrapolate_box(frame.time)
        return all(is_near_edge(box, frame) for box in boxes)


class _Overlaps(NamedTuple):
    """Masks of the tracks."""

    is_contained: Mask
    """It lies inside a better established one."""
    is_superseded: Mask
    """It is motion only, and the detector has since started tracks on its object or group."""
    is_occluded: Mask


def _find_overlaps(tracks: list[AssociationState]) -> _Overlaps:
    boxes = stack_corners(track.last_seen.box for track in tracks)
    is_visible = np.array([track.is_visible for track in tracks])
    is_present = is_visible & [track.is_supported for track in tracks]
    coverages = compute_coverages(boxes, boxes) * is_present
    np.fill_diagonal(coverages, 0)
    is_occluded = (coverages > OCCLUDED_COVERAGE).any(axis=1)

    is_detected = np.array([not track.is_motion_only for track in tracks])
    ranks = 2 * is_detected + [track.is_confirmed for track in tracks]
    areas = compute_areas(boxes)
    is_moving = is_detected & [not track.is_resting for track in tracks]
    start_times = np.array([track.start_time for track in tracks])
    is_newer = start_times >= start_times[:, None]

    def find_explained_tracks(is_counted: Mask) -> Mask:
        """Return the motion tracks that the detected ones of `is_counted` cover, or are inside."""
        is_covered = (coverages * is_counted).sum(axis=1) > EXPLAINED_COVERAGE
        is_group = (coverages.T * is_counted).sum(axis=1) > MIN_GROUP_SIZE
        return np.asarray(is_visible & ~is_detected & (is_covered | is_group))

    outranks = (ranks > ranks[:, None]) | ((ranks == ranks[:, None]) & (areas > areas[:, None]))
    labels = [track.label for track in tracks]
    is_inside = (coverages > CONTAINED_COVERAGE) & outranks & ~find_class_conflicts(labels, labels)
    is_contained = (is_visible & is_inside.any(axis=1)) | find_explained_tracks(is_moving)
    return _Overlaps(is_contained, find_explained_tracks(is_moving & is_newer), is_occluded)


def _compute_displacement(start: Box, end: Box) -> float:
    """Return how far the box has moved, as a fraction of its size at the start.

    On each axis this is the median of 0 and the shifts of the two sides, so growth does not count.
    """
    dx = sorted((0, end.x - start.x, end.x + end.w - start.x - start.w))[1]
    dy = sorted((0, end.y - start.y, end.y + end.h - start.y - start.h))[1]
    return math.hypot(dx, dy) / math.sqrt(start.w * start.h)
