"""Reports a video file that is truncated or damaged, as it is demuxed and decoded."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import av
from av.container import InputContainer

from followspot.operators.source_warnings import WarningLog
from followspot.operators.sources.container_structure import (
    StructureDefect,
    find_structure_defect,
    has_lost_transport_sync,
)
from followspot.operators.sources.ffmpeg import Packet, get_format_name, get_stream_duration

GAP_FRAME_PERIODS = 1.5
"""A longer interval between packets has a variable frame rate or lost packets as its cause."""
MAX_CORRUPTION_DISTANCE = 3
"""In MPEG-TS, FFmpeg flags a packet within this many packets of the loss."""
TRUNCATION_TOLERANCE_FRAMES = 3
TRUNCATION_TOLERANCE_FRACTION = 0.05
"""Without other evidence, the video must be shorter than declared by both tolerances together."""
_AVI_UNKNOWN_FRAME_COUNT = 2**30


class DamageReport:
    """Reports one file's losses as a single warning, if they affect the range that is read."""

    def __init__(
        self, path: Path, warnings: WarningLog, start_time: float, end_time: float
    ) -> None:
        self.path = path
        self.is_incomplete = False
        self._warnings = warnings
        self._start_time = start_time
        self._end_time = end_time

    def add_damage(self, time: float, affected_seconds: float) -> None:
        """Report frames that are missing or corrupt from `time`, unless a loss was reported."""
        is_in_range = time < self._end_time and time + affected_seconds > self._start_time
        if is_in_range and not self.is_incomplete:
            self.add_loss(f"is damaged at {time:.1f} s; frames are missing or corrupt")

    def add_loss(self, description: str) -> None:
        """Report a loss. It replaces an earlier one, as a truncation does its partial packet."""
        self.is_incomplete = True
        self._warnings.add_warning(
            f"file:{self.path}", f"{self.path}: {description}", is_incomplete=True
        )

    def add_note(self, key: str, description: str) -> None:
        """Report a fact that does not make the result incomplete."""
        self._warnings.add_warning(f"{key}:{self.path}", f"{self.path}: {description}")


