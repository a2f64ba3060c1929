"""Starting a track on a detection, and correcting it with later ones."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from followspot.frame import Floats, Frame
from followspot.operators.base import Detection
from followspot.operators.detection.appearance import sample_structure
from followspot.operators.detection.association_state import (
    AssociationState,
    Measurement,
    RestReference,
)
from followspot.operators.detection.box_arrays import is_clipped
from followspot.operators.detection.detection_batch import DetectionBatch
from followspot.trackers.base import Model, Scene, Target
from followspot.trackers.common.numerics import compute_ema_alpha
from followspot.types import Box, Start

CONFIRMED_RANK = -1
CANDIDATE_RANK = -2

# A gain is how far the tracker's box moves toward a detection. The tracker's has less jitter.
MIN_DETECTOR_GAIN = 0.15
MAX_DETECTOR_GAIN = 0.8
DRIFT_TIME_CONSTANT_SECONDS = 0.5
"""A detector's gain rises with the time since the last match."""
RESTING_GAIN = 0.3
MOTION_GAIN = 0.8
UNRELIABLE_GAIN_FACTOR = 0.3
"""For a detection with a low score, or a motion proposal whose area has jumped."""
OCCLUDED_SIZE_GAIN_FACTOR = 0.5
MAX_MOTION_AREA_RATIO = 1.5

AGREEMENT_IOU_THRESHOLD = 0.25
"""Below this, the tracker's path since the last match is replaced by a straight one."""
MAX_INTERPOLATED_SECONDS = 4.0
MAX_TEMPLATE_AREA_RATIO = 2.0
"""A target's appearance is learned again after its area changes by more than this factor."""
SCORE_TIME_CONSTANT_SECONDS = 0.7
COLOR_TIME_CONSTANT_SECONDS = 2.0
MAX_COLOR_ALPHA = 0.35
MIN_REST_SECONDS = 0.35
REST_RELEASE_IOU_THRESHOLD = 0.5
REST_RELEASE_SECONDS = 2.0


