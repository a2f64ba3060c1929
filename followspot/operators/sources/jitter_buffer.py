"""Estimates when a camera captured the packets that arrive in a burst.

Packets arrive in bursts at the start of a connection, after a network stall, and with each
fragment of an MP4 stream. Only a burst's last packet is new, so the others are dated back from it.
"""

from collections import deque
from itertools import pairwise

from followspot.operators.sources.camera_packets import ConnectionFailure, ReceivedPacket
from followspot.operators.sources.clocks import JUMP_THRESHOLD_SECONDS, WallClock
from followspot.operators.sources.packet_queue import MAX_BACKLOG_BYTES, PacketQueue

LATE_THRESHOLD_SECONDS = 0.5
"""A packet that arrives this much later than its predecessor predicts may start a burst."""
BURST_PAUSE_SECONDS = 0.2
"""A burst ends when it has not gained on real time for this long, plus one frame interval."""
MAX_HOLD_SECONDS = 1.0
MAX_TIMESTAMP_STEP_SECONDS = 2.0
"""A step that exceeds the elapsed time by more than this is a jump of the camera's clock."""
INTERVAL_SMOOTHING = 0.2
MAX_PARSER_PACKETS = 2
"""How many packets FFmpeg holds until it sees the start of a later one."""

_Item = ReceivedPacket | ConnectionFailure


class JitterBuffer:
    """Passes on a queue's items in order. It holds a burst until it ends, and no other packet."""

    def __init__(self, queue: PacketQueue, clock: WallClock) -> None:
        self._queue = queue
        self._clock = clock
        self._dated_packets: deque[ReceivedPacket] = deque()
        self._item_after_burst: _Item | None = None
        self._previous: ReceivedPacket | None = None
        self._was_previous_late = False
        self._mean_interval = 0.0

    def __len__(self) -> int:
        return len(self._dated_packets) + (self._item_after_burst is not None) + len(self._queue)

    def get_item(self, timeout_seconds: float) -> _Item | None:
        """Return the next item, or None after `timeout_seconds`. A burst can take longer."""
        if self._dated_packets:
            return self._dated_packets.popleft()
        item = self._item_after_burst or self._queue.get_item(timeout_seconds)
        self._item_after_burst = None
        if not isinstance(item, ReceivedPacket):
            return item
        previous = self._previous
        if previous is None or previous.parameters is not item.parameters:
            burst = self._collect_burst(item, item.parameters.connect_time)
        else:
            elapsed_seconds = item.arrival_time - previous.arrival_time
            interval = self._get_interval(previous, item, previous.arrival_time)
            burst = [item]
            is_late = elapsed_seconds - interval > LATE_THRESHOLD_SECONDS
            if is_late:
                burst = self._collect_burst(item, previous.arrival_time)
                self._mark_unknown_ages(burst, previous.arrival_time + interval)
            self._was_previous_late = is_late
            if len(burst) == 1 and not item.dropped_count:
                self._update_mean_interval(
                    elapsed_seconds if item.decode_time is None else interval
                )
        self._previous = burst[-1]
        self._dated_packets.extend(burst[1:])
        return burst[0]

    def _collect_burst(self, first: ReceivedPacket, stall_time: float) -> list[ReceivedPacket]:
        """Return the dated burst that `first` starts, after no arrival since `stall_time`."""
        packets = [first]
        intervals = []
        byte_count = 0
        pause_seconds = BURST_PAUSE_SECONDS + self._mean_interval
        max_deadline = first.arrival_time + MAX_HOLD_SECONDS
        deadline = min(first.arrival_time + pause_seconds, max_deadline)
        while byte_count < MAX_BACKLOG_BYTES:
            item = self._queue.get_item(max(deadline - self._clock.get_time(), 0))
            if not isinstance(item, ReceivedPacket) or item.arrival_time > deadline:
                self._item_after_burst = item
                break
            interval = self._get_interval(packets[-1], item, stall_time)
            if item.arrival_time - packets[-1].arrival_time < interval / 2:
                deadline = min(item.arrival_time + pause_seconds, max_deadline)
            packets.append(item)
            intervals.append(interval)
            byte_count += item.packet.size
        return _date_packets(packets, intervals)

    def _mark_unknown_ages(self, burst: list[ReceivedPacket], predicted_time: float) -> None:
        """Mark the packets that may predate a stall, if dating `burst` did not explain it."""
        first = burst[0]
        unexplained_seconds = first.arrival_time - first.delay_seconds - predicted_time
        if unexplained_seconds <= JUMP_THRESHOLD_SECONDS:
            return
        if isinstance(self._item_after_burst, ConnectionFailure):
            # The connection's end flushed them, so no later packet dates them.
            packet_count = len(burst)
        elif first.decode_time is None or self._was_previous_late:
            # MJPEG has no parser, and repeated lateness is a slow camera with wrong timestamps.
            return
        else:
            packet_count = MAX_PARSER_PACKETS
        for index, packet in enumerate(burst[:packet_count]):
            burst[index] = packet._replace(has_unknown_age=True)

    def _get_interval(
        self, earlier: ReceivedPacket, later: ReceivedPacket, stall_time: float
    ) -> float:
        """Return the seconds between two captures: by timestamps if plausible, else the mean."""
        if earlier.decode_time is not None and later.decode_time is not None:
            step = later.decode_time - earlier.decode_time
            max_step = later.arrival_time - stall_time + MAX_TIMESTAMP_STEP_SECONDS
            if -MAX_TIMESTAMP_STEP_SECONDS <= step <= max_step:
                return step
        return self._mean_interval * (1 + later.dropped_count)

    def _update_mean_interval(self, interval: float) -> None:
        # The limit keeps one stall from distorting the mean.
        interval = min(max(interval, 0), 2 * self._mean_interval + BURST_PAUSE_SECONDS)
        weight = INTERVAL_SMOOTHING if self._mean_interval else 1
        self._mean_interval += weight * (interval - self._mean_interval)


def _date_packets(packets: list[ReceivedPacket], intervals: list[float]) -> list[ReceivedPacket]:
    """Return `packets` with their delays, given the `intervals` between their captures."""
    capture_times = [packet.arrival_time for packet in packets]
    for later, earlier in pairwise(reversed(range(len(packets)))):
        predicted_time = capture_times[later] - intervals[earlier]
        capture_times[earlier] = min(capture_times[earlier], predicted_time)
    return [
        packet._replace(
            delay_seconds=packet.arrival_time - capture_time,
            burst_offset_seconds=capture_time - capture_times[0],
        )
        for packet, capture_time in zip(packets, capture_times, strict=True)
    ]
