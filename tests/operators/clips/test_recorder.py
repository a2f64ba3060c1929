import io
from itertools import islice

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from followspot.errors import FieldError
from followspot.operators.base import Step
from followspot.operators.clips.cutting import VideoPart
from followspot.operators.clips.recorder import ClipRecorder
from followspot.operators.clips.rendering import ClipSpec, write_clip
from followspot.operators.clips.settings import ClipSettings
from followspot.types import Event
from tests.helpers.video_factory import FPS, encode_video
from tests.operators.clips.helpers import (
    ENCODINGS,
    SIZE,
    SimulatedCamera,
    assert_shows_frames,
    encode_indexed_video,
    generate_indexed_images,
    join_chunks,
    read_frame_indices,
)

SETTINGS = ClipSettings(before_seconds=2, after_seconds=1)


def create_recorder():
    camera = SimulatedCamera()
    return camera, ClipRecorder(camera.reader.packet_buffer, camera.reader.warnings)


def record_segments(*connections, clip_settings=SETTINGS):
    """Return the segments of a camera. Each connection holds the arguments of `play_connection`."""
    camera, recorder = create_recorder()
    for connection in connections:
        for step in camera.play_connection(*connection):
            recorder.record_step(step, clip_settings)
    recorder.finish_segment()
    assert camera.reader.warnings.items == ()
    return join_chunks(recorder.pop_chunks())


def write_parts(directory, segments):
    parts = tuple(VideoPart(directory / f"{time}.mp4", time) for time in segments)
    for part in parts:
        part.path.write_bytes(segments[part.time_offset])
    return parts


@pytest.mark.parametrize("encoding_name", ENCODINGS)
def test_clips_are_copied_with_source_times_and_overlapping_ones_merge(encoding_name):
    video = encode_indexed_video(encoding_name)
    segments = record_segments((video, {45, 70, 175}))
    assert len(segments) == 2
    first, second = (read_frame_indices(data, time) for time, data in segments.items())
    assert_shows_frames(first, 25, 80)
    assert_shows_frames(second, 155, 185)
    assert max(first) < 85
    with av.open(io.BytesIO(video)) as source, av.open(io.BytesIO(segments[min(segments)])) as clip:
        assert clip.streams[0].codec_context.name == source.streams[0].codec_context.name
        source_images = [image.to_ndarray() for image in source.decode(video=0)]
        assert (next(clip.decode(video=0)).to_ndarray() == source_images[int(min(first))]).all()


@settings(max_examples=15)
@given(
    encoding_name=st.sampled_from(list(ENCODINGS)),
    event_frames=st.sets(st.integers(0, 160), min_size=1, max_size=5),
    before=st.sampled_from([0, 1, 8]),
    after=st.sampled_from([0, 3]),
)
def test_every_event_is_covered_and_no_frame_is_stored_twice(
    encoding_name, event_frames, before, after
):
    clip_settings = ClipSettings(before_seconds=before, after_seconds=after)
    video = encode_indexed_video(encoding_name)
    segments = record_segments((video, event_frames), clip_settings=clip_settings)
    parts = [read_frame_indices(data, time) for time, data in segments.items()]
    indices = {time: index for part in parts for time, index in part.items()}
    assert len(indices) == sum(map(len, parts))
    for frame in event_frames:
        assert_shows_frames(indices, max(frame - before * FPS, 0), frame + after * FPS)


@pytest.mark.parametrize("style", ["original", "plain"])
@pytest.mark.parametrize("second_size", [SIZE, (128, 96)])
def test_a_clip_spans_a_reconnect_and_a_change_of_size(tmp_path, style, second_size):
    segments = record_segments(
        (encode_indexed_video("h264 B-frames"), {58}, 0, 64),
        # This connection starts between two keyframes.
        (encode_indexed_video("h264 B-frames", second_size), (), 75),
        clip_settings=ClipSettings(before_seconds=2, after_seconds=5),
    )
    assert list(segments) == [3.0, 8.0]
    parts = write_parts(tmp_path, segments)
    spec = ClipSpec(video=parts, since=3.8, until=10.8, style=style, size=SIZE, fps=FPS)
    start_time = write_clip(spec, tmp_path / "clip.mp4", tmp_path / "stream")
    indices = read_frame_indices(tmp_path / "clip.mp4", start_time)
    assert_shows_frames(indices, 38, 58)
    assert_shows_frames(indices, 80, 108)


@pytest.mark.parametrize("encoding_name", ["h264 B-frames", "h265 open GOP", "mjpeg"])
def test_a_segment_that_a_kill_truncated_plays_in_browsers(tmp_path, encoding_name):
    camera, recorder = create_recorder()
    for step in camera.play_connection(encode_indexed_video(encoding_name), {45}, end=60):
        recorder.record_step(step, SETTINGS)
    ((start_time, data),) = join_chunks(recorder.pop_chunks()).items()
    parts = write_parts(tmp_path, {start_time: data[:-7]})
    spec = ClipSpec(video=parts, since=2.5, until=5.5, style="plain", size=SIZE, fps=FPS)
    path = tmp_path / "clip.mp4"
    assert_shows_frames(read_frame_indices(path, write_clip(spec, path, tmp_path / "s")), 25, 45)
    with av.open(str(path)) as clip:
        assert clip.streams[0].codec_context.name == "h264"


def test_a_disconnect_keeps_the_last_video_and_settings_apply_while_running():
    camera, recorder = create_recorder()
    only_disconnects = ClipSettings(events=("disconnected",), before_seconds=2)
    for step in camera.play_connection(encode_indexed_video("h264"), {20, 60}, end=100):
        recorder.record_step(step, None if step.frame.index < 40 else only_disconnects)
    assert recorder.pop_chunks() == []
    recorder.record_step(Step(None, [], [Event("disconnected", 99, 20.0)]), only_disconnects)
    recorder.record_step(Step(None, [], []), None)
    ((start_time, data),) = join_chunks(recorder.pop_chunks()).items()
    assert_shows_frames(read_frame_indices(data, start_time), 79, 99)


def test_an_event_that_is_reported_late_gets_its_whole_clip():
    camera, recorder = create_recorder()
    for step in camera.play_connection(encode_indexed_video("h264"), {10}):
        late_events = [Event("started", 45, 4.5)] * (step.frame.index == 140)
        recorder.record_step(step._replace(events=step.events + late_events), SETTINGS)
    recorder.finish_segment()
    ((start_time, data),) = join_chunks(recorder.pop_chunks()).items()
    assert_shows_frames(read_frame_indices(data, start_time), 0, 55)


def test_a_codec_that_mp4_cannot_hold_gives_a_warning():
    images = islice(generate_indexed_images(), 30)
    video = encode_video(io.BytesIO(), images, "libvpx", fps=FPS, format="webm")
    camera, recorder = create_recorder()
    for step in camera.play_connection(video.getvalue(), {10}, end=30):
        recorder.record_step(step, SETTINGS)
    assert recorder.pop_chunks() == []
    assert "MP4 cannot hold its vp8" in camera.reader.warnings.items[0].message


@pytest.mark.parametrize(
    "values",
    [
        {"events": ()},
        {"classes": "car"},
        {"after_seconds": 61},
        {"keep_days": 0},
        {"max_gigabytes": 0},
    ],
)
def test_invalid_settings_name_their_key(values):
    with pytest.raises(FieldError, match=f"^{next(iter(values))} is .*; allowed: "):
        ClipSettings(**values)
