"""PyAV helpers that files and cameras share."""

import re
from typing import TYPE_CHECKING, Any

import av
from av.container import InputContainer
from av.stream import Disposition

from followspot.operators.imaging.conversion import MAX_PIXELS

FALLBACK_FPS = 25
"""The frame rate assumed for a stream that declares none."""
MIN_LENGTH_FRACTION = 0.1
"""A video track is a thumbnail if it is shorter than this fraction of the longest one."""
_THUMBNAIL_DISPOSITIONS = Disposition.timed_thumbnails | Disposition.still_image

if TYPE_CHECKING:
    Packet = av.Packet[Any]
else:
    Packet = av.Packet


def find_video_stream(container: InputContainer) -> av.VideoStream | None:
    """Return the default video stream, or else the largest. A thumbnail is the last choice."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context is not None and not stream.disposition & Disposition.attached_pic
    ]
    if len(streams) < 2:
        return next(iter(streams), None)
    max_duration = max(get_stream_duration(stream) or 0 for stream in streams)
    # A camera's short probe can leave a size unknown.
    has_sizes = all(stream.codec_context.width for stream in streams)

    def rank_stream(stream: av.VideoStream) -> tuple[bool, bool, int]:
        is_thumbnail = (
            bool(stream.disposition & _THUMBNAIL_DISPOSITIONS)
            or stream.frames == 1
            or (get_stream_duration(stream) or max_duration) < MIN_LENGTH_FRACTION * max_duration
        )
        pixel_count = stream.codec_context.width * stream.codec_context.height if has_sizes else 0
        return not is_thumbnail, bool(stream.disposition & Disposition.default), pixel_count

    return max(streams, key=rank_stream)


def get_stream_duration(stream: av.VideoStream) -> float | None:
    """Return the stream's own duration in seconds, which Matroska stores in a tag."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        hours, minutes, seconds = map(float, match.groups())
        return 3600 * hours + 60 * minutes + seconds
    return None


def get_format_name(container: InputContainer) -> str:
    """Return the first of the demuxer's names, such as `mov` for MP4 and `matroska` for WebM."""
    return container.format.name.partition(",")[0]


def limit_decoder_resources(decoder: av.VideoCodecContext) -> None:
    """Limit `decoder` to one thread, and to images of MAX_PIXELS."""
    decoder.thread_count = 1
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
