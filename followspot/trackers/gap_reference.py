"""A small image of a target, with which any tracker can recognize it after a gap in the video."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from followspot.checkpoint import saved
from followspot.frame import Floats, Frame, Pixels
from followspot.trackers.crop import sample_box
from followspot.types import Box

PATCH_SIZE = 16
REFERENCE_INTERVAL_SECONDS = 1.0
"""The age at which a tracked target's reference is replaced."""

# Recognizing a stationary target.
DIFFERENCE_THRESHOLD = 20
"""A sample has changed if any RGB channel differs by more than this."""
MAX_CHANGED_FRACTION = 0.1
MAX_EXPOSURE_GAIN = 1.3

# Comparing the colors of a target that may have moved.
STRIPE_COUNT = 4
SIDE_MARGIN = 2
"""The columns at each side of a patch that are ignored, as mostly background."""
LAB_WEIGHTS = np.array([0.3, 1, 1], np.float32)
MAX_COLOR_DISTANCE = 5.0


@saved("gap.reference")
class GapReference(NamedTuple):
    """The RGB pixels of `box` at `time`, resampled to a square of `PATCH_SIZE`."""

    time: float
    box: Box
    patch: Pixels

    @classmethod
    def from_frame(cls, frame: Frame, box: Box) -> Self:
        return cls(frame.time, box, sample_box(frame, box, PATCH_SIZE))

    def is_unchanged(self, frame: Frame) -> bool:
        """Return whether `frame` has the same pixels in `box`, apart from noise and exposure."""
        patch = sample_box(frame, self.box, PATCH_SIZE)
        gain = (np.median(self.patch) + 1) / (np.median(patch) + 1)
        gain = np.clip(gain, 1 / MAX_EXPOSURE_GAIN, MAX_EXPOSURE_GAIN)
        is_changed = np.abs(gain * patch - self.patch).max(axis=2) > DIFFERENCE_THRESHOLD
        return bool(is_changed.mean() < MAX_CHANGED_FRACTION)

    def has_similar_colors(self, frame: Frame, box: Box) -> bool:
        """Return whether each horizontal stripe of `box` has a similar distribution of colors."""
        differences = _sort_stripes(sample_box(frame, box, PATCH_SIZE)) - _sort_stripes(self.patch)
        return bool(np.linalg.norm(differences, axis=2).mean() < MAX_COLOR_DISTANCE)


def _sort_stripes(patch: Pixels) -> Floats:
    """Return (STRIPE_COUNT, N, 3) weighted Lab values. Sorting makes them independent of pose."""
    lab = cv2.cvtColor(patch.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    stripes = lab[:, SIDE_MARGIN:-SIDE_MARGIN].reshape(STRIPE_COUNT, -1, 3)
    return np.asarray(np.sort(stripes * LAB_WEIGHTS, axis=1), np.float32)
