"""The dating of packets that arrive late or in bursts."""

import av
import pytest

from followspot.operators.sources.camera_packets import (
    ConnectionFailure,
    ReceivedPacket,
    StreamParameters,
)
from followspot.operators.sources.clocks import WallClock
from followspot.operators.sources.jitter_buffer import JitterBuffer
from followspot.operators.sources.packet_queue import PacketQueue

CAPTURE_TIMES = [index / 10 for index in range(80)]


def estimate_capture_times(timestamps, arrival_times):
    """Return the capture time of each packet of one connection, or None where it is unknown."""
    parameters = StreamParameters("h264", None, 1, 10, connect_time=0)
    queue = PacketQueue()
    for timestamp, arrival_time in zip(timestamps, arrival_times, strict=True):
        queue.put_item(ReceivedPacket(parameters, av.Packet(1), timestamp, arrival_time, timestamp))
    queue.put_item(ConnectionFailure("its stream ended"))
    jitter_buffer = JitterBuffer(queue, WallClock())
    packets = [jitter_buffer.get_item(0) for _ in timestamps]
    return [
        None if packet.has_unknown_age else packet.arrival_time - packet.delay_seconds
        for packet in packets
    ]


@pytest.mark.parametrize("timestamps", [CAPTURE_TIMES, [None] * 80], ids=["timestamps", "MJPEG"])
def test_the_backlog_of_a_network_stall_is_dated_back(timestamps):
    arrival_times = [6 if 2 < time < 6 else time for time in CAPTURE_TIMES]
    times = estimate_capture_times(timestamps, arrival_times)
    assert times == pytest.approx(CAPTURE_TIMES, abs=0.01)


def test_long_fragments_are_dated_back():
    arrival_times = [index // 40 * 4 + 3.9 for index in range(80)]
    assert estimate_capture_times(CAPTURE_TIMES, arrival_times) == pytest.approx(CAPTURE_TIMES)


def test_a_packet_that_the_parser_held_through_a_pause_is_dated_back():
    capture_times = CAPTURE_TIMES[:20] + CAPTURE_TIMES[60:]
    times = estimate_capture_times(capture_times, [*capture_times[1:], 8])
    assert times == pytest.approx([time + 0.1 for time in capture_times])


def test_packets_that_may_predate_a_pause_without_a_timestamp_jump_are_marked():
    arrival_times = CAPTURE_TIMES[:20] + CAPTURE_TIMES[60:]
    times = estimate_capture_times(CAPTURE_TIMES[:40], arrival_times)
    assert times == pytest.approx([*arrival_times[:20], None, None, *arrival_times[22:]])


def test_a_packet_that_the_end_of_a_silent_connection_flushes_is_marked():
    times = estimate_capture_times(CAPTURE_TIMES[:21], [*CAPTURE_TIMES[:20], 8])
    assert times == pytest.approx([*CAPTURE_TIMES[:20], None])


def test_a_low_frame_rate_is_not_a_stall():
    capture_times = [8.0 * index for index in range(10)]
    assert estimate_capture_times(capture_times, capture_times) == capture_times
    assert estimate_capture_times([None] * 10, capture_times)[:-1] == capture_times[:-1]


def test_a_slow_camera_with_wrong_timestamps_is_dated_by_arrival():
    arrival_times = [3.0 * index for index in range(10)]
    times = estimate_capture_times(CAPTURE_TIMES[:10], arrival_times)
    assert times[2:-1] == arrival_times[2:-1]