@dataclass
class TrackUpdater:
    """Applies the detections of `batch` to targets of `scene`, in `frame`."""

    model: Model[Any]
    scene: Scene[Any]
    frame: Frame
    batch: DetectionBatch

    def start_track(
        self, name: str, finder_id: str, column: int, colors: Floats
    ) -> AssociationState:
        """Add a target on the batch's detection at `column` to the scene, and return its track."""
        frame = self.frame
        detection = self.batch.detections[column]
        box = detection.box
        self.model.add(self.scene, frame, [Start(name, box)])
        self.scene.targets[name].rank = CANDIDATE_RANK
        measurement = Measurement(frame.time, box)
        track = AssociationState(
            finder_id=finder_id,
            start_time=frame.time,
            start_box=box,
            template_area=box.w * box.h,
            last_support_time=frame.time,
            last_examined_time=frame.time,
            last_match=measurement,
            last_seen=measurement,
            colors=colors,
            mean_score=detection.score,
            is_template_truncated=is_clipped(box, frame),
            is_motion_only=self.batch.is_motion,
        )
        if column < len(self.batch.earlier_samples):
            track.trajectory.prepend_samples(self.batch.earlier_samples[column])
        track.record_position(frame, box, 1.0)
        track.last_match = track.last_seen
        self._record_evidence(track, detection)
        return track

    def apply_match(
        self, name: str, track: AssociationState, detection: Detection, colors: Floats | None
    ) -> None:
        """Correct the track and its path since the last match. `colors` is None if occluded."""
        frame = self.frame
        elapsed_seconds = frame.time - track.last_match.time
        is_first_detection = track.is_motion_only and not self.batch.is_motion
        if is_first_detection:
            track.is_motion_only = False
            track.is_excluded = False
            track.hit_count = 0
            track.mean_score = detection.score
        elif (
            track.is_motion_only
            and not track.is_established
            and _is_erratic(track, detection, frame)
        ):
            track.hit_count = 0
            track.start_box = detection.box
            track.has_moved = False
        alpha = compute_ema_alpha(elapsed_seconds, SCORE_TIME_CONSTANT_SECONDS)
        track.mean_score += alpha * (detection.score - track.mean_score)
        track.hit_count += 1
        track.miss_count = 0
        track.record_support(frame.time)

        box = detection.box
        tracked_box = track.last_seen.box
        is_consistent = track.is_visible and tracked_box.iou(box) > AGREEMENT_IOU_THRESHOLD
        if is_consistent:
            gain = 1 if is_first_detection else self._compute_gain(track, detection)
            correction = gain * np.subtract(box, tracked_box)
            if colors is None and track.is_confirmed and not is_clipped(box, frame):
                # An occluder usually hides the lower part, so the top is kept and the size is not.
                correction[0] += (1 - OCCLUDED_SIZE_GAIN_FACTOR) * correction[2] / 2
                correction[2:] *= OCCLUDED_SIZE_GAIN_FACTOR
            box = Box(*(correction + tracked_box).tolist())
            track.trajectory.distribute_correction(track.last_match.time, correction)
        elif track.is_visible:
            track.trajectory.erase_after(track.last_match.time)
        self.move_target(name, track, box, has_drifted=track.is_visible and not is_consistent)
        if elapsed_seconds <= MAX_INTERPOLATED_SECONDS:
            track.trajectory.fill_after(track.last_match.time)
        track.last_match = track.last_seen

        if track.colors is None or is_first_detection or track.is_template_truncated:
            track.colors = track.colors if colors is None else colors
        elif colors is not None:
            alpha = compute_ema_alpha(elapsed_seconds, COLOR_TIME_CONSTANT_SECONDS)
            track.colors = track.colors + min(alpha, MAX_COLOR_ALPHA) * (colors - track.colors)
        self._record_evidence(track, detection)

    def move_target(
        self, name: str, track: AssociationState, box: Box, *, has_drifted: bool = False
    ) -> None:
        """Put the target at `box`, and learn its appearance again if that is outdated."""
        frame = self.frame
        target = self.scene.targets[name]
        # A template that was learned at the image's edge shows only part of the target.
        has_entered = track.is_template_truncated and not is_clipped(box, frame)
        area_change = abs(math.log(box.w * box.h / track.template_area))
        if has_drifted or has_entered or area_change > math.log(MAX_TEMPLATE_AREA_RATIO):
            track.is_template_truncated = is_clipped(box, frame)
            track.template_area = box.w * box.h
            new_target = Target(name, *box.centre, box.w, box.h, frame.time, rank=target.rank)
            (target,) = self.model.describe(frame, [new_target])
            self.scene.targets[name] = target
        target.correct(frame, box)
        track.record_position(frame, box, target.score)

    def renew_rest(self, track: AssociationState) -> None:
        """Take a new rest reference at the track's supported box, unless its own is still valid."""
        frame = self.frame
        box = track.last_seen.box
        rest = track.rest
        is_current = rest is not None and rest.last_unchanged_time == frame.time
        if rest and is_current:
            rest.is_established |= frame.time - rest.start_time >= MIN_REST_SECONDS
            # A reference that was renewed in every frame would not notice steady movement.
            if not self.batch.is_motion and frame.time - rest.sample_time >= MIN_REST_SECONDS:
                rest.sample_time = frame.time
                rest.box = box
                rest.structure = sample_structure(frame, box)
            return
        # An occlusion must not replace the reference of a parked object.
        is_kept = (
            rest is not None
            and rest.box.iou(box) > REST_RELEASE_IOU_THRESHOLD
            and frame.time - rest.last_unchanged_time < REST_RELEASE_SECONDS
        )
        if not is_kept:
            structure = sample_structure(frame, box)
            track.rest = RestReference(box, structure, frame.time, frame.time, frame.time)

    def _record_evidence(self, track: AssociationState, detection: Detection) -> None:
        track.add_label_vote(detection.label, detection.score)
        if not self.batch.is_motion:
            is_confident = detection.score >= self.batch.confident_score
            track.confident_hit_count += is_confident
            if self.batch.region or is_confident:
                track.needs_enlargement = self.batch.region is not None
        self.renew_rest(track)

    def _compute_gain(self, track: AssociationState, detection: Detection) -> float:
        """Return how far to move from the tracker's box toward the detection's, from 0 to 1."""
        box = detection.box
        is_reliable = detection.score >= self.batch.confident_score
        # The tracker cannot follow the size of an object that is entering or leaving.
        if is_reliable and (track.is_template_truncated or is_clipped(box, self.frame)):
            return 1
        if self.batch.is_motion:
            tracked_box = track.last_seen.box
            area_change = abs(math.log(box.w * box.h / (tracked_box.w * tracked_box.h)))
            is_reliable = area_change < math.log(MAX_MOTION_AREA_RATIO) or not track.is_confirmed
            gain = MOTION_GAIN
        else:
            elapsed_seconds = self.frame.time - track.last_match.time
            gain = compute_ema_alpha(elapsed_seconds, DRIFT_TIME_CONSTANT_SECONDS)
            gain = min(max(gain, MIN_DETECTOR_GAIN), MAX_DETECTOR_GAIN)
        if track.is_resting:
            gain = min(gain, RESTING_GAIN)
        return gain if is_reliable else UNRELIABLE_GAIN_FACTOR * gain


def _is_erratic(track: AssociationState, detection: Detection, frame: Frame) -> bool:
    """Return whether `detection` is far from the extrapolation of earlier ones, as flicker is."""
    predicted_box = track.last_match.extrapolate_box(frame.time).inside(frame.width, frame.height)
    has_velocity = track.last_match.velocity is not None
    return has_velocity and predicted_box.iou(detection.box) < AGREEMENT_IOU_THRESHOLD
