"""The score scales and coordinate checks that detection files and detectors share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from followspot.errors import InputError
from followspot.operators.detection.box_arrays import Doubles, Mask

START_SCORE_THRESHOLD = 0.4
"""The normalized score that a detection needs to start a target."""
PROBABILITY_TOLERANCE = 0.01
"""How far rounding may put a probability above 1."""
MAX_LOGIT = 10
MAX_FRACTIONAL_COORDINATE = 1.5
"""Boxes within this distance of the origin are fractions of the image size, and not pixels."""


class ScoreScale(NamedTuple):
    """A convention for scores, and the function that maps it to the range 0 to 1."""

    name: str
    normalize: Callable[[Doubles], Doubles]


PROBABILITIES = ScoreScale("probabilities", lambda scores: np.minimum(scores, 1))


def infer_score_scale(min_score: float, max_score: float) -> ScoreScale:
    """Return the scale that scores from `min_score` to `max_score` are most likely on.

    No scale maps by rank, which would discard the lowest of several confident detections.
    """
    if min_score >= 0 and max_score <= 1 + PROBABILITY_TOLERANCE:
        return PROBABILITIES
    if max_score <= 0:
        return ScoreScale("log-probabilities", np.exp)
    if min_score < 0 or max_score <= MAX_LOGIT:
        # The sigmoid, in a form that cannot overflow.
        return ScoreScale("logits", lambda scores: (1 + np.tanh(scores / 2)) / 2)
    if max_score <= 100:
        return ScoreScale("percentages", lambda scores: scores / 100)
    return ScoreScale(f"fractions of {max_score:g}", lambda scores: scores / max_score)


def check_pixel_units(boxes: Doubles, origin_name: object) -> None:
    """Raise `InputError` if the (N, 4) `boxes` are fractions of the image size.

    They are not scaled, because such formats differ in whether x,y is the corner or the center.
    """
    has_area = (boxes[:, 2:] > 0).all(axis=1)
    if has_area.any() and np.abs(boxes[has_area]).max() <= MAX_FRACTIONAL_COORDINATE:
        raise InputError(
            f"{origin_name}: its coordinates are from 0 to 1, but must be pixels; multiply them "
            "by the image's width and height, with x,y at each box's top-left corner"
        )


def find_outside_boxes(boxes: Doubles, width: int, height: int) -> Mask:
    """Return which of the (N, 4) `boxes` have no area inside an image of this size."""
    top_left = np.maximum(boxes[:, :2], 0)
    bottom_right = (boxes[:, :2] + boxes[:, 2:]).clip(max=[width, height])
    return np.asarray((bottom_right <= top_left).any(axis=1))
