"""The `detect` operator: a detector that runs only on the frames and regions that need it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import override

import cv2
import numpy as np

from followspot.errors import require_field
from followspot.frame import Frame
from followspot.operators.analytics.shapes import Point
from followspot.operators.base import Detection, State
from followspot.operators.detection.detect_schedule import DEFAULT_EVERY_SECONDS, DetectSchedule
from followspot.operators.detection.detection_batch import DetectionBatch, TrackSummary
from followspot.operators.detection.detector_finder import DetectorFinder, RunRequest
from followspot.operators.detection.detector_output import normalize_scores
from followspot.operators.detection.enlargement import select_small_boxes
from followspot.operators.detection.motion import Motion
from followspot.operators.detection.motion_gate import MotionGate
from followspot.types import Event

DEFAULT_CLASSES = ("person", "bicycle", "car", "motorcycle", "bus", "truck")
MOBILE_CLASSES = (*DEFAULT_CLASSES, "bird", "cat", "dog", "horse", "sheep", "cow", "bear")
"""Any other COCO label on a moving object is a mistake, as `cell phone` is on a car from above."""
SUPPORT_SCORE_FRACTION = 0.5
"""A detection with this fraction of `min_score` keeps a target, but does not start one."""

# Keys of the operator's state, which checkpoints store.
_SCHEDULE = "schedule"
_MOTION = "motion"
_MOTION_GATE = "motion_gate"


class _AuxiliaryMotion(Motion):
    """Motion detection beside a detector, which still works while the camera moves."""

    reports_camera_movement = False


@dataclass(frozen=True, kw_only=True)
class Detect(DetectorFinder):
    """Starts a labelled target on each person and vehicle, or on each object of `classes`."""

    tracking_interval_seconds = Motion.tracking_interval_seconds
    every_seconds: float = DEFAULT_EVERY_SECONDS
    """The shortest interval between runs of the detector. The budget of runs scales with it."""
    masks: tuple[tuple[Point, ...], ...] = ()
    """Polygons within which motion, and the centers of detections, are ignored."""
    unlabelled: bool = True
    """Whether to report moving objects that the detector cannot name."""

    def __post_init__(self) -> None:
        super().__post_init__()
        is_score_valid = self.min_score is None or 0 <= self.min_score <= 1
        require_field(self, "min_score", is_score_valid, "0 to 1")
        require_field(self, "classes", self.classes != (), "1 or more labels")
        Motion(masks=self.masks)  # It validates them.

    @override
    def check_frame_size(self, width: int, height: int) -> None:
        self._motion.check_frame_size(width, height)

    @override
    def get_labels(self) -> Sequence[str] | None:
        is_default_model = not (self.detector or self.model or self.model_folder or self.model_file)
        return self.classes or (DEFAULT_CLASSES if is_default_model else None)

    @override
    def schedule_run(self, state: State, frame: Frame, tracks: TrackSummary) -> RunRequest | None:
        schedule: DetectSchedule = state.setdefault(_SCHEDULE, DetectSchedule())
        return schedule.request_run(frame, tracks, self.every_seconds, self.masks)

    @override
    def create_batch(
        self, state: State, frame: Frame, request: RunRequest, raw_detections: list[Detection]
    ) -> DetectionBatch:
        raw_detections = [item for item in raw_detections if not self._is_masked(item)]
        batch = super().create_batch(state, frame, request, raw_detections)
        min_score = self._get_min_score()
        if request.region is None:
            boxes = [item.box for item in batch.detections if item.score >= min_score]
            state[_SCHEDULE].small_boxes = select_small_boxes(boxes, frame)
        excluded_boxes = [
            detection.box
            for detection in normalize_scores(state, raw_detections)
            if detection.score >= min_score and self._is_excluded_class(detection.label)
        ]
        confident_score = self._detector.confident_score if self.min_score is None else 0
        return replace(
            batch,
            start_score=min_score,
            confident_score=max(confident_score, min_score),
            excluded_boxes=excluded_boxes,
        )

    def find_motion(
        self, state: State, frame: Frame, tracks: TrackSummary
    ) -> list[Detection] | None:
        """Return the motion proposals in `frame`, or None if it was not examined."""
        gate: MotionGate = state.setdefault(_MOTION_GATE, MotionGate())
        if not gate.admit_frame(frame, tracks, self.masks):
            return None
        return self._motion.find(state.setdefault(_MOTION, {}), frame, tracks.boxes)

    @override
    def pop_events(self, state: State) -> Iterable[Event]:
        return self._motion.pop_events(state.get(_MOTION, {}))

    @cached_property
    def _motion(self) -> Motion:
        return _AuxiliaryMotion(masks=self.masks)

    @property
    def _has_coco_labels(self) -> bool:
        return set(DEFAULT_CLASSES) <= set(self._detector.labels)

    @override
    def _get_classes(self) -> Sequence[str]:
        return self.classes or (DEFAULT_CLASSES if self._has_coco_labels else ())

    @override
    def _get_min_kept_score(self) -> float:
        return SUPPORT_SCORE_FRACTION * self._get_min_score()

    def _is_masked(self, detection: Detection) -> bool:
        return any(
            cv2.pointPolygonTest(np.array(polygon, np.float32), detection.box.centre, False) >= 0
            for polygon in self.masks
        )

    def _is_excluded_class(self, label: str) -> bool:
        """Return whether `label` names a moving object of a class that is not selected."""
        classes = {name.casefold() for name in self._get_classes()}
        is_plausible = label in MOBILE_CLASSES if self._has_coco_labels else bool(label)
        return is_plausible and bool(classes) and label.casefold() not in classes
