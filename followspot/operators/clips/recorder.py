"""Remuxes the packets around a camera's events into segments of fragmented MP4."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import av

from followspot.operators.base import Step
from followspot.operators.clips.muxing import (
    FRAGMENTED_OPTIONS,
    MIN_INTERVAL_SECONDS,
    DecodeDeadline,
    PacketMuxer,
    compute_deadlines,
)
from followspot.operators.clips.settings import ClipSettings
from followspot.operators.imaging.conversion import Size
from followspot.operators.source_warnings import WarningLog
from followspot.operators.sources.camera_packets import StreamParameters
from followspot.operators.sources.packet_buffer import BufferedPacket, PacketBuffer

CHUNK_SECONDS = 1.0
"""Packets are written at this interval and at each event, so a kill loses about this much."""
COVERAGE_TOLERANCE_SECONDS = 1.0
"""A segment this close to an event shows it. The newest frames are written a little later."""
LATE_EVENT_SECONDS = 10.0
"""A target's first events are reported once it is confirmed, up to this long after their time."""
MAX_SEGMENT_SECONDS = 300.0
MAX_SEGMENT_BYTES = 128 * 2**20
MIN_SEGMENTS_PER_SIZE_LIMIT = 4
"""Segments are deleted whole, so each must be a small fraction of the size limit."""
MAX_REORDER_PACKETS = 20
"""A packet that has given no image when this many later ones have, never will."""


class ClipChunk(NamedTuple):
    """The next bytes of a segment, which is one MP4 file."""

    start_time: float
    """The source time of the segment's first frame. It identifies the segment."""
    end_time: float
    """The source time of its latest frame."""
    offset: int
    """Where `data` belongs in the file, in bytes."""
    data: bytes
    is_last: bool


class _Segment:
    """A segment that is being written. It is its own muxer's output file."""

    def __init__(self, parameters: StreamParameters, size: Size, start_time: float) -> None:
        self.size = size
        self.byte_count = 0
        self._data = bytearray()
        self._container = av.open(self, "w", "mp4", container_options=dict(FRAGMENTED_OPTIONS))
        stream = parameters.add_output_stream(self._container, size)
        self.muxer = PacketMuxer(self._container, stream, start_time, parameters.fps)

    def write(self, data: bytes) -> int:
        self._data += data
        self.byte_count += len(data)
        return len(data)

    def pop_chunk(self, is_last: bool) -> ClipChunk:
        """Return the bytes written since the previous chunk. The last one closes the segment."""
        if is_last:
            with suppress(av.FFmpegError):
                self._container.close()
        data = bytes(self._data)
        self._data.clear()
        offset = self.byte_count - len(data)
        return ClipChunk(self.muxer.start_time, self.muxer.end_time, offset, data, is_last)


