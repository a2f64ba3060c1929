"""Reading a time range by seeking gives the frames that sequential reading does."""

import pytest

from followspot.operators.sources import video_file
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.video_decoder import VideoDecoder
from tests.operators.sources.test_frame_access import (
    OPEN_GOP,
    VARIABLE_TIMES,
    fingerprint_rounded_frames,
    write_video,
)

OPTIONS_BY_NAME = {
    "open_gop.mp4": OPEN_GOP,
    "short_gop.mp4": {"g": "3", "bf": "2", "times": VARIABLE_TIMES},
    "variable_rate.mp4": {"times": VARIABLE_TIMES},
    "variable_rate.mkv": {"times": VARIABLE_TIMES},
    "stream.ts": {},
}


@pytest.mark.parametrize("name", OPTIONS_BY_NAME)
def test_time_range_is_reached_by_seeking(tmp_path, monkeypatch, name):
    monkeypatch.setattr(video_file, "MIN_SEEK_FRAME_INDEX", 0)
    reader = Recording((write_video(tmp_path / name, **OPTIONS_BY_NAME[name]),)).open()
    expected = fingerprint_rounded_frames(reader.read_items())
    for index in range(0, len(expected) - 2, 3):
        # Halfway from the previous frame, so that some ranges start in a pause of the video.
        since = (expected[max(index - 1, 0)][1] + expected[index][1]) / 2
        frames = reader.read_range(since, expected[index + 2][1] - 1e-3)
        assert fingerprint_rounded_frames(frames) == expected[index : index + 2]

    timestamps = []
    count_frame = VideoDecoder._count_frame

    def record_frame(decoder, pts, image):
        timestamps.append(pts)
        return count_frame(decoder, pts, image)

    monkeypatch.setattr(VideoDecoder, "_count_frame", record_frame)
    assert len(list(reader.read_range(expected[-1][1], 100))) == 1
    assert len(timestamps) < len(expected) / 3
