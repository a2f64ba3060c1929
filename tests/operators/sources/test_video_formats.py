"""One clip in the containers, codecs and timestamp schemes of cameras, phones and recorders."""

import os
from itertools import islice

import cv2
import numpy as np
import pytest

import followspot
from followspot import InputError
from followspot.operators.sources import synthetic
from followspot.operators.sources.factory import create_source
from tests.helpers import video_factory
from tests.operators.sources.helpers import fingerprint_frames, read_positions, read_warnings

pytestmark = pytest.mark.usefixtures("shared_engines")

FRAME_COUNT = 24
IMAGES = [image[120:300, :320] for image in islice(synthetic.generate_street(), FRAME_COUNT)]
CONSTANT_TIMES = [index / 25 for index in range(FRAME_COUNT)]
VARIABLE_TIMES = list(np.cumsum([0, *[0.02, 0.04, 0.09] * 8]).round(3)[:FRAME_COUNT])
ENCODER_OPTIONS = {
    "left.mp4": {"rotation": 90, "transform": lambda image: np.rot90(image, -1)},
    "right.mp4": {"rotation": -90, "transform": np.rot90},
    "wide pixels.mp4": {
        "sample_aspect_ratio": 2,
        "transform": lambda image: cv2.resize(image, (160, 180)),
    },
    "odd.mkv": {
        "codec": "libvpx-vp9",
        "transform": lambda image: image[:179, :317],
        "cpu-used": "8",
    },
    "interlaced.ts": {"flags": "+ildct+ilme"},
    "variable.mkv": {"times": VARIABLE_TIMES},
    "reordered.mp4": {"bf": "3", "b_strategy": "0"},
    "reordered.avi": {"bf": "3", "b_strategy": "0"},
    "reordered.asf": {"bf": "3", "b_strategy": "0"},
    "reordered.mxf": {"bf": "3", "b_strategy": "0"},
    "variable.avi": {"times": VARIABLE_TIMES, "bf": "0"},
    "variable mjpeg.avi": {"times": VARIABLE_TIMES, "codec": "mjpeg", "pixel_format": "yuvj420p"},
    "variable part2.avi": {"times": VARIABLE_TIMES, "codec": "mpeg4"},
    "variable.flv": {"times": VARIABLE_TIMES},
    "program.mpg": {},
    "late.mkv": {"times": [time + 90_000 for time in CONSTANT_TIMES]},
    "wraps.ts": {
        "times": [time + 95_443.2 for time in CONSTANT_TIMES],
        "muxer_options": {"mpegts_copyts": "1"},
    },
    "endless.mkv": {"muxer_options": {"live": "1"}},
    "raw.h264": {},
    "raw.hevc": {"codec": "libx265", "x265-params": "log-level=none:keyint=8"},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
    "part2.avi": {"codec": "mpeg4", "bf": "2"},
    "av1.mp4": {"codec": "libsvtav1", "preset": 12},
    "stream.MP4": {"format": "mpegts"},
    "recorder.dat": {"format": "matroska"},
    "deep.mp4": {"pixel_format": "yuv420p10le"},
    "full.mp4": {"pixel_format": "yuvj420p"},
    "422.mp4": {"pixel_format": "yuv422p"},
    "444.mp4": {"pixel_format": "yuv444p"},
    "grey.mkv": {"pixel_format": "gray"},
    "sound.mp4": {"leading_stream": "audio"},
    "cover.mp4": {"leading_stream": "cover"},
    "é [1] 100%d a:b.mp4": {},
}


@pytest.fixture(autouse=True)
def _restore_scheduling_policy():
    """As root, SVT-AV1 makes its caller a real-time thread, which later processes would inherit."""
    policy = os.sched_getscheduler(0)
    parameters = os.sched_getparam(0)
    yield
    os.sched_setscheduler(0, policy, parameters)


def get_van_box(frame_index):
    box = synthetic.get_van_box(frame_index / 25)
    return box._replace(y=box.y - 120)


def write_video(path, images=IMAGES, transform=lambda image: image, **options):
    return video_factory.encode_video(path, map(transform, images), g=8, b="1.5M", **options)


def assert_tracks_and_resumes(path, expected_times=CONSTANT_TIMES):
    for first_frame in (0, 11):
        observations = list(
            followspot.track(path, [get_van_box(first_frame)], frame=first_frame, device="cpu")
        )
        indices = [observation.frame for observation in observations]
        times = [observation.time for observation in observations]
        ious = [observation.box.iou(get_van_box(observation.frame)) for observation in observations]
        assert indices == list(range(first_frame, FRAME_COUNT))
        assert times == pytest.approx(expected_times[first_frame:], abs=1e-6)
        assert min(ious) > 0.75
    recording = create_source(path)
    positions = read_positions(recording)
    expected = [(position.frame, position.time, position.checksum) for position in positions[18:]]
    assert read_warnings(recording) == ()
    assert fingerprint_frames(recording.open(after=positions[17]).read_items()) == expected


@pytest.mark.parametrize("name", ENCODER_OPTIONS)
def test_each_format_gives_the_true_trajectory(tmp_path, name):
    path = write_video(tmp_path / name, **ENCODER_OPTIONS[name])
    assert_tracks_and_resumes(path, VARIABLE_TIMES if "variable" in name else CONSTANT_TIMES)


def test_metadata_need_not_be_utf8(tmp_path):
    path = write_video(tmp_path / "v.avi", metadata={"title": "Camera"})
    content = path.read_bytes()
    assert b"Camera" in content
    path.write_bytes(content.replace(b"Camera", "Caméra".encode("cp1252")))
    assert_tracks_and_resumes(path)


def test_image_names_need_no_leading_zeros(tmp_path):
    for index, image in enumerate(IMAGES):
        (tmp_path / f"é {index + 1}.PNG").write_bytes(cv2.imencode(".png", image)[1])
    assert_tracks_and_resumes(tmp_path, [index / 30 for index in range(FRAME_COUNT)])


def test_the_resolution_may_change_within_a_file(tmp_path):
    small_segment = write_video(tmp_path / "a.ts", IMAGES[:14])
    large_segment = write_video(
        tmp_path / "b.ts", IMAGES[14:], transform=lambda image: cv2.resize(image, (640, 360))
    )
    (tmp_path / "joined.ts").write_bytes(small_segment.read_bytes() + large_segment.read_bytes())
    assert_tracks_and_resumes(tmp_path / "joined.ts")


def test_an_mp4_without_its_index_is_rejected(tmp_path):
    (tmp_path / "v.mp4").write_bytes(write_video(tmp_path / "complete.mp4").read_bytes()[:-1500])
    with pytest.raises(InputError, match="MP4 index is missing"):
        followspot.track(tmp_path / "v.mp4", [get_van_box(0)])
