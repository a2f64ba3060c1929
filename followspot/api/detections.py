"""Detections from the caller's own detector, and the finders that pass them to association."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from followspot.api.arguments import create_type_error, parse_list
from followspot.errors import InputError, require_field
from followspot.frame import Frame, Pixels
from followspot.operators.base import Detection, Finder, State
from followspot.operators.detection.validation import check_pixel_units
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.types import Box, check_name

_NEXT_RUN_TIME = "next_run_time"


class DetectionArrays(Protocol):
    """A `followspot.Detections` or a `supervision.Detections`."""

    @property
    def xyxy(self) -> Any: ...


type DetectorFunction = Callable[[Pixels], DetectionArrays | None]


class Detections:
    """One image's detections, as parallel arrays.

    `xyxy` is (N, 4): left, top, right and bottom, in pixels. `confidence` is from 0 to 1, and 1 by
    default. `labels` are class names or class numbers.
    """

    def __init__(
        self,
        xyxy: ArrayLike,
        confidence: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> None:
        self.xyxy = _parse_corners(xyxy)
        count = len(self.xyxy)
        self.confidence = np.ones(count) if confidence is None else _parse_confidence(confidence)
        self.labels = [""] * count if labels is None else _parse_labels(labels)
        for name, values in (("confidence", self.confidence), ("labels", self.labels)):
            if len(values) != count:
                raise InputError(f"{name} has {len(values)} values, but xyxy has {count} boxes")

    def __len__(self) -> int:
        return len(self.xyxy)

    def __repr__(self) -> str:
        return f"Detections({self.xyxy.tolist()}, {self.confidence.tolist()}, {self.labels})"


def _parse_floats(name: str, values: Any) -> NDArray[np.float64]:
    try:
        return np.asarray(values, np.float64)
    # Torch raises RuntimeError for a tensor that requires a gradient.
    except (TypeError, ValueError, RuntimeError):
        raise create_type_error(name, values, "an array of numbers in host memory") from None


def _parse_corners(xyxy: ArrayLike) -> NDArray[np.float64]:
    corners = _parse_floats("xyxy", xyxy)
    if corners.shape == (0,):
        return corners.reshape(0, 4)
    if corners.shape[1:] != (4,):
        raise InputError(f"xyxy must have the shape (N, 4); got {corners.shape}")
    is_valid = np.isfinite(corners).all(axis=1) & (corners[:, 2:] >= corners[:, :2]).all(axis=1)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise InputError(
            f"xyxy[{index}] is {corners[index].tolist()}; "
            "allowed: finite left, top, right, bottom, with left <= right and top <= bottom"
        )
    return corners


def _parse_confidence(confidence: ArrayLike) -> NDArray[np.float64]:
    scores = _parse_floats("confidence", confidence)
    if scores.ndim != 1:
        raise InputError(f"confidence must have the shape (N,); got {scores.shape}")
    is_valid = (scores >= 0) & (scores <= 1)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise InputError(f"confidence[{index}] is {scores[index]}; allowed: 0 to 1")
    return scores


def _parse_labels(labels: Any) -> list[str]:
    values = labels.tolist() if hasattr(labels, "tolist") else labels
    return [parse_label(value) for value in parse_list("labels", values, "a list or an array")]


def parse_label(label: Any) -> str:
    """Return a class name or number as a string. Some detectors give their numbers as floats."""
    if isinstance(label, Real) and float(label).is_integer():
        return str(int(float(label)))
    if label is None or (isinstance(label, str) and not label):
        return ""
    if not isinstance(label, str):
        raise create_type_error("a label", label, "a string or an integer")
    check_name("label", label)
    return str(label)


@dataclass
class DetectionConverter:
    """Converts the caller's detections, and records the class numbers of supervision's."""

    class_ids: dict[str, int] = field(default_factory=dict)
    """By label, so that results converted for supervision have the detector's own `class_id`."""

    def convert_detections(self, detections: Any) -> list[Detection]:
        """Return the records of any `DetectionArrays`."""
        if not isinstance(detections, Detections):
            detections = self._read_supervision_detections(detections)
        boxes = detections.xyxy.copy()  # (N, 4), as x, y, w, h
        boxes[:, 2:] -= boxes[:, :2]
        check_pixel_units(boxes, "detections")
        rows = zip(boxes.tolist(), detections.confidence.tolist(), detections.labels, strict=True)
        return [Detection(Box(*box), score, label) for box, score, label in rows]

    def _read_supervision_detections(self, detections: Any) -> Detections:
        if not all(hasattr(detections, name) for name in ("xyxy", "confidence", "class_id")):
            expected = "a followspot.Detections, a supervision.Detections or None"
            raise create_type_error("detections", detections, expected)
        class_ids = detections.class_id
        class_names = getattr(detections, "data", {}).get("class_name")
        labels = class_ids if class_names is None else class_names
        parsed = Detections(detections.xyxy, detections.confidence, labels)
        if class_ids is not None:
            self.class_ids.update(zip(parsed.labels, map(int, class_ids), strict=False))
        return parsed


@dataclass(frozen=True, kw_only=True)
class SuppliedDetections(Finder):
    """Proposes the detections that `get_detections` returns, which is None if there was no run."""

    get_detections: Callable[[], list[Detection] | None]

    def find(self, state: State, frame: Frame, followed: Sequence[Box]) -> list[Detection] | None:
        return self.get_detections()


@dataclass(frozen=True, kw_only=True)
class FunctionDetections(Finder):
    """Proposes the detections that a function returns for a BGR image."""

    detect: DetectorFunction
    converter: DetectionConverter
    every_seconds: float = 0.0
    classes: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_field(self, "every_seconds", self.every_seconds >= 0, "0 or more")
        require_field(self, "classes", self.classes != (), "1 or more labels")

    def find(self, state: State, frame: Frame, followed: Sequence[Box]) -> list[Detection] | None:
        if frame.time < state.get(_NEXT_RUN_TIME, -math.inf):
            return None
        state[_NEXT_RUN_TIME] = frame.time + self.every_seconds - 1e-6
        result = self.detect(convert_to_bgr(frame))
        if result is None:
            return None
        detections = self.converter.convert_detections(result)
        if self.classes is None:
            return detections
        classes = {label.casefold() for label in self.classes}
        return [detection for detection in detections if detection.label.casefold() in classes]
