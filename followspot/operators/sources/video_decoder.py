"""Decodes a file's packet groups, and skips those that are not needed."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import av

from followspot.operators.sources.clocks import FileClock
from followspot.operators.sources.ffmpeg import Packet
from followspot.operators.sources.integrity import DamageReport
from followspot.operators.sources.packet_groups import (
    PacketGroup,
    get_displayed_packets,
    get_leading_packets,
    is_skippable,
)
from followspot.operators.sources.static_scene import Polygon, StaticSceneDetector


class FileFrame(NamedTuple):
    """A frame of one file, with its index and time relative to that file's start."""

    frame_index: int
    time: float
    image: av.VideoFrame | None
    """None if the frame was skipped."""


class ReadOptions(NamedTuple):
    """The frames of one file that are needed. Indices and seconds count from that file's start."""

    first_frame: int = 0
    start_time: float = 0.0
    """Decoding begins at the last keyframe before this or `first_frame`."""
    end_time: float = math.inf
    """Damage from this time on is not reported."""
    skip_static: bool = False
    """Whether to decode only the keyframe of a group without motion or `required_frames`."""
    required_frames: Collection[int] = ()
    motion_masks: Sequence[Polygon] = ()
    """The regions that `skip_static` ignores, in fractions of the frame's width and height."""
    may_seek: bool = False
    """Whether frames before `first_frame` may be omitted, along with any report of damage."""


class VideoDecoder:
    """One pass over a video stream. Skipped frames are counted and timed from their packets."""

    def __init__(self, stream: av.VideoStream, clock: FileClock, report: DamageReport) -> None:
        self._clock = clock
        self._report = report
        self._codec = stream.codec_context
        self._time_base = stream.time_base or 1
        self._has_codec_state = False
        self._has_references = False
        """Whether decoding has reached a keyframe. A stream may start between two."""
        self._group_seconds = 0.0

    def decode_groups(
        self,
        groups: Iterable[PacketGroup],
        options: ReadOptions,
        static_scene_detector: StaticSceneDetector | None,
    ) -> Iterator[FileFrame]:
        """Yield every frame of `groups`."""
        first_frame = options.first_frame
        start_time = options.start_time
        required_frames = options.required_frames
        may_skip = bool(first_frame or start_time or static_scene_detector)
        group_start = self._clock.frame_count
        previous_keyframe = None
        for group, next_group in pairwise(chain(groups, [[]])):
            keyframe = group[0]
            displayed_packets = get_displayed_packets(group)
            is_before_start = False
            static_image = None
            if may_skip and is_skippable(group, next_group):
                # The next group's leading frames refer to this group.
                group_end = (
                    group_start + len(displayed_packets) + len(get_leading_packets(next_group))
                )
                is_before_start = group_end <= first_frame or self._ends_before(
                    keyframe, next_group[0], start_time
                )
                if (
                    static_scene_detector
                    and not is_before_start
                    and not any(group_start <= index < group_end for index in required_frames)
                ):
                    static_image = static_scene_detector.decode_if_static(
                        previous_keyframe or keyframe, keyframe, next_group[0]
                    )
            previous_keyframe = keyframe
            group_start += len(displayed_packets)
            if is_before_start or static_image:
                yield from self._reset_codec()
                for pts in _sort_timestamps(displayed_packets):
                    yield self._count_frame(pts, static_image if pts == keyframe.pts else None)
            else:
                yield from self._decode_group(group)
        yield from self._decode_packet(None)

    def _ends_before(self, keyframe: Packet, next_keyframe: Packet, time: float) -> bool:
        """Return whether the group that starts at `keyframe` ends at or before `time`."""
        duration = ((next_keyframe.pts or 0) - (keyframe.pts or 0)) * self._time_base
        end_time = self._clock.peek_time(self._convert_to_seconds(keyframe.pts)) + duration
        return duration > 0 and end_time <= time

    def _decode_group(self, group: PacketGroup) -> Iterator[FileFrame]:
        # After a skipped group, leading frames lack their reference frames.
        follows_skip = self._clock.frame_count > 0 and not self._has_codec_state
        undecodable_packets = get_leading_packets(group) if follows_skip else []
        for pts in _sort_timestamps(undecodable_packets):
            yield self._count_frame(pts, None)
        self._has_references = self._has_references or group[0].is_keyframe
        self._group_seconds = float(sum(packet.duration or 0 for packet in group) * self._time_base)
        for packet in group:
            if packet not in undecodable_packets:
                self._has_codec_state = True
                yield from self._decode_packet(packet)
        if not self._has_references:
            self._report.add_note(
                "keyframe", f"{len(group)} frames before a first keyframe cannot be decoded"
            )

    def _reset_codec(self) -> Iterator[FileFrame]:
        """Yield the frames that the codec has buffered, and clear its state."""
        if self._has_codec_state:
            yield from self._decode_packet(None)
            self._codec.flush_buffers()
            self._has_codec_state = False

    def _decode_packet(self, packet: Packet | None) -> Iterator[FileFrame]:
        """Yield the frames that the codec outputs for `packet`. None drains the codec."""
        try:
            images = self._codec.decode(packet)
        except av.FFmpegError:
            self._report_damage()
            return
        for image in images:
            if image.decode_error_flags:
                self._report_damage()
            self._has_references = True
            yield self._count_frame(image.dts if image.pts is None else image.pts, image)

    def _report_damage(self) -> None:
        if self._has_references:
            # An error propagates until the next keyframe.
            self._report.add_damage(self._clock.peek_time(None), self._group_seconds or math.inf)

    def _count_frame(self, pts: int | None, image: av.VideoFrame | None) -> FileFrame:
        frame_index = self._clock.frame_count
        time = self._clock.advance_time(self._convert_to_seconds(pts))
        return FileFrame(frame_index, time, image)

    def _convert_to_seconds(self, pts: int | None) -> float | None:
        if pts is None:
            return None
        return pts * self._time_base.numerator / self._time_base.denominator


def _sort_timestamps(packets: Iterable[Packet]) -> list[int]:
    return sorted(packet.pts or 0 for packet in packets)
