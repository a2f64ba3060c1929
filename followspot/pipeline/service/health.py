"""Whether a live source is delivering video, and if not, why and since when."""

import time
from typing import Literal, NamedTuple

from followspot.operators.sources.base import Source, SourceHealth
from followspot.operators.sources.camera import Camera
from followspot.pipeline.store.sources import SourceRecord

STALL_MARGIN_SECONDS = 2.0
"""Lets the reader report an outage first, since it knows the cause."""

HealthState = Literal["running", "paused", "connecting", "reconnecting", "stalled", "failed"]
"""In order of increasing severity."""


class LiveHealth(NamedTuple):
    """The health of a camera, or of a job's live source. Times are POSIX seconds."""

    state: HealthState
    reason: str | None
    since: float
    """When its video began or ended, or when it was paused."""
    retry_time: float | None = None


def get_last_frame_utc(source: SourceRecord) -> float | None:
    """Return the POSIX time of the source's last stored frame, if that is known."""
    if source.origin is None or source.time is None:
        return None
    return source.origin + source.time


class HealthMonitor:
    """Combines a reader's own health with the times at which its frames were committed."""

    def __init__(self, record: SourceRecord, source: Source) -> None:
        self.last_frame_utc = get_last_frame_utc(record)
        self._running_since: float | None = None
        self._last_commit_time = 0.0
        """Monotonic seconds."""
        self._stall_seconds = float("inf")
        if isinstance(source, Camera):
            frame_interval = 1 / source.analysis_fps if source.analysis_fps else 0
            self._stall_seconds = source.timeout_seconds + frame_interval + STALL_MARGIN_SECONDS

    @property
    def is_stalled(self) -> bool:
        """Whether frames stopped without an outage, as when the worker hangs."""
        idle_seconds = time.monotonic() - self._last_commit_time
        return self._running_since is not None and idle_seconds > self._stall_seconds

    def record_batch(self, health: SourceHealth, frame_count: int) -> None:
        """Record a committed batch."""
        if frame_count:
            self.last_frame_utc = health.arrival_time or time.time()
            if self._running_since is None or self.is_stalled:
                self._running_since = self.last_frame_utc
            self._last_commit_time = time.monotonic()
        if health.state != "running":
            self._running_since = None

    def get_health(self, health: SourceHealth, has_worker: bool, start_utc: float) -> LiveHealth:
        """Return the current health. `start_utc` is when the source was last asked to run."""
        outage_utc = max(self.last_frame_utc or 0, start_utc)
        if has_worker and health.state == "reconnecting":
            return LiveHealth("reconnecting", health.error_message, outage_utc)
        if not has_worker or self._running_since is None:
            return LiveHealth("connecting", health.error_message, outage_utc)
        if self.is_stalled:
            reason = f"no frame has been tracked for over {self._stall_seconds:g} s"
            return LiveHealth("stalled", reason, outage_utc)
        return LiveHealth("running", None, self._running_since)
