"""Encodes frames as H.264 in MP4, preserving their times and color encoding."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.video.reformatter import ColorRange

from followspot.frame import Frame
from followspot.operators.imaging.conversion import LUMA_WEIGHTS, get_plane_view

TIME_BASE = Fraction(1, 90_000)
STREAM_FRAGMENT_MICROSECONDS = 200_000
_COLOR_SPACES_BY_WEIGHTS = {weights: color_space for color_space, weights in LUMA_WEIGHTS.items()}


@contextmanager
def open_mp4_writer(
    path: Path, fps: float, live: bool = False, *, is_streamed: bool = False
) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that appends one frame to the file at `path`.

    A `live` file is a fragmented MP4, which stays playable if the process is killed. One that
    `is_streamed` has short fragments and no delay, so that a browser can play it while it grows.
    """
    muxer_options = {}
    encoder_options = {"preset": "superfast", "crf": "23"}
    if live:
        muxer_options = {"movflags": "frag_keyframe+empty_moov", "flush_packets": "1"}
        encoder_options["g"] = "50"
    if is_streamed:
        muxer_options = {
            "movflags": "empty_moov+default_base_moof+skip_trailer",
            "frag_duration": str(STREAM_FRAGMENT_MICROSECONDS),
            "flush_packets": "1",
        }
        encoder_options |= {"g": "50", "tune": "zerolatency"}
    with av.open(f"file:{path}", "w", format="mp4", container_options=muxer_options) as container:
        frame_rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream(
            "libx264", rate=frame_rate, options=encoder_options, time_base=TIME_BASE
        )
        assert isinstance(stream, av.VideoStream)
        last_pts = -1

        def write_frame(frame: Frame) -> None:
            nonlocal last_pts
            image = _convert_to_yuv420(frame)
            if last_pts < 0:
                codec = stream.codec_context
                codec.width = image.width
                codec.height = image.height
                codec.colorspace = image.colorspace
                codec.color_range = image.color_range
            last_pts = max(round(frame.time / TIME_BASE), last_pts + 1)
            image.pts = last_pts
            image.time_base = TIME_BASE
            container.mux(stream.encode(image))

        try:
            yield write_frame
        finally:
            if last_pts >= 0:
                container.mux(stream.encode())


def _convert_to_yuv420(frame: Frame) -> av.VideoFrame:
    """Return `frame` as 4:2:0, which players require. An odd side is padded by replication."""
    assert frame.encoding is not None
    right_padding = frame.width % 2
    bottom_padding = frame.height % 2
    image = av.VideoFrame(frame.width + right_padding, frame.height + bottom_padding, "yuv420p")
    luma, *chroma_planes = map(get_plane_view, image.planes)
    cv2.copyMakeBorder(
        frame.planes[0], 0, bottom_padding, 0, right_padding, cv2.BORDER_REPLICATE, dst=luma
    )
    for source, destination in zip(frame.planes[1:], chroma_planes, strict=True):
        cv2.resize(source, destination.shape[::-1], dst=destination)
    image.colorspace = _COLOR_SPACES_BY_WEIGHTS[frame.encoding.red, frame.encoding.blue]
    image.color_range = ColorRange.JPEG if frame.encoding.full_range else ColorRange.MPEG
    return image
