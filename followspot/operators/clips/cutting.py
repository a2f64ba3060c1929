"""Reads a time range of video files by seeking: as packets to copy, or as decoded frames."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.operators.clips.muxing import INDEXED_OPTIONS, PacketMuxer, compute_deadlines
from followspot.operators.imaging.conversion import FrameNormalizer, Size
from followspot.operators.sources.ffmpeg import (
    FALLBACK_FPS,
    Packet,
)
from followspot.operators.sources.file_container import demux_packets, select_video_stream
from followspot.operators.sources.packet_groups import group_packets
from followspot.operators.sources.recording import Recording

DECODER_THREAD_COUNT = 4
TIME_TOLERANCE_SECONDS = 1e-4
_SEEKABLE_FORMATS = "mov,matroska"
"""These have an index, and presentation times that never restart."""
_BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")


class VideoPart(NamedTuple):
    """An MP4 or Matroska file that holds a part of a source's video."""

    path: Path
    time_offset: float
    """The source time of the timestamp 0."""


def find_recording_parts(recording: Recording) -> tuple[VideoPart, ...]:
    """Return the recording as one part, or none if its times are not simply its timestamps."""
    if len(recording.files) == 1 and not recording.image_fps:
        path = recording.files[0]
        with suppress(av.FFmpegError, InputError), _open_stream(path) as stream:
            for packet in _demux_intact_packets(stream):
                for image in stream.decode(packet):
                    return () if image.time is None else (VideoPart(path, -image.time),)
    return ()


def can_copy_packets(parts: Sequence[VideoPart], for_browsers: bool) -> bool:
    """Return whether one MP4 stream can hold all `parts`, and if asked, every browser play it."""
    formats = set()
    for part in parts:
        with _open_stream(part.path) as stream:
            codec = stream.codec_context
            if for_browsers and (
                codec.name != "h264" or codec.pix_fmt not in _BROWSER_PIXEL_FORMATS
            ):
                return False
            formats.add((codec.name, codec.extradata, codec.width, codec.height))
    return len(formats) == 1


def copy_packets(parts: Sequence[VideoPart], since: float, until: float, path: Path) -> float:
    """Write the range to `path` from the keyframe before it, and return that keyframe's time.

    Only the video stream is copied. Raise ValueError if MP4 cannot hold its codec.
    """
    muxer = None
    with ExitStack() as stack:
        container = stack.enter_context(
            av.open(f"file:{path}", "w", "mp4", container_options=dict(INDEXED_OPTIONS))
        )
        for part in parts:
            stream = stack.enter_context(_open_stream(part.path))
            for group in group_packets(_seek_packets(stream, since - part.time_offset), stream):
                times = [_get_time(packet, part) for packet in group]
                deadlines = compute_deadlines(times)
                if deadlines[0].time > until:
                    break
                if muxer is None:
                    if times[0] is None or not group[0].is_keyframe:
                        continue
                    output_stream = container.add_stream_from_template(stream, opaque=True)
                    fps = float(stream.guessed_rate or FALLBACK_FPS)
                    muxer = PacketMuxer(container, output_stream, times[0], fps)
                for packet, time, deadline in zip(group, times, deadlines, strict=True):
                    # The leading frames of an open GOP refer to frames before the clip.
                    if deadline.time <= until and (time is None or time >= muxer.start_time):
                        muxer.write_packet(packet, time, deadline)
    if muxer is None:
        raise create_empty_range_error(since, until)
    return muxer.start_time


def decode_parts(
    parts: Sequence[VideoPart], since: float, until: float, size: Size
) -> Iterator[Frame]:
    """Yield the frames of the range at `size`, with their source times. Indices are all 0."""
    normalizer = FrameNormalizer(size)
    for part in parts:
        with _open_stream(part.path) as stream:
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = DECODER_THREAD_COUNT
            for image in _decode_images(stream, since - part.time_offset):
                if image.time is None:
                    continue
                time = image.time + part.time_offset
                if time > until + TIME_TOLERANCE_SECONDS:
                    break
                if time >= since - TIME_TOLERANCE_SECONDS:
                    yield normalizer.create_frame(image, 0, time, None)


def create_empty_range_error(since: float, until: float) -> InputError:
    return InputError(f"the video has no frame from {since:g} to {until:g} s")


@contextmanager
def _open_stream(path: Path) -> Iterator[av.VideoStream]:
    options = {"protocol_whitelist": "file", "format_whitelist": _SEEKABLE_FORMATS}
    try:
        container = av.open(f"file:{path}", options=options)
    except av.FFmpegError as error:
        raise InputError(f"{path.name}: cannot be read as video: {error.strerror}") from None
    with container:
        yield select_video_stream(container, path.name)


def _demux_intact_packets(stream: av.VideoStream) -> Iterator[Packet]:
    """Return the stream's packets up to its end, or to where a kill has truncated it."""
    assert isinstance(stream.container, av.container.InputContainer)
    return (packet for packet in demux_packets(stream.container, stream) if not packet.is_corrupt)


def _seek_packets(stream: av.VideoStream, seconds: float) -> Iterator[Packet]:
    """Yield the packets from the last keyframe whose timestamp is at most `seconds`."""
    assert isinstance(stream.container, av.container.InputContainer)
    if seconds > 0:
        with suppress(av.FFmpegError):
            stream.container.seek(round(seconds / float(stream.time_base)), stream=stream)
    return _demux_intact_packets(stream)


def _decode_images(stream: av.VideoStream, seconds: float) -> Iterator[av.VideoFrame]:
    for packet in chain(_seek_packets(stream, seconds), [None]):
        with suppress(av.FFmpegError):
            yield from stream.decode(packet)


def _get_time(packet: Packet, part: VideoPart) -> float | None:
    if packet.pts is None:
        return None
    return float(packet.pts * packet.time_base) + part.time_offset