class ClipRecorder:
    """Writes each packet at most once, so clips that overlap share a segment.

    A segment starts at a keyframe. It ends at a reconnect, a loss of packets, a change of image
    size or a limit, or when no later event's clip can overlap it. Its timestamps are the frames'
    source times, so rows line up with its frames.
    """

    def __init__(self, buffer: PacketBuffer, warnings: WarningLog) -> None:
        self._buffer = buffer
        self._warnings = warnings
        self._segment: _Segment | None = None
        self._chunks: list[ClipChunk] = []
        self._max_segment_bytes = MAX_SEGMENT_BYTES
        self._next_sequence_number = 0
        self._end_time: float | None = None
        """The source time up to which packets are still to be written, if any are."""
        self._frame_time = 0.0
        self._last_write_time = -math.inf

    def record_step(self, step: Step, settings: ClipSettings | None) -> None:
        """Record the clips of the step's events, and continue earlier ones. None records none."""
        if settings is None:
            self.finish_segment()
            return
        pre_roll_seconds = settings.before_seconds + LATE_EVENT_SECONDS
        # Several recorders can share the buffer.
        self._buffer.pre_roll_seconds = max(self._buffer.pre_roll_seconds, pre_roll_seconds)
        if step.frame:
            self._frame_time = step.frame.time
        if not step.events and self._frame_time < self._last_write_time + CHUNK_SECONDS:
            return
        self._last_write_time = self._frame_time
        self._max_segment_bytes = min(
            MAX_SEGMENT_BYTES, settings.max_bytes // MIN_SEGMENTS_PER_SIZE_LIMIT
        )
        # A `disconnected` event is later than the last frame, whose video is the one to keep.
        selected_events = filter(settings.is_selected, step.events)
        for time in sorted({min(event.time, self._frame_time) for event in selected_events}):
            self._add_range(time - settings.before_seconds, time + settings.after_seconds)
        self._write_packets()
        if self._segment is None:
            return
        earliest_start_time = self._frame_time - pre_roll_seconds
        if self._end_time is None and self._is_after_written_packets(earliest_start_time):
            self._close_segment()
        elif (chunk := self._segment.pop_chunk(is_last=False)).data:
            self._chunks.append(chunk)

    def finish_segment(self) -> None:
        """Write the packets that are due, and close the open segment."""
        self._write_packets()
        self._end_time = None
        self._close_segment()

    def pop_chunks(self) -> list[ClipChunk]:
        """Return the chunks since the previous call, in order."""
        chunks = self._chunks
        self._chunks = []
        return chunks

    def _add_range(self, since: float, until: float) -> None:
        self._write_packets()
        if self._end_time is None and self._is_after_written_packets(since):
            self._close_segment()
            self._next_sequence_number = self._buffer.find_keyframe_before(since)
        self._end_time = until if self._end_time is None else max(self._end_time, until)

    def _is_after_written_packets(self, time: float) -> bool:
        """Return whether a clip that starts at `time` would leave out packets after the last."""
        return self._buffer.find_keyframe_before(time) > self._next_sequence_number

    def _write_packets(self) -> None:
        """Write the buffered packets up to `_end_time`, as far as their times are known."""
        if self._end_time is None:
            return
        runs = self._buffer.list_runs(self._next_sequence_number)
        for run in runs:
            if run[0].is_discontinuous or run[0].sequence_number != self._next_sequence_number:
                self._close_segment()
            self._next_sequence_number = run[0].sequence_number
            self._write_run(run, self._end_time)
            if self._end_time is None:
                return

    def _write_run(self, run: Sequence[BufferedPacket], end_time: float) -> None:
        times = [None if item.frame_index is None else item.frame_time for item in run]
        deadlines = compute_deadlines(times)
        timed_count = sum(deadline.time < math.inf for deadline in deadlines)
        for index, buffered in enumerate(run):
            time = times[index]
            deadline = deadlines[index]
            if time is None and index + MAX_REORDER_PACKETS >= timed_count:
                return  # The decoder may still hold its image.
            if deadline.time > end_time:
                self._end_time = None
                return
            size = run[index + deadline.distance].image_size
            try:
                self._write_packet(buffered, time, deadline, size)
            except (av.FFmpegError, ValueError):
                codec_name = buffered.received.parameters.codec_name
                self._warnings.add_warning(
                    "clips", f"clips are missing: MP4 cannot hold its {codec_name}"
                )
                self._close_segment()
            self._next_sequence_number = buffered.sequence_number + 1

    def _write_packet(
        self, buffered: BufferedPacket, time: float | None, deadline: DecodeDeadline, size: Size
    ) -> None:
        packet = buffered.received.packet
        if packet.is_keyframe and self._needs_new_segment(size, deadline.time):
            self._close_segment()
            untimed_start = deadline.time - deadline.distance * MIN_INTERVAL_SECONDS
            start_time = untimed_start if time is None else time
            self._segment = _Segment(buffered.received.parameters, size, start_time)
        # The leading frames of an open GOP refer to frames before the segment.
        if self._segment and (time is None or time >= self._segment.muxer.start_time):
            self._segment.muxer.write_packet(packet, time, deadline)

    def _needs_new_segment(self, size: Size, time: float) -> bool:
        segment = self._segment
        return (
            segment is None
            or segment.size != size
            or segment.byte_count >= self._max_segment_bytes
            or time - segment.muxer.start_time >= MAX_SEGMENT_SECONDS
        )

    def _close_segment(self) -> None:
        if self._segment:
            chunk = self._segment.pop_chunk(is_last=True)
            if self._segment.byte_count:
                self._chunks.append(chunk)
            self._segment = None
