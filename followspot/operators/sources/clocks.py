"""Clocks that convert missing, jumping or wrapping timestamps to a monotonic time, in seconds."""

import time

MIN_FRAME_INTERVAL_SECONDS = 0.001
JUMP_THRESHOLD_SECONDS = 1.0
"""A frame that arrives this much later than predicted resets a live clock."""
MAX_SLEW_RATE = 0.01
"""Smaller delays correct a live clock by at most this fraction of each frame interval."""


class FileClock:
    """Follows a file's timestamps, except where they stall or decrease, as after concatenation."""

    def __init__(self, frame_period: float) -> None:
        self.frame_count = 0
        self._frame_period = frame_period
        self._time = 0.0
        self._origin: float | None = None

    def peek_time(self, timestamp: float | None) -> float:
        """Return the time that the next frame would have with `timestamp`."""
        if timestamp is None or self._origin is None or timestamp - self._origin <= self._time:
            return self._time + self._frame_period if self.frame_count else 0.0
        return timestamp - self._origin

    def advance_time(self, timestamp: float | None) -> float:
        """Count the next frame and return its time."""
        frame_time = self.peek_time(timestamp)
        if timestamp is not None and (
            self._origin is None or timestamp - self._origin != frame_time
        ):
            self._origin = timestamp - frame_time
        self._time = frame_time
        self.frame_count += 1
        return frame_time


class WallClock:
    """A POSIX clock that follows forward adjustments of the system clock, but never decreases."""

    def __init__(self, min_time: float = 0.0) -> None:
        self._offset = min_time - time.monotonic()

    def get_time(self) -> float:
        monotonic_time = time.monotonic()
        self._offset = max(self._offset, time.time() - monotonic_time)
        return monotonic_time + self._offset


class LiveClock:
    """Combines frame intervals from a camera's timestamps with absolute time from arrivals.

    A frame's time is never later than its arrival. A network only adds delay, so the earliest
    arrivals are the best estimate of the camera's clock, and later ones only slew it.
    """

    def __init__(self, previous_time: float | None = None) -> None:
        self._previous_time = previous_time
        self._previous_timestamp: float | None = None

    def advance_time(self, timestamp: float | None, arrival_time: float) -> float:
        """Return the POSIX time of the next frame."""
        frame_time = arrival_time
        if self._previous_time is not None:
            previous_timestamp = self._previous_timestamp
            if (
                timestamp is not None
                and previous_timestamp is not None
                and timestamp > previous_timestamp
            ):
                interval = timestamp - previous_timestamp
                predicted_time = self._previous_time + interval
                delay = arrival_time - predicted_time
                if 0 < delay < JUMP_THRESHOLD_SECONDS:
                    frame_time = predicted_time + min(delay, MAX_SLEW_RATE * interval)
            frame_time = max(frame_time, self._previous_time + MIN_FRAME_INTERVAL_SECONDS)
        self._previous_time = frame_time
        self._previous_timestamp = timestamp
        return frame_time
