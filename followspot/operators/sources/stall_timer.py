"""The timer that decides when a connected camera has stopped sending video."""

from followspot.operators.sources.clocks import WallClock


class StallTimer:
    """Expires `timeout_seconds` after the latest video packet. Any thread may poll it."""

    def __init__(self, timeout_seconds: float, clock: WallClock) -> None:
        self._timeout_seconds = timeout_seconds
        self._clock = clock
        self._video_time = clock.get_time()
        self._data_time = self._video_time

    def reset_timeout(self) -> None:
        """Start a new timeout, because video has arrived or a step of the handshake has ended."""
        self._video_time = self._clock.get_time()

    def record_data(self) -> None:
        """Record the arrival of data that need not be video. It affects only the reason."""
        self._data_time = self._clock.get_time()

    def has_expired(self) -> bool:
        return self._clock.get_time() - self._video_time >= self._timeout_seconds

    def describe_stall(self) -> str:
        """Return the failure reason for an expired timer."""
        has_other_data = self._data_time - self._video_time > self._timeout_seconds / 2
        subject = "no video" if has_other_data else "nothing"
        return f"it sent {subject} for {self._timeout_seconds:g} s"
