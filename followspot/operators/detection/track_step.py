"""What surrounds the tracker's step for automatic targets: rest, exits and the jump gate."""

import math
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np

from followspot.frame import Frame
from followspot.operators.detection.appearance import correlate_structures, sample_structure
from followspot.operators.detection.association_state import Association, AssociationState
from followspot.operators.detection.box_arrays import (
    compute_coverages,
    find_clipped_sides,
    stack_corners,
)
from followspot.trackers.base import Scene, Target
from followspot.trackers.common.numerics import compute_ema_alpha
from followspot.types import Box, Observation

UNCHANGED_CORRELATION = 0.9
"""Above this correlation with its rest reference, a target is there, and needs no tracker."""
SIMILAR_CORRELATION = 0.6
"""Above this it is there if the tracker agrees, as when a shadow has fallen across it."""
REST_IOU_THRESHOLD = 0.7
REST_ADAPTATION_SECONDS = 20.0
LONG_REST_SECONDS = 2.0
OCCLUDED_COVERAGE = 0.3

MAX_EXIT_SECONDS = 1.2
MAX_LEAVING_LOST_SECONDS = 0.6
MIN_EXIT_SIDE_FRACTION = 0.1

SEARCH_TIMEOUT_SECONDS = 1.5
"""A target that is lost for longer is not searched for. A detection can still re-identify it."""
MAX_JUMP_SIZES = 1.0
MAX_JUMP_SIZES_PER_SECOND = 3.0
MAX_JUMP_SECONDS = 0.5
"""The tracker's box may differ from the prediction by this much, in sizes of the target."""


class TrackStep:
    """One frame's step of `scene`: create it, call `Model.step`, and then `record_positions`.

    In between, `scene` lacks the targets that need no search.
    """

    def __init__(self, association: Association, scene: Scene[Any], frame: Frame) -> None:
        self._association = association
        self._scene = scene
        self._frame = frame
        self._skipped_targets: dict[str, Target] = {}
        self._correlations: dict[str, float] = {}
        self._prior_estimates: dict[str, tuple[float, float, float, float, float]] = {}
        association.sync_with_scene(scene)
        occluded_names = _find_occluded_resting_tracks(association.active_tracks)
        for name, track in association.active_tracks.items():
            target = scene.targets[name]
            if target.gap_time is not None:
                continue
            if track.rest:
                structure = sample_structure(frame, track.rest.box)
                self._correlations[name] = correlate_structures(structure, track.rest.structure)
            lost_seconds = 0 if track.is_visible else frame.time - track.last_seen.time
            is_hidden = (
                name in occluded_names or lost_seconds > SEARCH_TIMEOUT_SECONDS or track.has_left
            )
            track.is_leaving = not is_hidden and _is_leaving(track, frame)
            if is_hidden or track.is_leaving or self._is_unchanged(name, track):
                self._skipped_targets[name] = scene.targets.pop(name)
            elif track.trajectory.last_frame_index >= 0:
                self._prior_estimates[name] = target.x, target.y, target.w, target.h, target.seen_at

    def record_positions(self, observations: Iterable[Observation]) -> None:
        """Record each track's position, given the `observations` of the step."""
        frame = self._frame
        self._scene.targets.update(self._skipped_targets)
        self._association.sync_with_scene(self._scene)
        rows = {observation.target: observation for observation in observations}
        for name, track in self._association.active_tracks.items():
            target = self._scene.targets[name]
            box = rows[name].box if name in rows else None
            if track.rest and self._is_unchanged(name, track):
                box = track.rest.box
                target.correct(frame, box)
            elif track.is_leaving and name in self._skipped_targets:
                box = _extrapolate_exit(track, frame)
                track.has_left = box is None
                if box:
                    target.correct(frame, box)
            elif box and name in self._prior_estimates and _is_jump(track, box, frame):
                target.x, target.y, target.w, target.h, target.seen_at = self._prior_estimates[name]
                target.lost = True
                box = None
            last_seen_time = track.last_seen.time
            is_at_rest = self._update_rest(name, track, box) and track.is_held_at_rest
            if is_at_rest:
                track.record_support(frame.time)
            was_visible = track.is_visible
            track.record_position(frame, box, target.score)
            if is_at_rest and not was_visible:
                track.trajectory.fill_after(last_seen_time)

    def _is_unchanged(self, name: str, track: AssociationState) -> bool:
        is_established = track.rest is not None and track.rest.is_established
        return is_established and self._correlations.get(name, 0) > UNCHANGED_CORRELATION

    def _update_rest(self, name: str, track: AssociationState, box: Box | None) -> bool:
        """Return whether an established rest continues. It also outlasts an occlusion."""
        rest = track.rest
        if rest is None or name not in self._correlations:
            return False
        frame = self._frame
        threshold = SIMILAR_CORRELATION if rest.is_established else UNCHANGED_CORRELATION
        if box and box.iou(rest.box) > REST_IOU_THRESHOLD and self._correlations[name] > threshold:
            if self._correlations[name] < (1 + UNCHANGED_CORRELATION) / 2:
                seconds = min(frame.time - rest.last_unchanged_time, 1)
                alpha = compute_ema_alpha(seconds, REST_ADAPTATION_SECONDS)
                rest.structure += alpha * (sample_structure(frame, rest.box) - rest.structure)
            rest.last_unchanged_time = frame.time
            return rest.is_established
        if not rest.is_established:
            track.rest = None
        return False


