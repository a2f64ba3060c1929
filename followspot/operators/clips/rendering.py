"""Writes one clip as an MP4 file: by copying packets where that suffices, or else as H.264."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

from followspot.frame import Frame
from followspot.operators.clips.cutting import (
    VideoPart,
    can_copy_packets,
    copy_packets,
    create_empty_range_error,
    decode_parts,
    find_recording_parts,
)
from followspot.operators.clips.effects import Shape, Trajectory, blur_background, draw_annotations
from followspot.operators.clips.settings import ClipStyle
from followspot.operators.imaging.conversion import Size, downscale_frame
from followspot.operators.imaging.encoding import open_mp4_writer
from followspot.operators.sources.recording import Recording
from followspot.types import Observation

MAX_PLAYBACK_SIDE = 1280
MAX_EXPORT_SIDE = 1920
"""In pixels. Packets that are copied keep their size."""


@dataclass(frozen=True, kw_only=True)
class ClipSpec:
    """The parameters of a clip. It is plain data, so it can be sent to an actor."""

    video: Recording | tuple[VideoPart, ...]
    since: float
    until: float
    style: ClipStyle
    size: Size
    """The source's frame size, which boxes and points refer to."""
    fps: float
    observations: tuple[Observation, ...] = ()
    """The rows of the targets to draw, or to leave sharp."""
    shapes: tuple[Shape, ...] = ()
    origin: float | None = None
    """The POSIX time at which the source's time is 0."""
    time_zone: tzinfo = UTC


def write_clip(spec: ClipSpec, path: Path, stream_path: Path) -> float:
    """Write the clip to `path`, and return the source time at which it starts.

    A copied clip starts at a keyframe. An encoded one starts at `spec.since`, and is first written
    to `stream_path` as fragmented MP4, which can be played while it grows. The caller deletes that.
    """
    video = spec.video
    parts = find_recording_parts(video) if isinstance(video, Recording) else video
    if spec.style in ("original", "plain") and can_copy_packets(parts, spec.style == "plain"):
        # MP4 cannot hold every codec, and a damaged file may still decode.
        with suppress(ValueError):
            return copy_packets(parts, spec.since, spec.until, path)
    if parts or not isinstance(video, Recording):
        frames = decode_parts(parts, spec.since, spec.until, spec.size)
    else:
        frames = video.open().read_range(spec.since, spec.until + 1 / spec.fps / 2)
    _encode_frames(spec, frames, stream_path)
    copy_packets([VideoPart(stream_path, spec.since)], spec.since, spec.until + 1, path)
    return spec.since


def _encode_frames(spec: ClipSpec, frames: Iterator[Frame], path: Path) -> None:
    max_side = MAX_PLAYBACK_SIDE if spec.style == "plain" else MAX_EXPORT_SIDE
    scale = min(max_side / max(spec.size), 1)
    rows_by_target = defaultdict(list)
    for observation in spec.observations:
        rows_by_target[observation.target].append(observation)
    trajectories = [Trajectory(rows, scale) for rows in rows_by_target.values()]
    shapes = [
        shape._replace(points=tuple((x * scale, y * scale) for x, y in shape.points))
        for shape in spec.shapes
    ]
    frame_count = 0
    with open_mp4_writer(path, spec.fps, is_streamed=True) as write_frame:
        for decoded in frames:
            frame = downscale_frame(decoded, max_side) if scale < 1 else decoded
            if spec.style == "blurred":
                frame = blur_background(frame, trajectories)
            elif spec.style == "annotated":
                frame = draw_annotations(frame, trajectories, shapes, _format_clock(spec, frame))
            # The first frame is shown from 0, or the muxer would shift all the timestamps.
            write_frame(replace(frame, time=frame.time - spec.since if frame_count else 0.0))
            frame_count += 1
    if not frame_count:
        raise create_empty_range_error(spec.since, spec.until)


def _format_clock(spec: ClipSpec, frame: Frame) -> str:
    """Return the frame's date and time, or else its time in the recording, to the second."""
    if spec.origin is None:
        return str(timedelta(seconds=int(frame.time)))
    return f"{datetime.fromtimestamp(spec.origin + frame.time, spec.time_zone):%F %T %Z}"
