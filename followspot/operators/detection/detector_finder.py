"""The settings and the steps that all operators with an object detector share."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from followspot import plugins
from followspot.errors import FieldError, InputError, require_field
from followspot.frame import Frame
from followspot.operators.base import Detection, Detector, Finder, State
from followspot.operators.detection.detection_batch import DetectionBatch, TrackSummary
from followspot.operators.detection.detector_output import (
    normalize_scores,
    parse_detections,
    suppress_duplicates,
)
from followspot.operators.detection.enlargement import crop_frame, restore_detections
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.types import Box

DEFAULT_DETECTOR = "detr"
TIME_TOLERANCE_SECONDS = 1e-6
NEXT_RUN_TIME = "due"
"""A key of the operator's state, which checkpoints store."""


class RunRequest(NamedTuple):
    """A run of the detector that a schedule has asked for."""

    region: Box | None = None
    """The part of the frame to enlarge. None is the whole frame."""


@dataclass(frozen=True, kw_only=True)
class DetectorFinder(Finder):
    """Runs a detector. `find` is split into steps, so that a camera can run one in a thread."""

    detector: str | None = None
    model: str | None = None
    """The detector's model, by its name on the Hugging Face hub."""
    model_folder: Path | None = None
    model_file: Path | None = None
    """A YOLO or RT-DETR model in ONNX format, which needs no `detector`."""
    every_seconds: float = 1.0
    """The interval between runs of the detector."""
    classes: tuple[str, ...] | None = None
    min_score: float | None = None
    """By default 0.8 for DETR, 0.4 for an ONNX file, 0.5 for a plugin, and none for a `path`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        detector_names = plugins.list_plugins("detectors")
        is_known = self.detector is None or self.detector in detector_names
        require_field(self, "detector", is_known, ", ".join(detector_names))
        require_field(self, "every_seconds", self.every_seconds >= 0, "0 or more")
        if self.model_file and (self.model or self.model_folder or self.detector == "detr"):
            raise FieldError("model_file replaces detr, model and model_folder", "model_file")

    @property
    def uses_detector(self) -> bool:
        return True

    def check(self) -> None:
        if self.model_file and not self.model_file.is_file():
            raise InputError(f"{self.model_file}: no such file")

    def get_labels(self) -> Sequence[str] | None:
        return self.classes or None

    def find(self, state: State, frame: Frame, followed: Sequence[Box]) -> list[Detection] | None:
        batch = self.detect_if_due(state, frame, TrackSummary(followed))
        return None if batch is None else list(batch.detections)

    def detect_if_due(
        self, state: State, frame: Frame, tracks: TrackSummary
    ) -> DetectionBatch | None:
        """Return the detections in `frame`, or None if the schedule skips it."""
        if (request := self.schedule_run(state, frame, tracks)) is None:
            return None
        return self.create_batch(state, frame, request, self.run_detector(frame, request.region))

    def schedule_run(self, state: State, frame: Frame, tracks: TrackSummary) -> RunRequest | None:
        """Return the run that is due in `frame`, if any, and record it."""
        if frame.time < state.get(NEXT_RUN_TIME, 0):
            return None
        state[NEXT_RUN_TIME] = frame.time + self.every_seconds - TIME_TOLERANCE_SECONDS
        return RunRequest()

    def load_detector(self) -> Detector:
        """Return the detector, which each process loads once. Raise if `classes` is invalid."""
        detector = self._detector
        _check_classes(self.classes or (), detector)
        return detector

    def run_detector(self, frame: Frame, region: Box | None = None) -> list[Detection]:
        """Return all detections in `frame`, or in its `region`. Any thread may call this."""
        image = convert_to_bgr(crop_frame(frame, region) if region else frame)
        origin_name = f"detector {self.detector or str(self.model_file)!r}"
        detections = parse_detections(self.load_detector().detect(image), origin_name)
        return restore_detections(detections, region, frame) if region else detections

    def create_batch(
        self, state: State, frame: Frame, request: RunRequest, raw_detections: list[Detection]
    ) -> DetectionBatch:
        """Return what association needs of the result of `run_detector`."""
        detections = self._select_detections(state, raw_detections)
        return DetectionBatch(detections=detections, time=frame.time, region=request.region)

    def _select_detections(self, state: State, raw_detections: list[Detection]) -> list[Detection]:
        """Return the detections to associate, with scores from 0 to 1 and without duplicates."""
        detections = normalize_scores(state, raw_detections)
        classes = {label.casefold() for label in self._get_classes()}
        min_score = self._get_min_kept_score()
        # A minimum outside 0 to 1 can only be on the detector's own scale.
        compared_detections = detections if 0 <= min_score <= 1 else raw_detections
        return suppress_duplicates(
            [
                detection
                for detection, compared in zip(detections, compared_detections, strict=True)
                if compared.score >= min_score
                and (not classes or detection.label.casefold() in classes)
            ]
        )

    @cached_property
    def _detector(self) -> Detector:
        model = self.model_file or self.model_folder or self.model
        name = self.detector or (None if self.model_file else DEFAULT_DETECTOR)
        return _load_detector(name, model, self.model_file and self.model_file.stat().st_mtime_ns)

    def _get_classes(self) -> Sequence[str]:
        return self.classes or ()

    def _get_min_score(self) -> float:
        return self._detector.default_min_score if self.min_score is None else self.min_score

    def _get_min_kept_score(self) -> float:
        return self._get_min_score()


def _check_classes(classes: Sequence[str], detector: Detector) -> None:
    """Raise `InputError` if the detector lists its labels and one of `classes` is not one."""
    known_labels = {label.casefold() for label in detector.labels}
    for name in classes:
        if known_labels and name.casefold() not in known_labels:
            allowed = textwrap.shorten(", ".join(dict.fromkeys(detector.labels)), 900)
            raise InputError(f"the detector has no class {name!r:.80}; allowed: {allowed}")


@lru_cache(4)
def _load_detector(name: str | None, model: str | Path | None, version: int | None) -> Detector:
    """Create the plugin `name`, or else an `OnnxDetector`. `version` is only a key of the cache."""
    if name is None:
        from followspot.operators.detection.onnx_detector import OnnxDetector

        assert isinstance(model, Path)
        return OnnxDetector(model)
    detector: Detector = plugins.load_plugin("detectors", name)(model)
    return detector