def _find_occluded_resting_tracks(tracks: Mapping[str, AssociationState]) -> set[str]:
    """Return the long-resting tracks that a moving one covers, which would drag the tracker."""
    rest_boxes = {
        name: track.rest.box
        for name, track in tracks.items()
        if track.rest
        and track.rest.last_unchanged_time - track.rest.start_time >= LONG_REST_SECONDS
        and track.rest.box.iou(track.last_seen.box) > REST_IOU_THRESHOLD
    }
    if not rest_boxes:
        return set()
    moving_boxes = [
        track.last_seen.box
        for name, track in tracks.items()
        if name not in rest_boxes and track.is_confirmed and track.is_visible and track.is_supported
    ]
    coverages = compute_coverages(stack_corners(rest_boxes.values()), stack_corners(moving_boxes))
    return set(compress(rest_boxes, (coverages > OCCLUDED_COVERAGE).any(axis=1)))


def _is_leaving(track: AssociationState, frame: Frame) -> bool:
    """Return whether the track has reached the frame's edge, and will soon be past it.

    A tracker would then stay on the edge, or pass to whoever enters there.
    """
    last_seen = track.last_seen
    if not track.is_confirmed or frame.time - last_seen.time > MAX_LEAVING_LOST_SECONDS:
        return False
    future_box = last_seen.extrapolate_box(frame.time + MAX_EXIT_SECONDS)
    if future_box.overlap((0, 0, frame.width, frame.height)):
        return False
    now, future = stack_corners([last_seen.extrapolate_box(frame.time), future_box])
    is_past_side = np.r_[future[2:] <= 0, future[:2] >= (frame.width, frame.height)]
    return bool((is_past_side & find_clipped_sides(now, frame)).any())


def _extrapolate_exit(track: AssociationState, frame: Frame) -> Box | None:
    """Return the part of a leaving track's box that is in `frame`, or None if it is too thin."""
    box = track.last_seen.extrapolate_box(frame.time).inside(frame.width, frame.height)
    is_too_thin = min(box.w, box.h) < MIN_EXIT_SIDE_FRACTION * max(box.w, box.h, 1)
    return None if is_too_thin else box


def _is_jump(track: AssociationState, box: Box, frame: Frame) -> bool:
    """Return whether `box` is too far from both the track's last position and its prediction."""
    last_seen = track.last_seen
    seconds = min(frame.time - last_seen.time, MAX_JUMP_SECONDS)
    size = max(math.sqrt(item.w * item.h) for item in (box, last_seen.box))
    distance = min(
        math.dist(box.centre, item.centre)
        for item in (last_seen.box, last_seen.extrapolate_box(frame.time))
    )
    return distance > size * (MAX_JUMP_SIZES + MAX_JUMP_SIZES_PER_SECOND * seconds)
