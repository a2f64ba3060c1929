"""When the `detect` operator runs motion detection."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from followspot.checkpoint import saved
from followspot.frame import Frame, Pixels
from followspot.operators.analytics.shapes import Point
from followspot.operators.detection.detection_batch import TrackSummary
from followspot.operators.detection.scene_thumbnail import (
    create_thumbnail,
    find_changed_pixels,
    has_changed,
)

ROUTINE_INTERVAL_SECONDS = 0.19
"""Between runs while motion detection only has to find new objects."""
HOLD_SECONDS = 1.0
"""Without a moving target, it continues for this long after the last change."""
IDLE_INTERVAL_SECONDS = 2.0
"""It then runs this often, so that its background adapts to the illumination."""


@saved("detect.motion_gate")
@dataclass(eq=False)
class MotionGate:
    """Skips motion detection in an unchanged scene, and slows it while no track depends on it."""

    thumbnail: Pixels | None = None
    last_change_time: float = -math.inf
    last_pass_time: float = -math.inf

    def admit_frame(
        self, frame: Frame, tracks: TrackSummary, masks: Sequence[Sequence[Point]]
    ) -> bool:
        """Return whether motion detection must examine `frame`, and if so record that."""
        elapsed_seconds = frame.time - self.last_pass_time
        if tracks.moving_boxes:
            is_due = tracks.depends_on_motion or elapsed_seconds >= ROUTINE_INTERVAL_SECONDS
        else:
            thumbnail = create_thumbnail(frame, masks)
            if has_changed(find_changed_pixels(self.thumbnail, thumbnail)):
                self.thumbnail = thumbnail
                self.last_change_time = frame.time
            is_active = frame.time - self.last_change_time <= HOLD_SECONDS
            is_due = is_active or elapsed_seconds >= IDLE_INTERVAL_SECONDS
        if is_due:
            self.last_pass_time = frame.time
        return is_due
