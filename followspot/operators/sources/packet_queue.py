"""The bounded queue between a camera's receiver thread and its decoder."""

import threading
from collections import deque

from followspot.operators.sources.camera_packets import ConnectionFailure, ReceivedPacket

MAX_BACKLOG_SECONDS = 2.0
MAX_BACKLOG_BYTES = 64 * 2**20


class PacketQueue:
    """A thread-safe FIFO that drops its packets instead of blocking the producer.

    A backlog over MAX_BACKLOG_SECONDS is dropped at the next keyframe, and one over
    MAX_BACKLOG_BYTES immediately. Failures are never dropped.
    """

    def __init__(self) -> None:
        self._items: deque[ReceivedPacket | ConnectionFailure] = deque()
        self._byte_count = 0
        self._not_empty = threading.Condition()

    def __len__(self) -> int:
        return len(self._items)

    def get_item(self, timeout_seconds: float) -> ReceivedPacket | ConnectionFailure | None:
        """Remove and return the oldest item, or return None after `timeout_seconds`."""
        with self._not_empty:
            if not self._not_empty.wait_for(self.__len__, timeout_seconds):
                return None
            item = self._items.popleft()
            if isinstance(item, ReceivedPacket):
                self._byte_count -= item.packet.size
            return item

    def put_item(self, item: ReceivedPacket | ConnectionFailure) -> None:
        with self._not_empty:
            if isinstance(item, ReceivedPacket):
                if self._is_backlog_exceeded(item):
                    item = item._replace(dropped_count=self._drop_packets())
                self._byte_count += item.packet.size
            self._items.append(item)
            self._not_empty.notify()

    def _is_backlog_exceeded(self, newest: ReceivedPacket) -> bool:
        if self._byte_count > MAX_BACKLOG_BYTES:
            return True
        oldest = next((item for item in self._items if isinstance(item, ReceivedPacket)), newest)
        backlog_seconds = newest.arrival_time - oldest.arrival_time
        return newest.packet.is_keyframe and backlog_seconds > MAX_BACKLOG_SECONDS

    def _drop_packets(self) -> int:
        """Drop all queued packets. Return their count, including the drops that they recorded."""
        dropped_count = sum(
            1 + item.dropped_count for item in self._items if isinstance(item, ReceivedPacket)
        )
        self._items = deque(item for item in self._items if isinstance(item, ConnectionFailure))
        self._byte_count = 0
        return dropped_count
