import av
import numpy as np
import pytest

from followspot.operators.clips.effects import Shape
from followspot.operators.clips.rendering import ClipSpec, write_clip
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.video_file import VideoFile
from followspot.types import Box, Observation
from tests.helpers.video_factory import FPS, encode_video
from tests.operators.clips.helpers import (
    SIZE,
    assert_shows_frames,
    generate_indexed_images,
    read_frame_indices,
)

SECRET = "52.52N-13.40E"


def cut_recording(path, **options):
    """Return the path of a clip of the recording at `path`, and the time at which it starts."""
    defaults = {"since": 12.5, "until": 15.0, "style": "plain", "size": SIZE, "fps": FPS}
    spec = ClipSpec(video=Recording((path,)), **defaults | options)
    clip_path = path.with_name(f"{spec.style}.mp4")
    return clip_path, write_clip(spec, clip_path, path.with_name("stream"))


@pytest.mark.parametrize(
    ("file_name", "options", "expected_start"),
    [
        ("a.mp4", {"bf": 3, "sc_threshold": 0}, 12.0),
        ("a.mkv", {"bf": 3, "sc_threshold": 0}, 12.0),
        ("a.ts", {"bf": 3}, 12.5),
        ("a.mp4", {"pixel_format": "yuv444p"}, 12.5),
        ("a.avi", {"codec": "mpeg4", "b": "1M"}, 12.5),
        ("a.webm", {"codec": "libvpx", "b": "1M", "deadline": "realtime"}, 12.5),
    ],
)
def test_a_recording_is_copied_if_browsers_play_it_and_otherwise_encoded(
    tmp_path, file_name, options, expected_start
):
    images = generate_indexed_images()
    path = encode_video(tmp_path / file_name, images, fps=FPS, g=10, **options)
    clip_path, start_time = cut_recording(path)
    assert start_time == pytest.approx(expected_start)
    indices = read_frame_indices(clip_path, start_time)
    assert_shows_frames(indices, 125, 150)
    assert max(indices) < 155
    with av.open(str(clip_path)) as clip:
        codec = clip.streams[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert_shows_frames(read_frame_indices(*cut_recording(path, style="original")), 125, 150)


@pytest.mark.parametrize("style", ["plain", "blurred"])
def test_a_clip_is_upright_and_has_no_audio_or_metadata(tmp_path, style):
    path = encode_video(
        tmp_path / "phone.mp4",
        generate_indexed_images(),
        fps=FPS,
        rotation=90,
        leading_stream="audio",
        metadata={"comment": SECRET, "creation_time": "2027-01-31T08:00:00Z"},
    )
    clip_path, _ = cut_recording(path, style=style, size=SIZE[::-1])
    assert VideoFile(clip_path).size == SIZE[::-1]
    assert SECRET.encode() not in clip_path.read_bytes()
    with av.open(str(clip_path)) as clip:
        (stream,) = clip.streams
        assert "creation_time" not in clip.metadata | stream.metadata


def test_only_the_tracked_box_is_sharp_and_nothing_is_while_the_target_is_lost(tmp_path):
    noise = np.random.default_rng(0).integers(0, 2, (60, 80, 1), np.uint8) * 255
    image = noise.repeat(4, 0).repeat(4, 1).repeat(3, 2)
    path = encode_video(tmp_path / "noise.mp4", [image] * 40, fps=FPS)
    box = Box(80, 40, 80, 80)
    # Odd frames were not analyzed. The target is lost from frame 12 to 18, and ends at 30.
    observations = tuple(
        Observation(index, index / FPS, "a", None if 12 <= index <= 18 else box, 1)
        for index in range(4, 31, 2)
    )
    clip_path, _ = cut_recording(
        path, style="blurred", since=0, until=4, size=(320, 240), observations=observations
    )
    sharp_indices = []
    for frame in VideoFile(clip_path):
        detail = np.abs(np.diff(frame.planes[0].astype(int)))
        if detail[40:120, 80:159].mean() > 10:
            sharp_indices.append(frame.index)
            detail[36:124, 76:164] = 0
        assert detail.max() < 30
    assert sharp_indices == [*range(4, 11), *range(20, 31)]


def test_an_annotated_clip_shows_the_box_the_line_and_the_clock(tmp_path):
    path = encode_video(tmp_path / "black.mp4", [np.zeros((240, 320, 3), np.uint8)] * 10, fps=FPS)
    clip_path, _ = cut_recording(
        path,
        style="annotated",
        since=0,
        until=1,
        size=(320, 240),
        observations=(Observation(5, 0.5, "a", Box(40, 60, 50, 50), 1),),
        shapes=(Shape("line", "gate", ((200, 20), (200, 200))),),
        origin=1_790_000_000,
    )
    images = [frame.planes[0].copy() for frame in VideoFile(clip_path)]
    assert [index for index, luma in enumerate(images) if luma[85, 40] > 60] == [5]
    assert all(luma[150, 200] > 60 and luma[230:, :100].mean() > 60 for luma in images)
