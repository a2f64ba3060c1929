"""Turns what a detector returns into validated, normalized and filtered detections."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np

from followspot.errors import InputError
from followspot.operators.base import Detection, State
from followspot.operators.detection.validation import PROBABILITIES, infer_score_scale
from followspot.types import Box

DUPLICATE_IOU_THRESHOLD = 0.7
_SCORE_RANGE = "score_range"
"""A key of the operator's state, which checkpoints store."""


def parse_detections(items: Iterable[Any] | None, origin_name: str) -> list[Detection]:
    """Return `items` as detections. Each may be a plain tuple of a box, a score and a label."""
    detections = []
    for item in () if items is None else items:
        try:
            box, score, label = Detection(*item)
            detection = Detection(Box.of(box), float(score), "" if label is None else str(label))
        except (TypeError, ValueError):
            detection = None
        if detection is None or not np.isfinite([*detection.box, detection.score]).all():
            raise InputError(
                f"{origin_name} returned {' '.join(repr(item).split()):.100}; expected a box of "
                "four finite numbers, a finite score and a label"
            )
        detections.append(detection)
    return detections


def normalize_scores(state: State, detections: Sequence[Detection]) -> list[Detection]:
    """Return `detections` with scores from 0 to 1.

    The scale is inferred from the range of all the source's scores so far, which `state` keeps.
    """
    if not detections:
        return []
    scores = [detection.score for detection in detections]
    known_scores = [*scores, *state.get(_SCORE_RANGE, ())]
    score_range = min(known_scores), max(known_scores)
    scale = infer_score_scale(*score_range)
    if scale != PROBABILITIES:
        state[_SCORE_RANGE] = score_range
    normalized_scores = scale.normalize(np.array(scores)).tolist()
    return [
        detection._replace(score=score)
        for detection, score in zip(detections, normalized_scores, strict=True)
    ]


def suppress_duplicates(detections: Sequence[Detection]) -> list[Detection]:
    """Apply non-maximum suppression across classes, since one vehicle may get two labels."""
    # OpenCV takes any two boxes whose areas sum to 0 or less for duplicates.
    boxes = [(x, y, max(w, 1), max(h, 1)) for (x, y, w, h), _, _ in detections]
    scores = [detection.score for detection in detections]
    kept_indices = cv2.dnn.NMSBoxes(boxes, scores, 0, DUPLICATE_IOU_THRESHOLD)
    return [detections[index] for index in sorted(kept_indices)]
