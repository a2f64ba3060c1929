"""Synthetic images of vans, and their encoding in any format that FFmpeg writes."""

import io
from fractions import Fraction
from itertools import chain, count, cycle, islice

import av
import cv2
import numpy as np

from followspot.operators.sources import synthetic
from followspot.operators.sources.synthetic import ORANGE
from followspot.types import Box

FPS = 10
LAP_FRAME_COUNT = 80
"""Frames in one lap. The van drives right and returns, so the video loops without a jump."""


def draw_scene(*vans, seed=1):
    """Return a BGR image of the street with `vans`, each a (box, BGR color) pair."""
    image = synthetic.draw_background(seed)
    for box, color in vans:
        synthetic.draw_van(image, box, color)
    return image


def get_lap_box(frame_index):
    """Return the van's box at `frame_index` of the looped lap video."""
    phase = frame_index % LAP_FRAME_COUNT
    return Box(40 + 10 * min(phase, LAP_FRAME_COUNT - phase), 215, 84, 44)


def generate_lap_images(size=(640, 360), parked=False):
    """Yield the BGR images of one lap at `size`, optionally with the van fixed at its first box."""
    background = draw_scene()
    for index in range(LAP_FRAME_COUNT):
        image = background.copy()
        synthetic.draw_van(image, get_lap_box(0 if parked else index), ORANGE)
        yield cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def decode_jpeg_response(response):
    """Return the BGR image in the body of an HTTP response."""
    return cv2.imdecode(np.frombuffer(response.content, np.uint8), cv2.IMREAD_COLOR)


def compute_orange_mask(image, max_distance):
    """Return an (H, W) mask of the pixels within an L1 color distance of the van's color."""
    return np.abs(image.astype(int) - ORANGE).sum(axis=2) < max_distance


def encode_video(
    destination,
    images,
    codec="libx264",
    *,
    fps=25,
    times=None,
    pixel_format="yuv420p",
    color_options=None,
    rotation=0,
    is_mirrored=False,
    sample_aspect_ratio=1,
    format=None,
    muxer_options=None,
    metadata=None,
    leading_stream=None,
    **codec_options,
):
    """Encode BGR `images` to `destination`, a path or a BytesIO, and return `destination`.

    `times` gives each frame's timestamp in seconds, for a variable frame rate.
    `color_options` holds the color arguments of `VideoFrame.reformat`.
    `leading_stream` adds a stream before the video stream: "audio" or "cover".
    """
    file = destination if isinstance(destination, io.BytesIO) else f"file:{destination}"
    time_base = Fraction(1, 1000 if times else fps)
    frames = (
        av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24").reformat(
            format=pixel_format, **color_options or {}
        )
        for image in images
    )
    first_frame = next(frames)
    with av.open(file, "w", format, container_options=muxer_options) as output:
        output.metadata.update(metadata or {})
        if leading_stream:
            extra_stream, extra_frame = _add_extra_stream(output, leading_stream)
        stream = output.add_stream(codec, fps, codec_options)
        context = stream.codec_context
        context.width = first_frame.width
        context.height = first_frame.height
        context.pix_fmt = pixel_format
        context.time_base = time_base
        context.sample_aspect_ratio = Fraction(sample_aspect_ratio)
        if color_options:
            context.colorspace = first_frame.colorspace
            context.color_range = first_frame.color_range
        if rotation or is_mirrored:
            stream.set_display_rotation(rotation, hflip=is_mirrored)
        if leading_stream:
            output.mux(extra_stream.encode(extra_frame))
        timestamps = (round(time / time_base) for time in times) if times else count()
        for frame, pts in zip(chain([first_frame], frames), timestamps, strict=False):
            frame.pts = pts
            frame.time_base = time_base
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return destination


def _add_extra_stream(output, stream_type):
    """Add an audio or cover-art stream to `output`. Return it with its only frame."""
    if stream_type == "audio":
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        silence.pts = 0
        return output.add_stream("aac", 8000, layout="mono"), silence
    cover_stream = output.add_stream("mjpeg", 25, width=64, height=64, pix_fmt="yuvj420p")
    cover_stream.disposition = av.stream.Disposition.attached_pic
    return cover_stream, av.VideoFrame(64, 64, "yuvj420p")


def encode_h264(images, fps=FPS, **options):
    """Return MP4 bytes of camera-like H.264: by default one keyframe a second and no B-frames."""
    defaults = {"preset": "veryfast", "g": fps, "bf": 0, "sc_threshold": 0}
    buffer = encode_video(io.BytesIO(), images, fps=fps, format="mp4", **defaults | options)
    return buffer.getvalue()


def loop_packets(source, output_stream):
    """Yield endless copies of the video packets of `source`, with continuous timestamps."""
    input_stream = source.streams.video[0]
    packets = [packet for packet in source.demux(input_stream) if packet.size]
    for index, original in enumerate(cycle(packets)):
        offset_ticks = index // len(packets) * input_stream.duration
        packet = av.Packet(bytes(original))
        packet.stream = output_stream
        packet.time_base = original.time_base
        packet.is_keyframe = original.is_keyframe
        packet.pts = original.pts + offset_ticks
        packet.dts = original.dts + offset_ticks
        packet.duration = original.duration
        yield packet


def write_looped_video(path, frame_count, video_bytes=None):
    """Write `frame_count` frames by remuxing `video_bytes`, by default the van's lap, in a loop."""
    video_bytes = video_bytes or encode_h264(generate_lap_images())
    with av.open(io.BytesIO(video_bytes)) as source, av.open(str(path), "w") as output:
        output_stream = output.add_stream_from_template(source.streams[0])
        for packet in islice(loop_packets(source, output_stream), frame_count):
            output.mux(packet)
