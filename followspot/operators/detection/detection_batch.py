"""What association receives from a finder, and what it tells the finder's schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from followspot.frame import Frame
from followspot.operators.base import Detection
from followspot.operators.detection.trajectory import Sample
from followspot.operators.detection.validation import (
    START_SCORE_THRESHOLD,
    check_pixel_units,
    find_outside_boxes,
)
from followspot.operators.source_warnings import report_warning
from followspot.types import Box

MIN_DETECTION_SIDE = 2


@dataclass(frozen=True, kw_only=True)
class DetectionBatch:
    """The result of examining one frame, with its boxes in the current frame."""

    detections: Sequence[Detection]
    time: float
    """Of the frame that was examined, which on a camera precedes the current one."""
    is_motion: bool = False
    """Whether one box may contain several objects, and stationary objects are not detected."""
    start_score: float = START_SCORE_THRESHOLD
    """The score that starts a candidate."""
    confident_score: float = START_SCORE_THRESHOLD
    """The score from which a detection is seldom false."""
    region: Box | None = None
    """The part of the frame that was enlarged and examined. None is the whole frame."""
    excluded_boxes: Sequence[Box] = ()
    """The objects of classes that were not selected."""
    earlier_samples: Sequence[Sequence[Sample]] = ()
    """For as many of `detections` as have one, the path since the examined frame."""


class TrackSummary(NamedTuple):
    """What a schedule may know about a source's targets."""

    boxes: Sequence[Box]
    """The boxes that are being reported."""
    moving_boxes: Sequence[Box] = ()
    """The boxes of this operator's visible targets and candidates that are not at rest."""
    has_uncertain_track: bool = False
    """Whether one of them is a candidate, or has just been lost or missed."""
    depends_on_motion: bool = False
    """Whether one of them has no detection, or is lost, entering or leaving."""
    is_last_frame: bool = False


def check_coordinates(batch: DetectionBatch, frame: Frame, finder_id: str) -> None:
    """Reject fractional coordinates, and report a confident detection outside the frame."""
    origin_name = f"operator {finder_id!r}"
    confident_boxes = [item.box for item in batch.detections if item.score >= batch.start_score]
    boxes = np.array(confident_boxes, float).reshape(-1, 4)
    check_pixel_units(boxes, origin_name)
    outside_boxes = boxes[find_outside_boxes(boxes, frame.width, frame.height)]
    if len(outside_boxes):
        report_warning(
            f"detection_geometry:{finder_id}",
            f"{origin_name} gave detections that are empty or outside the {frame.width}x"
            f"{frame.height} image, such as {Box.of(outside_boxes[0])}; each must be x,y,w,h "
            "in pixels at this resolution",
            is_incomplete=True,
        )


def clip_detections(batch: DetectionBatch, frame: Frame) -> DetectionBatch:
    """Return `batch` with its boxes clipped to `frame`, and without those then too small."""
    clipped = (
        Detection(Box.of(box).inside(frame.width, frame.height), float(score), label)
        for box, score, label in batch.detections
    )
    detections = [item for item in clipped if min(item.box.w, item.box.h) >= MIN_DETECTION_SIDE]
    return replace(batch, detections=detections)
