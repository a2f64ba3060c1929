"""Truncated and damaged recordings are reported, and intact ones are not."""

import io
import os
from functools import cache

import av
import cv2
import pytest

from followspot.operators.sources.factory import create_source
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.time_bound import TimeBound
from followspot.operators.sources.transport_stream import TransportSegment
from tests.helpers import video_factory
from tests.operators.sources.helpers import fingerprint_frames, read_positions, read_warnings

IMAGES = list(video_factory.generate_lap_images((160, 90)))[:40]
CONTAINERS = {
    "faststart.mp4": {"muxer_options": {"movflags": "faststart"}},
    "fragmented.mp4": {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}},
    "v.mkv": {},
    "live.mkv": {"muxer_options": {"live": "1"}},
    "v.avi": {},
    "v.flv": {},
    "v.asf": {},
    "v.ts": {},
    "v.m2ts": {},
}


def write_video(path, images=IMAGES, **options):
    options = CONTAINERS.get(path.name, {}) | options
    return video_factory.encode_video(path, images, fps=10, g=10, sc_threshold=0, **options)


def find_packet_offset(path, packet_index):
    with av.open(str(path)) as container:
        return [packet.pos for packet in container.demux(video=0)][packet_index]


@pytest.mark.parametrize("leading_stream", [None, "audio"])
@pytest.mark.parametrize("name", CONTAINERS)
def test_truncation_is_reported(tmp_path, name, leading_stream):
    path = write_video(tmp_path / name, leading_stream=leading_stream)
    assert read_warnings(Recording((path,))) == ()
    os.truncate(path, find_packet_offset(path, 25) + 9)
    reader = Recording((path,)).open()
    assert 10 <= len(fingerprint_frames(reader.read_items())) <= 26
    (warning,) = reader.warnings.items
    assert warning.is_incomplete
    assert f"{name}: was cut short at" in warning.message
    if name in ("faststart.mp4", "v.mkv", "v.avi", "v.flv"):
        assert reader.health.progress == pytest.approx(25 / 40, abs=0.05)
    assert read_warnings(Recording((path,), until=TimeBound(0.5))) == ()


@pytest.mark.parametrize("name", CONTAINERS)
def test_damage_is_reported_only_within_the_range(tmp_path, name):
    path = write_video(tmp_path / name)
    content = bytearray(path.read_bytes())
    start = find_packet_offset(path, 10) + 300
    end = find_packet_offset(path, 20) + (-8 if "mkv" in name else 0)
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    (warning,) = read_warnings(Recording((path,)))
    assert warning.is_incomplete
    assert f"{name}: is damaged" in warning.message
    # An ASF packet's offset is that of a block of several frames.
    if name != "v.asf":
        assert read_warnings(Recording((path,), until=TimeBound(0.5))) == ()


@pytest.mark.parametrize("name", ["v.mkv", "v.flv"])
def test_packets_that_the_demuxer_skips_are_reported(tmp_path, name):
    path = write_video(
        tmp_path / name, bf="0", muxer_options={"cluster_size_limit": "1"} if "mkv" in name else {}
    )
    content = bytearray(path.read_bytes())
    start = find_packet_offset(path, 15) - (3 if "mkv" in name else 0)
    end = find_packet_offset(path, 19)
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    (warning,) = read_warnings(Recording((path,)))
    assert "is damaged" in warning.message


@pytest.mark.parametrize("name", CONTAINERS)
def test_long_audio_and_a_variable_frame_rate_are_not_reported(tmp_path, name):
    times = [0, 0.02, 0.04, 0.3, 0.32]
    path = write_video(tmp_path / name, IMAGES[:5], times=times, bf="0", leading_stream="audio")
    assert read_warnings(Recording((path,))) == ()


def test_junk_in_a_transport_stream_is_reported(tmp_path):
    path = write_video(tmp_path / "v.ts", bf="0")
    content = bytearray(path.read_bytes())
    start = find_packet_offset(path, 15)
    end = find_packet_offset(path, 20)
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    assert "is damaged at 1.5 s" in read_warnings(Recording((path,)))[0].message


def test_an_edit_list_is_not_reported(tmp_path):
    path = write_video(tmp_path / "v.mp4", times=[index / 10 - 0.5 for index in range(40)])
    assert len(read_positions(Recording((path,)))) == 35
    assert read_warnings(Recording((path,))) == ()


def test_skipping_open_groups_is_not_reported(tmp_path):
    images = [IMAGES[0]] * 35 + IMAGES[:20]
    path = write_video(tmp_path / "v.ts", images, bf="3", **{"x264-params": "open-gop=1:b-adapt=0"})
    assert read_warnings(Recording((path,), skip_still=True)) == ()


def test_a_read_error_is_reported(tmp_path, monkeypatch):
    path = write_video(tmp_path / "v.ts")
    reader = Recording((path,)).open()

    def fail_read(segment, size):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(TransportSegment, "read", fail_read)
    list(reader.read_items())
    assert "Input/output error" in reader.warnings.items[0].message


def test_unreadable_images_are_skipped_and_reported(tmp_path):
    for index, image in enumerate(IMAGES[:5]):
        cv2.imwrite(str(tmp_path / f"{index}.jpg"), image)
    (tmp_path / "0.jpg").write_text("not an image")
    os.truncate(tmp_path / "3.jpg", (tmp_path / "3.jpg").stat().st_size // 2)
    (tmp_path / "5.gif").touch()
    source = create_source(tmp_path)
    assert [position.frame for position in read_positions(source)] == [1, 2, 4]
    warnings = read_warnings(source)
    assert [warning.is_incomplete for warning in warnings] == [False, True, True]
    assert "5.gif: not read" in warnings[0].message
    assert "3.jpg" in warnings[2].message


@cache
def encode_first_segment():
    return video_factory.encode_video(
        io.BytesIO(), IMAGES[:20], fps=10, g=10, format="mpegts"
    ).getvalue()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"muxer_options": {"mpegts_start_pid": "300"}},
        {"muxer_options": {"mpegts_start_pid": "300", "mpegts_service_id": "7"}},
        {"leading_stream": "audio"},
        {"codec": "mpeg4"},
        {"codec": "libx265", "x265-params": "log-level=none"},
    ],
    ids=["same", "pid", "program", "pid taken by audio", "mpeg4", "hevc"],
)
def test_a_change_of_pid_or_codec_is_followed(tmp_path, options):
    larger_images = [cv2.resize(image, (320, 180)) for image in IMAGES[20:]]
    path = write_video(tmp_path / "v.ts", larger_images, **options)
    path.write_bytes(encode_first_segment() + path.read_bytes() + encode_first_segment())
    recording = Recording((path,))
    positions = read_positions(recording)
    assert [position.time for position in positions] == pytest.approx(
        [index / 10 for index in range(60)]
    )
    assert {position.size for position in positions} == {(160, 90)}
    assert read_warnings(recording) == ()
    expected = fingerprint_frames(recording.open().read_items())
    for index in (19, 35, 52):
        resumed_items = recording.open(after=positions[index]).read_items()
        assert fingerprint_frames(resumed_items) == expected[index + 1 :]
