"""The thread that receives a camera's packets, and reconnects after each failure."""

import random
import threading
import time

from followspot.operators.sources.camera_connection import CameraConnector
from followspot.operators.sources.packet_queue import PacketQueue

CAMERA_SCHEMES = ("rtsp", "rtsps", "http", "https")
INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 10.0
STABLE_CONNECTION_SECONDS = 10.0
"""A connection that outlasts its timeout by this much resets the backoff."""


class PacketReceiver:
    """Fills `queue` with packets and failures from a background thread, which never decodes."""

    def __init__(self, connector: CameraConnector) -> None:
        self.queue = PacketQueue()
        self._connector = connector
        self._stop_event = threading.Event()
        threading.Thread(target=self._run_reconnect_loop, name="camera", daemon=True).start()

    def close(self) -> None:
        """Return immediately. The thread exits at its next packet, or at its timeout."""
        self._stop_event.set()

    def _run_reconnect_loop(self) -> None:
        # tenacity computes its backoff from the attempt number, so it cannot reset the backoff
        # after a stable connection.
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while not self._stop_event.is_set():
            start_time = time.monotonic()
            failure = self._connector.receive_until_failure(self.queue.put_item, self._stop_event)
            self.queue.put_item(failure)
            if failure.is_fatal:
                return
            elapsed_seconds = time.monotonic() - start_time
            if elapsed_seconds > STABLE_CONNECTION_SECONDS + self._connector.timeout_seconds:
                backoff_seconds = INITIAL_BACKOFF_SECONDS
            self._stop_event.wait(backoff_seconds * random.uniform(0.75, 1))
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)
