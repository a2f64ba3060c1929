"""Detecting gaps in a source's frames, and ending the automatic targets that do not survive one."""

import math
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any

from followspot.checkpoint import saved
from followspot.frame import Frame
from followspot.operators.detection.association_state import Association, Measurement
from followspot.trackers.base import Scene

MIN_GAP_SECONDS = 2.0
MIN_GAP_INTERVALS = 2
"""A frame follows a gap if it is late by more than both: seconds, and expected intervals."""
PERIOD_HISTORY_LENGTH = 5


@saved("stream.gap_detector")
@dataclass
class GapDetector:
    """Compares each interval between frames with the recent ones."""

    last_index: int | None = None
    last_time: float = 0.0
    recent_periods: list[float] = field(default_factory=list)
    """In seconds per frame."""

    def measure_gap(self, frame: Frame, *, is_live: bool) -> float:
        """Record `frame`, and return the seconds that are missing before it, or 0 if no gap is.

        The indices that a recording skips are not missing: it skips them on request, or while
        nothing moves. A camera also skips the frames that it drops.
        """
        last_index = self.last_index
        elapsed_seconds = frame.time - self.last_time
        self.last_index = frame.index
        self.last_time = frame.time
        if last_index is None:
            return 0.0
        frame_count = 1 if is_live else max(frame.index - last_index, 1)
        periods = self.recent_periods
        self.recent_periods = [*periods, elapsed_seconds / frame_count][-PERIOD_HISTORY_LENGTH:]
        if not periods or elapsed_seconds <= MIN_GAP_SECONDS:
            return 0.0
        expected_seconds = frame_count * median_low(periods)
        missing_seconds = elapsed_seconds - expected_seconds
        is_gap = missing_seconds > max(MIN_GAP_SECONDS, MIN_GAP_INTERVALS * expected_seconds)
        return missing_seconds if is_gap else 0.0


def suspend_automatic_targets(association: Association, scene: Scene[Any], frame: Frame) -> None:
    """Remove the candidates, and keep the others' timeouts and paths from spanning the gap."""
    for name, track in association.active_tracks.items():
        track.last_support_time = frame.time - track.unsupported_seconds
        track.last_examined_time = frame.time
        # The frame itself is reported as lost, so it must not be interpolated later.
        track.last_seen = Measurement(math.nextafter(frame.time, math.inf), track.last_seen.box)
        track.last_match = track.last_seen
        if not track.is_confirmed:
            association.remove_track(name, scene)


def remove_unrecognized_targets(association: Association, scene: Scene[Any]) -> None:
    """Remove the automatic targets that the tracker has not recognized since a gap.

    Detections are matched by position, so they would give such a name to any object there.
    """
    for name in association.active_tracks:
        if (target := scene.targets.get(name)) and target.gap_time is not None:
            association.end_track(name, scene)
