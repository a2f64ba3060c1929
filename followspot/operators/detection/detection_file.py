"""Reads precomputed detections from a MOTChallenge file."""

import math
from pathlib import Path

import numpy as np

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.io.number_table import NumberTable, read_number_table
from followspot.operators.base import Detection
from followspot.operators.detection.validation import (
    PROBABILITIES,
    START_SCORE_THRESHOLD,
    check_pixel_units,
    find_outside_boxes,
    infer_score_scale,
)
from followspot.operators.source_warnings import report_warning
from followspot.types import Box

MAX_OUTSIDE_FRACTION = 0.02
"""A tracker's output has a few boxes that have left the image. More make a result incomplete."""
# A file is probably for a smaller image if this many distinct boxes lie within this fraction of
# both the width and the height.
MIN_EXTENT_BOX_COUNT = 50
MAX_EXTENT_FRACTION = 0.68

# A row is frame,id,x,y,w,h[,score], with frames and pixels counted from 1.
_FRAME_COLUMN = 0
_BOX_COLUMNS = slice(2, 6)
_SCORE_COLUMN = 6


class DetectionFile:
    """The detections in `path` whose unnormalized score is at least `min_score`."""

    def __init__(self, path: Path, min_score: float | None) -> None:
        self._path = path
        table = _read_table(path)
        frame_numbers = table[:, _FRAME_COLUMN]
        has_scores = table.shape[1] > _SCORE_COLUMN
        scores = table[:, _SCORE_COLUMN] if has_scores else np.ones(len(table))
        selected = np.flatnonzero(scores >= (-math.inf if min_score is None else min_score))
        selected = selected[np.argsort(frame_numbers[selected], kind="stable")]
        self._frame_indices = frame_numbers[selected] - 1  # (N,), ascending
        self._boxes = table[selected, _BOX_COLUMNS] - [1, 1, 0, 0]  # (N, 4)
        if len(np.unique(scores)) < 2:
            # A constant is a placeholder, such as -1.
            scores = np.ones(len(scores))
        self._score_scale = (
            infer_score_scale(scores.min(), scores.max()) if len(scores) else PROBABILITIES
        )
        self._scores = self._score_scale.normalize(scores)[selected]  # (N,)
        frame_steps = np.diff(np.unique(frame_numbers)).astype(np.int64)
        self._frame_stride = int(np.gcd.reduce(frame_steps)) or 1

    def get_detections(self, frame: Frame) -> list[Detection] | None:
        """Return the detections inside `frame`, or None if the file's stride skips it."""
        frame_indices = self._frame_indices
        start, stop = np.searchsorted(frame_indices, [frame.index, frame.index + 1])
        is_between_samples = (
            start == stop
            and len(frame_indices) > 0
            and (frame.index - frame_indices[0]) % self._frame_stride != 0
        )
        if is_between_samples:
            return None
        is_inside = ~find_outside_boxes(self._boxes[start:stop], frame.width, frame.height)
        boxes = self._boxes[start:stop][is_inside].tolist()
        scores = self._scores[start:stop][is_inside].tolist()
        return [Detection(Box(*box), score) for box, score in zip(boxes, scores, strict=True)]

    def check_frame_size(self, width: int, height: int) -> None:
        """Raise `InputError` if no box has any area inside an image of this size."""
        if len(self._boxes) and find_outside_boxes(self._boxes, width, height).all():
            raise InputError(self._describe_outside_boxes(len(self._boxes), width, height))

    def report_geometry_warnings(self, width: int, height: int) -> None:
        """Report boxes that are outside the image, or that suggest a smaller image."""
        if not len(self._boxes):
            return
        key = f"detection_geometry:{self._path}"
        right, bottom = self._get_extent()
        if outside_count := int(find_outside_boxes(self._boxes, width, height).sum()):
            message = self._describe_outside_boxes(outside_count, width, height)
            is_incomplete = outside_count > MAX_OUTSIDE_FRACTION * len(self._boxes)
            report_warning(key, message, is_incomplete=is_incomplete)
        elif (
            max(right / width, bottom / height) < MAX_EXTENT_FRACTION
            and len(np.unique(self._boxes, axis=0)) >= MIN_EXTENT_BOX_COUNT
        ):
            report_warning(
                key,
                f"{self._path.name}: all detections are within the top-left {right:.0f}x"
                f"{bottom:.0f} pixels of the {width}x{height} image; the file may be for another "
                "resolution",
            )

    def report_score_warnings(self) -> None:
        """Report if the scores start no target, or exclude some on a scale that was inferred."""
        key = f"detection_scores:{self._path}"
        name = self._path.name
        total_count = len(self._scores)
        weak_count = int((self._scores < START_SCORE_THRESHOLD).sum())
        if not total_count:
            report_warning(key, f"{name}: lists no detection, or none that reaches min_score")
        elif weak_count == total_count or (weak_count and self._score_scale != PROBABILITIES):
            report_warning(
                key,
                f"{name}: with its scores read as {self._score_scale.name}, {weak_count} of "
                f"{total_count} detections are below the {START_SCORE_THRESHOLD:.0%} confidence "
                "that starts a target",
            )

    def report_excess_frames(self, last_frame_index: int) -> None:
        """Mark the result incomplete if any detection is for a frame after `last_frame_index`."""
        if excess_count := int((self._frame_indices > last_frame_index).sum()):
            report_warning(
                f"detection_frames:{self._path}",
                f"{self._path.name}: {excess_count} of {len(self._boxes)} detections are past the "
                f"last frame; the file runs to frame {self._frame_indices[-1] + 1:.0f} and the "
                f"video to frame {last_frame_index + 1}, counted from 1",
                is_incomplete=True,
            )

    def _get_extent(self) -> tuple[float, float]:
        """Return the largest x and the largest y that any box reaches."""
        right, bottom = (self._boxes[:, :2] + self._boxes[:, 2:]).max(axis=0)
        return right, bottom

    def _describe_outside_boxes(self, outside_count: int, width: int, height: int) -> str:
        right, bottom = self._get_extent()
        return (
            f"{self._path.name}: {outside_count} of {len(self._boxes)} detections are empty or "
            f"outside the {width}x{height} image; its boxes reach {right:.0f}x{bottom:.0f}, so "
            "check that it is for this resolution"
        )


def _read_table(path: Path) -> NumberTable:
    table = read_number_table(path, 6, may_be_empty=True)
    frame_numbers = table[:, _FRAME_COLUMN]
    is_finite = np.isfinite(table[:, : _SCORE_COLUMN + 1]).all()
    if not is_finite or (frame_numbers < 1).any() or (frame_numbers % 1).any():
        raise InputError(
            f"{path}: each row must be finite frame,id,x,y,w,h,score, with frames counted from 1"
        )
    check_pixel_units(table[:, _BOX_COLUMNS], path)
    return table
