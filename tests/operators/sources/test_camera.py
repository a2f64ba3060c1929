"""The camera reader: replay, dropped frames and frame times."""

import io
import threading
import time
from contextlib import closing
from itertools import cycle, islice, pairwise

import av
import pytest

from followspot import InputError
from followspot.frame import Frame
from followspot.operators.sources import packet_buffer
from followspot.operators.sources.camera_packets import ReceivedPacket, StreamParameters
from tests.helpers import video_factory
from tests.helpers.cameras import VideoPublisher, run_http_server, send_mjpeg
from tests.operators.sources.helpers import open_camera, read_frames

TIMEOUT_SECONDS = 1.5


def test_an_evicted_frame_cannot_be_replayed(mediamtx, parked_van_h264, monkeypatch):
    monkeypatch.setattr(packet_buffer, "RETENTION_SECONDS", 0)
    with mediamtx.publish_stream("old", VideoPublisher(parked_van_h264)):
        reader = open_camera(mediamtx.build_url("old"))
        last_index = list(read_frames(reader, 25))[-1].index
    with pytest.raises(InputError, match="no longer held"):
        next(reader.replay_frames(0))
    assert [frame.index for frame in reader.replay_frames(last_index) if frame] == [last_index]


def test_a_replay_that_falls_behind_eviction_restarts_its_decoder(moving_van_h264):
    buffer = packet_buffer.PacketBuffer()
    with av.open(io.BytesIO(moving_van_h264)) as container:
        codec = container.streams.video[0].codec_context
        parameters = StreamParameters(codec.name, codec.extradata, 1, video_factory.FPS, 0)
        packets = [packet for packet in container.demux() if packet.size]
    live_decoder = packet_buffer.BufferDecoder()
    expected_images = {}

    def add_packets(indices):
        for index in indices:
            received = ReceivedPacket(parameters, packets[index], None, index / video_factory.FPS)
            for decoded in live_decoder.decode_packet(buffer.add_packet(received)):
                decoded.packet.frame_index = len(expected_images)
                expected_images[decoded.packet.frame_index] = decoded.image.to_ndarray()

    add_packets(range(10))
    decoder = packet_buffer.BufferDecoder()
    replay = (image for packet in buffer.read_packets(0) for image in decoder.decode_packet(packet))
    replayed = list(islice(replay, 3))
    add_packets(range(10, len(packets)))
    replayed += replay
    indices = [decoded.packet.frame_index for decoded in replayed]
    assert indices == [0, 1, 2, *range(20, len(expected_images))]
    for index, decoded in zip(indices, replayed, strict=True):
        assert (decoded.image.to_ndarray() == expected_images[index]).all()


def assert_outage_is_reported(url, pause_camera, resume_camera):
    """Pause the camera until it is reported, and check the times of the events and the frames."""
    frames = []
    events = {}
    pause_time = None
    with closing(open_camera(url, timeout_seconds=TIMEOUT_SECONDS).read_items()) as items:
        while "gap" not in events:
            item = next(items)
            if isinstance(item, Frame):
                frames.append(item)
            elif item:
                events[item.type] = item
                resume_camera()
            if len(frames) == 8 and pause_time is None:
                pause_time = time.time()
                pause_camera()
    delay_seconds = events["disconnected"].utc - pause_time
    assert 0.5 * TIMEOUT_SECONDS < delay_seconds < 1.5 * TIMEOUT_SECONDS
    assert frames[-1].utc < pause_time + 0.5
    assert events["gap"].utc > events["disconnected"].utc
    assert events["gap"].seconds == pytest.approx(events["gap"].utc - frames[-1].utc, abs=0.01)


@pytest.mark.parametrize("has_audio", [False, True], ids=["silent", "audio ends later"])
def test_an_rtsp_outage_has_true_times(mediamtx, parked_van_h264, has_audio):
    publisher = VideoPublisher(parked_van_h264, has_audio)
    audio_timer = threading.Timer(
        0.8 * TIMEOUT_SECONDS, setattr, [publisher, "is_audio_enabled", 0]
    )

    def pause_camera():
        publisher.is_video_enabled = False
        audio_timer.start()

    def resume_camera():
        publisher.is_video_enabled = True
        publisher.is_audio_enabled = True

    with mediamtx.publish_stream("outage", publisher):
        assert_outage_is_reported(mediamtx.build_url("outage"), pause_camera, resume_camera)


def test_an_http_outage_has_true_times(parked_van_h264):
    publishers = []

    def handle_request(request):
        request.start_response()
        publishers.append(VideoPublisher(parked_van_h264))
        publishers[-1].stream_video(request.wfile, "mpegts", flush_packets="1")

    def pause_camera():
        publishers[0].is_video_enabled = False

    with run_http_server(handle_request) as url:
        assert_outage_is_reported(url, pause_camera, resume_camera=lambda: None)
        for publisher in publishers:
            publisher.stop_stream()


def test_frames_buffered_during_an_outage_are_dropped(parked_van_h264):
    backlog_frame_count = 30
    publishers = []

    def handle_request(request):
        request.start_response()
        publisher = VideoPublisher(parked_van_h264)
        publisher.backlog_frame_count = backlog_frame_count if publishers else 0
        publishers.append(publisher)
        publisher.stream_video(request.wfile, "mpegts", flush_packets="1")

    with run_http_server(handle_request) as url:
        reader = open_camera(url)
        for _ in read_frames(reader, 12):
            publishers[0].stop_stream()
        publishers[-1].stop_stream()
    assert reader.health.dropped_frames >= backlog_frame_count - 6


def test_a_slow_consumer_gets_the_newest_frames():
    images = cycle(video_factory.generate_lap_images())
    indices = []
    lags = []
    with run_http_server(lambda request: send_mjpeg(request, images, fps=50)) as url:
        reader = open_camera(url)
        for frame in read_frames(reader, 20):
            indices.append(frame.index)
            lags.append(time.time() - reader.health.arrival_time)
            time.sleep(0.2)
    assert reader.health.dropped_frames == indices[-1] + 1 - len(indices) > 50
    assert max(lags) < 2


def test_time_is_monotonic_when_timestamps_jump_or_wrap(parked_van_h264):
    publisher = VideoPublisher(
        parked_van_h264, timestamp_jumps={0: 2**33 // 90_000 - 2, 20: 5 * 3600}
    )

    def handle_request(request):
        request.start_response()
        publisher.stream_video(request.wfile, "mpegts", flush_packets="1")

    with run_http_server(handle_request) as url:
        start_time = time.time()
        frames = list(read_frames(open_camera(url), 30))
        publisher.stop_stream()
    assert all(earlier.time < later.time for earlier, later in pairwise(frames))
    assert start_time <= frames[0].utc < frames[-1].utc <= time.time() + 0.1
    assert frames[-1].time > 1.5
