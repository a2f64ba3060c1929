"""Reading a recording from any frame, forward and backward."""

import random
from itertools import islice

import numpy as np
import pytest

from followspot.frame import Frame
from followspot.operators.sources import frame_access, video_file
from followspot.operators.sources.base import compute_frame_checksum
from followspot.operators.sources.frame_access import FrameAccess
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.time_bound import TimeBound
from followspot.operators.sources.video_decoder import VideoDecoder
from tests.helpers.video_factory import encode_video

FRAME_COUNT = 120
OPEN_GOP = {"x264-params": "open-gop=1:keyint=10:min-keyint=10:scenecut=0:bframes=3:b-adapt=0"}
VARIABLE_TIMES = [0.04 * index + 0.5 * (index // 25) for index in range(FRAME_COUNT)]


@pytest.fixture(autouse=True)
def _seek_in_short_files(monkeypatch):
    monkeypatch.setattr(video_file, "MIN_SEEK_FRAME_INDEX", 0)


def write_video(path, **options):
    texture = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    images = (np.roll(texture, index, axis=1) for index in range(FRAME_COUNT))
    return encode_video(path, images, **{"g": "10", "sc_threshold": "0"} | options)


def fingerprint_rounded_frames(items):
    return [
        (item.index, round(item.time, 6), compute_frame_checksum(item))
        for item in items
        if isinstance(item, Frame)
    ]


def assert_matches_sequential_reading(recording):
    expected = fingerprint_rounded_frames(recording.open().read_items())
    access = FrameAccess(recording)
    for index in random.Random(0).sample(range(len(expected)), 8):
        frames = islice(access.read_forward(expected[index][0]), 3)
        assert fingerprint_rounded_frames(frames) == expected[index : index + 3]
    assert fingerprint_rounded_frames(access.read_backward(expected[-1][0])) == expected[::-1]


@pytest.mark.parametrize(
    ("name", "options", "can_seek"),
    [
        ("b_frames.mp4", {}, True),
        ("open_gop.mp4", OPEN_GOP, True),
        ("variable_rate.mp4", {"times": VARIABLE_TIMES}, True),
        ("fragmented.mp4", {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}}, True),
        ("open_gop.mkv", OPEN_GOP, True),
        ("audio.mkv", {"leading_stream": "audio"}, True),
        ("stream.ts", {}, True),
        ("old.avi", {"codec": "mpeg4"}, True),
        ("raw.h264", {}, False),
    ],
)
def test_random_access_matches_sequential_reading(tmp_path, monkeypatch, name, options, can_seek):
    recording = Recording((write_video(tmp_path / name, **options),))
    assert_matches_sequential_reading(recording)

    counted_frames = []
    count_frame = VideoDecoder._count_frame
    monkeypatch.setattr(
        VideoDecoder,
        "_count_frame",
        lambda *arguments: counted_frames.append(1) or count_frame(*arguments),
    )
    assert next(FrameAccess(recording).read_forward(105)).index == 105
    assert (len(counted_frames) < 30) == can_seek


def test_joined_files_with_a_range_and_a_rate(tmp_path):
    files = tuple(write_video(tmp_path / f"{index}.mp4") for index in range(3))
    assert_matches_sequential_reading(Recording(files))
    assert_matches_sequential_reading(
        Recording(files, since=TimeBound(8), until=TimeBound(12), analysis_fps=6)
    )


def test_reading_backward_holds_one_bounded_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_access, "MAX_CHUNK_BYTES", 7 * 64 * 48 * 3 // 2)
    access = FrameAccess(Recording((write_video(tmp_path / "video.mp4"),)))
    frames = access.read_backward(80, 20)
    indices = []
    for frame in frames:
        indices.append(frame.index)
        assert len(frames.gi_frame.f_locals["chunk"]) < 7
    assert indices == list(range(80, 19, -1))


def test_there_are_no_frames_past_the_end(tmp_path):
    access = FrameAccess(Recording((write_video(tmp_path / "video.mp4"),)))
    assert list(access.read_forward(FRAME_COUNT)) == []
