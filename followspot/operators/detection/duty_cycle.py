"""Limits the fraction of a camera's time that optional work takes, so that it drops no frames."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

MAX_DUTY_CYCLE = 0.15
MAX_BURST_SECONDS = 0.25
"""After a pause, this much work may run at any rate."""
MAX_INTERVAL_SECONDS = 0.49
"""The work runs this often whatever it costs."""


class DutyCycleLimiter:
    """A token bucket of wall-clock time, so the rate also falls when the CPUs are contended."""

    def __init__(self) -> None:
        self._ready_time = -math.inf

    def is_ready(self, frame_time: float) -> bool:
        """Return whether the work may run in the frame at `frame_time`."""
        return frame_time >= self._ready_time

    @contextmanager
    def measure_work(self, frame_time: float) -> Iterator[None]:
        """Charge the duration of the block, which works on the frame at `frame_time`."""
        start_time = monotonic()
        yield
        ready_time = max(self._ready_time, frame_time - MAX_BURST_SECONDS / MAX_DUTY_CYCLE)
        ready_time += (monotonic() - start_time) / MAX_DUTY_CYCLE
        self._ready_time = min(ready_time, frame_time + MAX_INTERVAL_SECONDS)
