"""Opens a video file's container, and reads what needs no sequential decoding."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import dropwhile, repeat
from pathlib import Path
from typing import NamedTuple

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from followspot.errors import InputError
from followspot.operators.sources.ffmpeg import Packet, find_video_stream, limit_decoder_resources
from followspot.operators.sources.packet_groups import get_displayed_packets, group_packets
from followspot.operators.sources.start_time import parse_creation_time

SELF_CONTAINED_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,mxf,ogg,nut,dhav,ifv,ivf,obu,av1,h264,hevc,"
    "m4v,mjpeg,mpjpeg,jpeg_pipe,gif,dv,wtv,rm,yuv4mpegpipe"
)
"""FFmpeg's names for the formats that, unlike playlists, cannot open other files."""


class FileTimes(NamedTuple):
    """The times of a file that are known without decoding it."""

    duration_seconds: float | None
    creation_time: datetime | None
    modification_time: float


def read_file_times(path: Path, allow_playlists: bool) -> FileTimes:
    """Return the times of `path`. Raise `InputError` or `OSError` if it cannot be opened."""
    status = path.stat()
    return _read_cached_file_times(path, allow_playlists, status.st_mtime, status.st_size)


@lru_cache(4096)
def _read_cached_file_times(
    path: Path, allow_playlists: bool, modification_time: float, _size: int
) -> FileTimes:
    # Each source of an unjoined directory reads the times of all its neighbors.
    with open_container(path, allow_playlists) as container:
        creation_time = parse_creation_time(container.metadata)
        return FileTimes(get_duration(container), creation_time, modification_time)


def open_container(
    path: Path, allow_playlists: bool, accelerator: HWAccel | None = None
) -> InputContainer:
    """Return the open container of `path`. Raise `InputError` if it is not a video file."""
    if not path.is_file():
        reason = "is not a file" if path.exists() else "no such file"
        raise InputError(f"{path}: {reason}")
    if not path.stat().st_size:
        raise InputError(f"{path}: is empty")
    # A playlist must not make FFmpeg open a network connection.
    options = {"protocol_whitelist": "file"}
    if not allow_playlists:
        options["format_whitelist"] = SELF_CONTAINED_FORMATS
    try:
        return av.open(f"file:{path}", options=options, hwaccel=accelerator)
    except av.FFmpegError as error:
        reason = _describe_open_error(path, error, allow_playlists)
        raise InputError(f"{path}: cannot be read as video: {reason}") from None


def select_video_stream(container: InputContainer, file_name: object) -> av.VideoStream:
    """Return the main video stream, ready to decode. `file_name` is for the error message."""
    if not (stream := find_video_stream(container)):
        raise InputError(f"{file_name}: has no video stream that can be decoded")
    limit_decoder_resources(stream.codec_context)
    return stream


def _describe_open_error(path: Path, error: av.FFmpegError, allow_playlists: bool) -> str:
    if not allow_playlists and isinstance(error, av.error.ArgumentError):
        return "playlists and still images are not accepted"
    if not isinstance(error, av.error.InvalidDataError | av.error.EOFError):
        return str(error.strerror)
    with path.open("rb") as file:
        if file.read(8)[4:] == b"ftyp":
            return "its MP4 index is missing or damaged; was the recording or copy cut short?"
    return "it is not in a known video format"


def get_duration(container: InputContainer) -> float | None:
    return container.duration / av.time_base if container.duration else None


def read_timestamps(container: InputContainer, stream: av.VideoStream) -> Iterator[float | None]:
    """Yield each decodable frame's timestamp in seconds, or None, in order of presentation."""
    time_base = stream.time_base or 1
    groups = group_packets(demux_packets(container, stream), stream)
    for group in dropwhile(lambda group: not group[0].is_keyframe, groups):
        packets = get_displayed_packets(group)
        ticks = [packet.dts if packet.pts is None else packet.pts for packet in packets]
        known_ticks = sorted(tick for tick in ticks if tick is not None)
        yield from (float(tick * time_base) for tick in known_ticks)
        yield from repeat(None, len(ticks) - len(known_ticks))


def demux_packets(container: InputContainer, stream: av.VideoStream) -> Iterator[Packet]:
    """Yield the stream's non-empty packets, until its end or a read error."""
    with suppress(av.FFmpegError, OSError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def decode_first_image(container: InputContainer, stream: av.VideoStream) -> av.VideoFrame | None:
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                for image in stream.decode(packet):
                    return image
    return None
