"""Proposes targets from a file of detections, or from a detector at a fixed interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from followspot.errors import FieldError, require_field
from followspot.frame import Frame
from followspot.operators.base import Detection, State
from followspot.operators.detection.detection_file import DetectionFile
from followspot.operators.detection.detector_finder import DetectorFinder
from followspot.types import Box

_IS_FILE_CHECKED = "is_file_checked"
"""A key of the operator's state, which checkpoints store."""


@dataclass(frozen=True, kw_only=True)
class Detections(DetectorFinder):
    """Starts targets on the boxes from a MOTChallenge file or from a detector."""

    path: Path | None = None
    """A MOTChallenge file. `{source}` is replaced by the source's name."""

    def __post_init__(self) -> None:
        if self.path:
            for key in ("model", "model_folder", "model_file", "classes"):
                require_field(self, key, not getattr(self, key), "only with a detector")
        if bool(self.path) == bool(self.detector or self.model_file):
            raise FieldError("give either path or detector", "path")
        super().__post_init__()

    @property
    def uses_detector(self) -> bool:
        return self.path is None

    def check(self) -> None:
        super().check()
        if self.path:
            _ = self._detection_file

    def check_frame_size(self, width: int, height: int) -> None:
        if self.path:
            self._detection_file.check_frame_size(width, height)

    def get_labels(self) -> Sequence[str] | None:
        return () if self.path else super().get_labels()

    def find(self, state: State, frame: Frame, followed: Sequence[Box]) -> list[Detection] | None:
        if self.uses_detector:
            return super().find(state, frame, followed)
        if not state.get(_IS_FILE_CHECKED):
            self._detection_file.report_geometry_warnings(frame.width, frame.height)
            self._detection_file.report_score_warnings()
            state[_IS_FILE_CHECKED] = True
        return self._detection_file.get_detections(frame)

    def finish_recording(self, state: State, last_frame_index: int) -> None:
        if self.path:
            self._detection_file.report_excess_frames(last_frame_index)

    @cached_property
    def _detection_file(self) -> DetectionFile:
        assert self.path is not None
        return DetectionFile(self.path, self.min_score)
