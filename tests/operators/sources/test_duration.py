"""The measured duration of a recording must be the time of its last decoded frame."""

import pytest

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.operators.sources.duration import measure_duration
from followspot.operators.sources.recording import Recording
from tests.helpers.seek_videos import SEEK_VIDEOS, write_small_video

OPTIONS_BY_NAME = {name: video.options for name, video in SEEK_VIDEOS.items()} | {
    "plain.mp4": {},
    "b-frames.avi": {"bf": 2},
    "mpeg4.avi": {"codec": "mpeg4"},
    "transport.ts": {"g": 7},
    "audio.mkv": {"leading_stream": "audio", "fps": 60},
    "raw.hevc": {"codec": "libx265", "format": "hevc", "fps": 10, "x265-params": "log-level=none"},
}


def decode_last_frame_time(recording):
    return [item for item in recording.open().read_items() if isinstance(item, Frame)][-1].time


@pytest.mark.parametrize("name", OPTIONS_BY_NAME)
def test_duration_is_time_of_last_frame(tmp_path, name):
    recording = Recording((write_small_video(tmp_path / name, **OPTIONS_BY_NAME[name]),))
    assert measure_duration(recording) == pytest.approx(decode_last_frame_time(recording))


def test_joined_files_are_added_and_unreadable_ones_skipped(tmp_path):
    video_path = write_small_video(tmp_path / "a.mp4")
    broken_path = tmp_path / "b.mp4"
    broken_path.write_text("not video")
    recording = Recording((video_path, broken_path, video_path))
    assert measure_duration(recording) == pytest.approx(decode_last_frame_time(recording))
    with pytest.raises(InputError, match="cannot be read as video"):
        measure_duration(Recording((broken_path,)))
