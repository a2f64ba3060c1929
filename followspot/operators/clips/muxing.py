"""Copies encoded packets into an MP4 file, with new timestamps."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import av
from av.container import OutputContainer

from followspot.operators.imaging.encoding import TIME_BASE
from followspot.operators.sources.ffmpeg import Packet

MIN_INTERVAL_SECONDS = 0.001
INDEXED_OPTIONS: Mapping[str, str] = {"movflags": "faststart"}
FRAGMENTED_OPTIONS: Mapping[str, str] = {
    # `delay_moov` takes the parameter sets from the first packet, if the stream declares none.
    "movflags": "frag_every_frame+delay_moov+default_base_moof+skip_trailer",
    "flush_packets": "1",
}
"""Every prefix of such a file is playable, so it survives a kill."""
_TICKS_PER_SECOND = TIME_BASE.denominator


class DecodeDeadline(NamedTuple):
    """The earliest presentation time of a packet and of all those that follow it."""

    time: float
    distance: int
    """The number of packets from this one to the one that is presented at `time`."""


def compute_deadlines(times: Sequence[float | None]) -> list[DecodeDeadline]:
    """Return each packet's deadline. `times` are in decoding order, and None where unknown."""
    deadlines = []
    deadline = DecodeDeadline(math.inf, 0)
    for time in reversed(times):
        if time is not None and time <= deadline.time:
            deadline = DecodeDeadline(time, 0)
        else:
            deadline = DecodeDeadline(deadline.time, deadline.distance + 1)
        deadlines.append(deadline)
    return deadlines[::-1]


class PacketMuxer:
    """Writes one video stream, in which the source time `start_time` has the timestamp 0.

    Cameras and Matroska files have no usable decoding times. These are spread evenly up to each
    deadline, so they increase, never exceed a presentation time, and need no edit list.
    """

    def __init__(
        self, container: OutputContainer, stream: av.stream.Stream, start_time: float, fps: float
    ) -> None:
        self.start_time = start_time
        self.end_time = start_time
        """The latest presentation time written."""
        self._container = container
        self._stream = stream
        self._stream.time_base = TIME_BASE
        self._frame_ticks = max(round(_TICKS_PER_SECOND / fps), 1)
        self._last_dts = -1

    def write_packet(self, original: Packet, time: float | None, deadline: DecodeDeadline) -> None:
        """Append a copy of `original`. Without a `time`, it is presented when it is decoded."""
        dts = 0
        if self._last_dts >= 0:
            remaining_ticks = self._convert_to_ticks(deadline.time) - self._last_dts
            dts = self._last_dts + max(remaining_ticks // (deadline.distance + 1), 1)
        packet: Packet = av.Packet(bytes(original))
        packet.is_keyframe = original.is_keyframe
        packet.stream = self._stream
        packet.time_base = TIME_BASE
        packet.dts = dts
        packet.pts = dts if time is None else max(self._convert_to_ticks(time), dts)
        packet.duration = self._frame_ticks
        self._container.mux_one(packet)
        self._last_dts = dts
        if time is not None:
            self.end_time = max(self.end_time, time)

    def _convert_to_ticks(self, time: float) -> int:
        return round((time - self.start_time) * _TICKS_PER_SECOND)
