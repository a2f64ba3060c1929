"""Decoding one file: colors, geometry, frame times and damaged input."""

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from followspot import InputError
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.sources import synthetic
from followspot.operators.sources.factory import create_source
from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.crop import BORDER_GRAY_LEVEL, Window, crop
from tests.helpers import video_factory
from tests.helpers.commands import run_cli
from tests.helpers.documents import read_csv_rows
from tests.operators.sources.helpers import read_warnings

IMAGE = cv2.GaussianBlur(next(synthetic.generate_street())[150:270, :160], (0, 0), 2)


def write_video(path, image=IMAGE, times=(0, 0.04, 0.08), **options):
    return video_factory.encode_video(path, [image] * len(times), times=times, b="5M", **options)


def read_first_frame(path):
    return next(iter(VideoFile(path)))


def measure_crop_error(path, expected_bgr):
    """Return the mean absolute difference of a crop of the first frame from `expected_bgr`."""
    frame = read_first_frame(path)
    assert (frame.height, frame.width) == expected_bgr.shape[:2]
    (rgb,) = crop([Window(frame, 60, 60, 100)], 100)
    return np.abs(rgb.astype(int) - expected_bgr[10:110, 10:110, ::-1]).mean()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("422.mp4", {"pixel_format": "yuv422p"}),
        ("444.MKV", {"pixel_format": "yuv444p"}),
        ("10bit.mp4", {"pixel_format": "yuv420p10le"}),
        ("709.mp4", {"color_options": {"dst_colorspace": "ITU709", "dst_color_range": "MPEG"}}),
        ("full.mp4", {"color_options": {"dst_colorspace": "ITU601", "dst_color_range": "JPEG"}}),
        ("mjpeg.mov", {"codec": "mjpeg", "pixel_format": "yuvj420p"}),
        ("rgb.mov", {"codec": "png", "pixel_format": "rgb24"}),
    ],
)
def test_crops_have_the_original_colors(tmp_path, name, options):
    assert measure_crop_error(write_video(tmp_path / name, **options), IMAGE) < 2.2


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("pixel_aspect_ratio", [1, 2])
def test_each_display_matrix_is_applied(tmp_path, degrees, is_mirrored, pixel_aspect_ratio):
    # As FFmpeg's -display_rotation and -display_hflip: rotate counterclockwise, and then mirror.
    stored_image = np.rot90(IMAGE[:, ::-1] if is_mirrored else IMAGE, -degrees // 90)
    height, width, _ = stored_image.shape
    path = write_video(
        tmp_path / "v.mp4",
        cv2.resize(stored_image, (width // pixel_aspect_ratio, height)),
        rotation=degrees,
        is_mirrored=is_mirrored,
        sample_aspect_ratio=pixel_aspect_ratio,
    )
    assert measure_crop_error(path, IMAGE) < 3.5


def test_another_angle_is_rounded_to_a_quarter_turn_and_reported(tmp_path):
    path = write_video(tmp_path / "v.mp4", np.rot90(IMAGE, -1), rotation=80)
    assert measure_crop_error(path, IMAGE) < 2.2
    (warning,) = read_warnings(create_source(path))
    assert "10 degrees of its rotation are ignored" in warning.message
    assert not warning.is_incomplete


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_each_exif_orientation_is_applied(tmp_path, suffix):
    for orientation in range(1, 9):
        path = tmp_path / str(orientation) / f"1.{suffix}"
        path.parent.mkdir()
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        image = Image.fromarray(IMAGE[..., ::-1])
        image.save(path, exif=exif, quality=95, compression="jpeg")
        image.getexif().update(exif)
        expected = np.asarray(ImageOps.exif_transpose(image))[..., ::-1]
        frame = next(create_source(path.parent).open().read_items())
        assert np.abs(convert_to_bgr(frame).astype(int) - expected).mean() < 3


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
@pytest.mark.parametrize(
    ("other_track", "default_index"),
    [((320, 1), 0), ((320, 1), 1), ((320, 20), 1), ((32, 20), None)],
    ids=["default thumbnail", "thumbnail", "larger track", "preview"],
)
def test_the_main_video_track_is_selected(tmp_path, name, other_track, default_index):
    with av.open(str(tmp_path / name), "w") as output:
        tracks = [other_track, (64, 20)]
        streams = [output.add_stream("mpeg4", 10, width=side, height=side) for side, _ in tracks]
        for index, stream in enumerate(streams):
            if default_index in (index, None):
                stream.disposition = av.stream.Disposition.default
        for stream, (side, frame_count) in zip(streams, tracks, strict=True):
            for _ in range(frame_count):
                output.mux(stream.encode(av.VideoFrame(side, side)))
            output.mux(stream.encode())
    assert [frame.width for frame in VideoFile(tmp_path / name)] == [64] * 20


def test_the_pixel_aspect_ratio_is_applied(tmp_path):
    stored_image = cv2.resize(IMAGE, (80, 120), interpolation=cv2.INTER_AREA)
    assert (
        measure_crop_error(
            write_video(tmp_path / "v.mp4", stored_image, sample_aspect_ratio=2), IMAGE
        )
        < 3.5
    )


def test_times_come_from_timestamps_and_start_at_zero(tmp_path):
    path = write_video(tmp_path / "v.mkv", times=(5, 5.04, 5.5, 5.52, 7))
    assert [frame.time for frame in VideoFile(path)] == pytest.approx([0, 0.04, 0.5, 0.52, 2])


def test_time_continues_across_concatenated_files(tmp_path):
    segment = write_video(tmp_path / "segment.ts", times=[index * 0.04 for index in range(10)])
    (tmp_path / "joined.ts").write_bytes(segment.read_bytes() * 2)
    times = [frame.time for frame in VideoFile(tmp_path / "joined.ts")]
    assert times == pytest.approx(np.arange(20) * 0.04)


def test_planes_are_views_of_the_decoder_memory(clip):
    assert not any(plane.flags.owndata for plane in read_first_frame(clip).planes)


def test_a_crop_outside_the_frame_is_gray(clip):
    crops = crop([Window(read_first_frame(clip), -99, 0, 50)], 8)
    assert np.abs(crops - float(BORDER_GRAY_LEVEL)).max() <= 1


def test_odd_frame_sizes_can_be_annotated(tmp_path):
    odd_image = IMAGE[:119, :157]
    input_path = write_video(tmp_path / "odd.mkv", odd_image, codec="ffv1")
    assert measure_crop_error(input_path, odd_image) < 3
    csv_path = tmp_path / "out.csv"
    video_path = tmp_path / "out.mp4"
    run_cli("track", input_path, "--box", "20,56,84,44", "-o", csv_path, "--video", video_path)
    assert len(read_csv_rows(csv_path)) == VideoFile(video_path).estimated_frame_count == 3


def test_damaged_packets_are_skipped_and_reported(street_video, tmp_path, caplog):
    content = bytearray(street_video.read_bytes())
    offset = len(content) * 2 // 3
    content[offset : offset + 3000] = bytes(3000)
    (tmp_path / "v.mp4").write_bytes(content)
    frames = list(VideoFile(tmp_path / "v.mp4"))
    assert frames[-1].time == pytest.approx(7.96)
    assert "is damaged at" in caplog.text


def test_files_without_video_are_rejected(tmp_path):
    (tmp_path / "empty.mp4").touch()
    with av.open(str(tmp_path / "audio.wav"), "w") as container:
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        frame.sample_rate = 8000
        container.mux(container.add_stream("pcm_s16le", 8000, layout="mono").encode(frame))
    for name, expected_message in (("empty.mp4", "is empty"), ("audio.wav", "no video stream")):
        with pytest.raises(InputError, match=expected_message):
            VideoFile(tmp_path / name)