class CheckedDemuxer:
    """Demuxes one video stream, and compares its packets with what the container declares.

    A short video or a gap in its timestamps is not a loss by itself, because audio can outlast
    the video and the frame rate can vary. The container's structure must confirm it.
    `time_offset` and `byte_offset` locate a segment of an MPEG-TS file within the file.
    """

    def __init__(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        frame_period: float,
        report: DamageReport,
        time_offset: float = 0.0,
        byte_offset: int = 0,
    ) -> None:
        self._container = container
        self._stream = stream
        self._format_name = get_format_name(container)
        self._frame_period = frame_period
        self._report = report
        self._time_offset = time_offset
        self._byte_offset = byte_offset
        self._tick_seconds = float(stream.time_base or 1)
        self._start_ticks = stream.start_time or 0
        self._end_ticks = self._start_ticks
        self._last_packet: Packet | None = None
        self._read_error: str | None = None
        self._was_in_program = self._is_in_program()
        # Demuxing adds entries to an AVI file's index, so its last entry is read first.
        index = stream.index_entries
        self._last_indexed_dts = index[len(index) - 1].timestamp if len(index) else 0

    def read_packets(self) -> Iterator[Packet]:
        """Yield the stream's non-empty packets, until its end or a read error."""
        max_interval_ticks = GAP_FRAME_PERIODS * self._frame_period / self._tick_seconds
        is_transport_stream = self._format_name == "mpegts"
        previous_dts = None
        gap_index = -math.inf
        corrupt_index = math.inf
        try:
            for index, packet in enumerate(self._container.demux(self._stream)):
                if not packet.size:
                    continue
                dts = packet.dts
                interval_ticks = 0 if dts is None or previous_dts is None else dts - previous_dts
                is_gap = interval_ticks > max_interval_ticks
                if is_gap or packet.is_corrupt:
                    gap_index = index if is_gap else gap_index
                    corrupt_index = index if packet.is_corrupt else corrupt_index
                    is_corrupt = packet.is_corrupt
                    if is_transport_stream:
                        # Concatenation breaks the continuity counter too, but leaves no gap.
                        is_corrupt = abs(gap_index - corrupt_index) <= MAX_CORRUPTION_DISTANCE
                    if is_corrupt or (is_gap and self._follows_defect(packet)):
                        lost_seconds = max(interval_ticks * self._tick_seconds, self._frame_period)
                        self._report.add_damage(self._read_seconds, lost_seconds)
                previous_dts = dts
                self._end_ticks = max(
                    self._end_ticks, (packet.pts or dts or 0) + (packet.duration or 0)
                )
                self._last_packet = packet
                yield packet
        except (av.FFmpegError, OSError) as error:
            self._read_error = str(error.strerror)

    def check_end(self, end_time: float, is_end_of_file: bool) -> None:
        """Report whatever ended the packets early. `end_time` is the last frame's end."""
        declared_seconds = self._get_declared_duration()
        position = f"at {end_time:.1f} s"
        if declared_seconds and declared_seconds > end_time + self._frame_period:
            position += f" of {declared_seconds:.1f} s"
        if self._read_error:
            self._report.add_loss(f"cannot be read further {position}: {self._read_error}")
        elif not is_end_of_file:
            return
        elif self._is_truncated(declared_seconds):
            self._report.add_loss(f"was cut short {position}")
        elif self._was_in_program and not self._is_in_program():
            self._report.add_loss(f"its video moves to a stream that cannot be read, {position}")
        elif not self._report.is_incomplete and self._has_lost_packets(declared_seconds):
            self._report.add_loss(f"is damaged; its video ends {position}")

    @property
    def _read_seconds(self) -> float:
        return self._time_offset + (self._end_ticks - self._start_ticks) * self._tick_seconds

    @cached_property
    def _defect(self) -> StructureDefect | None:
        try:
            return find_structure_defect(self._report.path, self._format_name)
        except OSError:
            # The file was removed after it was opened. FFmpeg reports its own read errors.
            return None

    def _follows_defect(self, packet: Packet) -> bool:
        """Return whether the demuxer skipped an invalid element immediately before `packet`."""
        start = self._last_packet.pos if self._last_packet else None
        end = packet.pos
        if start is None or end is None:
            return False
        if self._format_name == "mpegts":
            with suppress(OSError):
                return has_lost_transport_sync(
                    self._report.path, self._byte_offset + start, self._byte_offset + end
                )
        defect = self._defect if self._format_name in ("matroska", "flv") else None
        return defect is not None and start <= defect.offset < end

    def _is_in_program(self) -> bool:
        programs = self._container.programs
        return any(stream.id == self._stream.id for item in programs for stream in item.streams)

    def _get_declared_duration(self) -> float | None:
        """Return the duration in the headers, in seconds. None if FFmpeg only estimated one."""
        container = self._container
        if self._format_name == "avi":
            # FFmpeg scales the duration of a truncated AVI file to its size.
            frame_count = self._stream.frames
            is_known = 0 < frame_count < _AVI_UNKNOWN_FRAME_COUNT
            return frame_count * self._tick_seconds if is_known else None
        if container.duration_estimation_method != "stream":
            return None
        return get_stream_duration(self._stream) or (container.duration or 0) / av.time_base or None

    def _is_truncated(self, declared_seconds: float | None) -> bool:
        index = self._stream.index_entries
        if self._format_name == "mov" and len(index):
            last_sample = index[len(index) - 1]
            if last_sample.pos + last_sample.size > (self._container.size or math.inf):
                return True
        # FFmpeg derives the duration of a fragmented MP4 file from the fragments that exist.
        elif declared_seconds and not self._is_shorter_than(declared_seconds):
            return False
        return bool(self._defect and self._defect.is_truncation)

    def _is_shorter_than(self, seconds: float) -> bool:
        return self._read_seconds < seconds - self._frame_period / 2

    def _has_lost_packets(self, declared_seconds: float | None) -> bool:
        format_name = self._format_name
        last_dts = self._last_packet.dts if self._last_packet else None
        # The AVI demuxer counts packets for its timestamps, so a loss leaves no gap.
        if format_name == "avi" and last_dts is not None and last_dts < self._last_indexed_dts:
            return True
        # An MP4 file with a frame count has an index, which `_is_truncated` checks.
        if format_name == "mov" and (self._defect or self._stream.frames):
            return self._defect is not None
        if not declared_seconds:
            return False
        missing_seconds = declared_seconds - self._end_ticks * self._tick_seconds
        if format_name in ("matroska", "asf", "avi") or (
            not self._stream.duration and len(self._container.streams) > 1
        ):
            # The declared duration may include audio, or repeats of the last frame.
            return missing_seconds > self._frame_period and self._defect is not None
        return missing_seconds > (
            TRUNCATION_TOLERANCE_FRAMES * self._frame_period
            + TRUNCATION_TOLERANCE_FRACTION * declared_seconds
        )
