"""Detects that the object in a first box has moved away, while the tracker has stayed.

A first box often holds much background, as when a car emerges from behind a post. In front of a
fixed camera, that background then matches the template better than the object does. But motion that
begins inside the box, and that travels out of it, shows where the object is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from followspot.checkpoint import saved
from followspot.frame import Frame, Pixels
from followspot.trackers.crop import sample_box
from followspot.types import Box

GRID_SIZE = 12
"""Samples along each side of the box. A view extends one box further in every direction."""
MAX_AGE_SECONDS = 2.0
INTERVAL_SECONDS = 0.09
MAX_PAUSE_SECONDS = 0.31
"""Motion that resumes after a longer pause may be another object's."""
MIN_STATIONARY_IOU = 0.45
"""Of the tracker's box with the first. A tracker that has moved more is not on the background."""

CONTRAST_FRACTION = 0.4
DIFFERENCE_THRESHOLD_RANGE = (8, 20)
"""A sample has changed if it differs by this fraction of the box's standard deviation."""
# These two are fractions of the box's area.
MIN_INITIAL_CHANGE = 0.2
MIN_MOVING_AREA = 0.1
MOTION_SIGMA = 0.6
MIN_DEPARTURE_DISTANCE = 0.5
"""In box sizes: the scale on which motion is followed, and its distance from the tracker."""

_BOX = np.s_[GRID_SIZE : 2 * GRID_SIZE, GRID_SIZE : 2 * GRID_SIZE]
_AXIS = (np.arange(3 * GRID_SIZE) + 0.5) / GRID_SIZE - 1.5
"""The x of each column and the y of each row, in box sizes from the box's center."""
_POWERS = np.stack([_AXIS**0, _AXIS])


@saved("longterm.departure")
@dataclass(eq=False)
class DepartureDetector:
    """Follows the motion that begins in one target's first box."""

    box: Box
    start_time: float
    first_view: Pixels
    last_time: float
    last_view: Pixels
    motion_center: tuple[float, float] | None = None
    """As `_AXIS`. None until enough of the box has changed."""
    motion_time: float = 0.0
    is_finished: bool = False

    @classmethod
    def from_frame(cls, frame: Frame, box: Box) -> Self:
        view = _sample_view(frame, box)
        return cls(box, frame.time, view, frame.time, view)

    def find_departed_box(self, frame: Frame, tracked_box: Box) -> Box | None:
        """Return the first box at its object's new position, once that is far from the tracker."""
        age = frame.time - self.start_time
        self.is_finished = age > MAX_AGE_SECONDS or tracked_box.iou(self.box) < MIN_STATIONARY_IOU
        if self.is_finished or frame.time - self.last_time < INTERVAL_SECONDS:
            return None
        previous_view = self.last_view
        self.last_time = frame.time
        self.last_view = _sample_view(frame, self.box)
        is_changed = self._find_changes_since(self.first_view)
        if self.motion_center is None:
            self._find_motion_start(is_changed)
            return None
        if not self._follow_motion(is_changed & self._find_changes_since(previous_view)):
            self.is_finished = frame.time - self.motion_time > MAX_PAUSE_SECONDS
            return None
        x, y, w, h = self.box
        box = Box(x + self.motion_center[0] * w, y + self.motion_center[1] * h, w, h)
        center_x, center_y = box.centre
        tracked_x, tracked_y = tracked_box.centre
        distance = max(abs(center_x - tracked_x) / w, abs(center_y - tracked_y) / h)
        return box if distance > MIN_DEPARTURE_DISTANCE else None

    def _find_motion_start(self, is_changed: np.ndarray) -> None:
        inside_count = np.count_nonzero(is_changed[_BOX])
        if inside_count >= MIN_INITIAL_CHANGE * GRID_SIZE**2:
            self.motion_center = (0.0, 0.0)
            self.motion_time = self.last_time
            # A change that is mostly outside the box came from another object, or from the camera.
            self.is_finished = bool(2 * inside_count < np.count_nonzero(is_changed))

    def _follow_motion(self, is_moving: np.ndarray) -> bool:
        """Move `motion_center` to the moving samples near it. Return whether there are enough."""
        offsets = _AXIS - np.array(self.motion_center)[:, None]
        weights_x, weights_y = np.exp(offsets**2 * (-0.5 / MOTION_SIGMA**2))[:, None] * _POWERS
        (area, moment_x), (moment_y, _) = (weights_y @ is_moving @ weights_x.T).tolist()
        if area < MIN_MOVING_AREA * GRID_SIZE**2:
            return False
        self.motion_center = (moment_x / area, moment_y / area)
        self.motion_time = self.last_time
        return True

    @cached_property
    def _difference_threshold(self) -> int:
        contrast = CONTRAST_FRACTION * self.first_view[_BOX].std()
        return int(np.clip(contrast, *DIFFERENCE_THRESHOLD_RANGE))

    def _find_changes_since(self, earlier_view: Pixels) -> np.ndarray:
        """Return the mask of the samples of `last_view` that have changed in any channel."""
        differences = cv2.absdiff(earlier_view, self.last_view)
        is_unchanged = cv2.inRange(differences, (0, 0, 0), (self._difference_threshold,) * 3)
        return np.asarray(is_unchanged == 0)


def _sample_view(frame: Frame, box: Box) -> Pixels:
    """Return the RGB pixels around `box`. Each is a mean of four samples, to limit aliasing."""
    samples = sample_box(frame, Box.around(*box.centre, 3 * box.w, 3 * box.h), 6 * GRID_SIZE)
    size = (3 * GRID_SIZE, 3 * GRID_SIZE)
    return np.asarray(cv2.resize(samples, size, interpolation=cv2.INTER_AREA), np.uint8)
