"""The keyframes of a video file with their frame indices, so that reading can start at any one."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile
from operator import attrgetter
from typing import NamedTuple

import av
from av.container import InputContainer

from followspot.operators.sources.clocks import FileClock
from followspot.operators.sources.ffmpeg import Packet, get_format_name
from followspot.operators.sources.packet_groups import (
    PacketGroup,
    get_displayed_packets,
    group_packets,
)

LEAD_GROUP_COUNT = 1
"""Groups that are read before the one with the frame. Its leading frames refer to them."""


class SeekPoint(NamedTuple):
    """A keyframe's packet."""

    frame_index: int
    """The number of frames in the earlier groups."""
    timestamp: int
    """In the stream's time base."""
    byte_offset: int
    byte_count: int


class Seek(NamedTuple):
    """How to start reading at `start`. A demuxer's seek is inexact, so it aims at `earlier`."""

    earlier: SeekPoint
    start: SeekPoint
    first_timestamp: float
    """The timestamp of the file's first frame, in seconds."""

    def drop_earlier_packets(self, packets: Iterable[Packet], base_offset: int) -> Iterator[Packet]:
        """Return `packets` from `start` on. Their positions count from the byte `base_offset`."""
        expected = (self.start.byte_offset - base_offset, self.start.byte_count)
        return dropwhile(lambda packet: (packet.pos, packet.size) != expected, packets)

    def create_clock(self, frame_period: float) -> FileClock:
        """Return a clock in the state that reading up to `start` would have given it."""
        clock = FileClock(frame_period)
        clock.advance_time(self.first_timestamp)
        clock.frame_count = self.start.frame_index
        return clock


class SeekIndex(NamedTuple):
    """The seek points of a file, up to the first irregularity in its timestamps."""

    points: list[SeekPoint]
    first_timestamp: float = 0.0
    tick_seconds: float = 1.0
    """The stream's time base."""

    def find_frame_index(self, time: float) -> int:
        """Return the frame index of the last seek point that is decoded by `time`, or else 0."""
        timestamp = (self.first_timestamp + time) / self.tick_seconds
        index = bisect_right(self.points, timestamp, key=attrgetter("timestamp")) - 1
        return self.points[index].frame_index if index >= 0 else 0

    def find_seek(self, frame_index: int) -> Seek | None:
        """Return the seek from which `frame_index` can be decoded, or None if it is too early."""
        index = bisect_right(self.points, frame_index, key=attrgetter("frame_index")) - 1
        index -= LEAD_GROUP_COUNT
        if index < 1:
            return None
        return Seek(self.points[index - 1], self.points[index], self.first_timestamp)


def build_seek_index(container: InputContainer, stream: av.VideoStream) -> SeekIndex:
    """Return the index of `stream`, from an MP4 file's sample table, or else by demuxing."""
    # Fragments add to the table as they are demuxed, so only a complete one is used.
    has_sample_table = get_format_name(container) == "mov" and 0 < stream.frames <= len(
        stream.index_entries
    )
    index = SeekIndex([])
    with suppress(av.FFmpegError, OSError):
        packets = (packet for packet in container.demux(stream) if packet.size)
        groups = group_packets(packets, stream)
        first_group = next(groups, [])
        timestamps = _list_timestamps(first_group)
        # Frames before a first keyframe cannot be decoded, so packets would miscount them.
        if not (timestamps and first_group[0].is_keyframe):
            return index
        if timestamps[0] < (first_group[0].pts or 0) or not (time_base := stream.time_base):
            return index
        first_timestamp = timestamps[0] * time_base.numerator / time_base.denominator
        index = SeekIndex([], first_timestamp, float(time_base))
        if has_sample_table:
            index.points.extend(_read_table_points(stream))
        else:
            index.points.extend(_read_group_points(chain([first_group], groups)))
    return index


def _read_table_points(stream: av.VideoStream) -> Iterator[SeekPoint]:
    frame_index = 0
    previous_timestamp = -math.inf
    for entry in stream.index_entries:
        timestamp = entry.timestamp
        if timestamp <= previous_timestamp:
            return
        previous_timestamp = timestamp
        if entry.is_keyframe:
            yield SeekPoint(frame_index, timestamp, entry.pos, entry.size)
        frame_index += not entry.is_discard and entry.size > 0


def _read_group_points(groups: Iterable[PacketGroup]) -> Iterator[SeekPoint]:
    frame_index = 0
    previous_timestamp = -math.inf
    for group in groups:
        timestamps = _list_timestamps(group)
        if not timestamps or timestamps[0] <= previous_timestamp:
            return
        keyframe = group[0]
        if keyframe.is_keyframe and keyframe.pos is not None:
            yield SeekPoint(frame_index, timestamps[0], keyframe.pos, keyframe.size)
        frame_index += len(timestamps)
        previous_timestamp = timestamps[-1]


def _list_timestamps(group: PacketGroup) -> list[int]:
    """Return the sorted timestamps of the group's frames, or none if one is missing or repeats."""
    packets = get_displayed_packets(group)
    timestamps = sorted({packet.pts for packet in packets if packet.pts is not None})
    return timestamps if len(timestamps) == len(packets) else []
