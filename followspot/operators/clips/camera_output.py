"""The `clips` sink's output for a camera: segment files, kept within an age and a total size."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import av

from followspot.errors import InputError, RunError
from followspot.io.completion_cache import stat_files
from followspot.io.locks import delete_if_possible
from followspot.io.temporary import TemporaryDirectory
from followspot.operators.base import Step
from followspot.operators.clips.cutting import VideoPart
from followspot.operators.clips.files import DISK_FULL_MESSAGE, append_chunk, has_free_space
from followspot.operators.clips.output import ClipOutput, IndexEntry, OutputOptions
from followspot.operators.clips.recorder import COVERAGE_TOLERANCE_SECONDS, ClipChunk, ClipRecorder
from followspot.operators.clips.rendering import ClipSpec
from followspot.operators.sources.camera import CameraReader
from followspot.types import Event, format_utc

PRUNE_INTERVAL_SECONDS = 60.0
MAX_PENDING_RENDERS = 8
_FILE_NAME_PATTERN = f"{'[0-9]' * 8}T{'[0-9]' * 6}.{'[0-9]' * 3}Z.mp4"
"""Only files with such names are ever deleted."""


class _PendingEvent(NamedTuple):
    """An event whose frame, at the source `time`, is not yet in a segment."""

    event: Event
    time: float


class CameraClipOutput(ClipOutput):
    """Appends to each segment's file as it is recorded. Files are named after their start in UTC.

    In a style other than `original`, a segment goes to a temporary directory, and is rendered by
    a thread once it ends. Its video therefore never appears in `directory` without the blur.
    """

    def __init__(
        self,
        options: OutputOptions,
        directory: Path,
        write_entry: Callable[[IndexEntry], None],
        reader: CameraReader,
    ) -> None:
        super().__init__(options, directory, write_entry)
        self._warnings = reader.warnings
        self._recorder = ClipRecorder(reader.packet_buffer, reader.warnings)
        self._temporary = None if options.style == "original" else TemporaryDirectory()
        self._render_executor = ThreadPoolExecutor(1, "clip-renderer")
        self._renders: deque[Future[None]] = deque()
        self._pending_events: list[_PendingEvent] = []
        self._frame_time = 0.0
        self._byte_count = 0
        """The total size of the directory's clips."""
        self._next_prune_time = 0.0

    def close(self) -> None:
        try:
            self._recorder.finish_segment()
            self._write_chunks()
            self._render_executor.shutdown()
        finally:
            if self._temporary:
                self._temporary.delete_tree()
        self._prune_directory(0)

    def _write_clips(self, step: Step, events: list[Event]) -> None:
        if step.frame:
            self._frame_time = step.frame.time
        while self._renders and self._renders[0].done():
            self._renders.popleft().result()
            self._next_prune_time = 0.0
        if time.monotonic() >= self._next_prune_time:
            self._prune_directory(0)
        if self._view:
            # A `disconnected` event is later than the last frame, whose clip it gets.
            self._pending_events += (
                _PendingEvent(event, min(event.time, self._frame_time)) for event in events
            )
            self._recorder.record_step(step, self._settings)
            self._write_chunks()

    def _write_chunks(self) -> None:
        for chunk in self._recorder.pop_chunks():
            file_name = self._format_file_name(chunk)
            path = (self._temporary.path if self._temporary else self._directory) / file_name
            is_stored = self._store_chunk(path, chunk)
            end_time = chunk.end_time + (COVERAGE_TOLERANCE_SECONDS if chunk.is_last else 0)
            for event, frame_time in self._pending_events:
                offset_seconds = frame_time - chunk.start_time
                is_inside = frame_time <= end_time and offset_seconds > -COVERAGE_TOLERANCE_SECONDS
                if is_stored and is_inside:
                    self._write_entry(IndexEntry(event, file_name, max(offset_seconds, 0)))
            self._pending_events = [item for item in self._pending_events if item.time > end_time]
            if self._temporary and chunk.is_last:
                self._start_render(path, chunk)

    def _format_file_name(self, chunk: ClipChunk) -> str:
        assert self._view is not None
        start_utc = format_utc((self._view.origin or 0) + chunk.start_time)
        return f"{start_utc}.mp4".replace("-", "").replace(":", "")

    def _store_chunk(self, path: Path, chunk: ClipChunk) -> bool:
        """Append `chunk`, after any pruning. Return whether it was stored, or else warn."""
        chunk_bytes = len(chunk.data)
        try:
            if not self._has_capacity(chunk_bytes):
                self._prune_directory(chunk_bytes)
            if not has_free_space(path.parent, chunk_bytes):
                self._warnings.add_warning("clip_storage", DISK_FULL_MESSAGE)
                return False
            is_stored = append_chunk(path, chunk)
        except OSError as error:
            self._warnings.add_warning(
                "clip_storage", f"clips are not being stored: {error.strerror}"
            )
            return False
        self._byte_count += 0 if self._temporary else chunk_bytes
        return is_stored

    def _start_render(self, path: Path, chunk: ClipChunk) -> None:
        parts = (VideoPart(path, chunk.start_time),)
        spec = self._build_spec(parts, chunk.start_time, chunk.end_time)
        if len(self._renders) < MAX_PENDING_RENDERS:
            self._renders.append(self._render_executor.submit(self._render_segment, spec, path))
        else:
            self._warnings.add_warning(
                "clip_rendering", "clips are missing: encoding cannot keep up"
            )
            delete_if_possible(path)

    def _render_segment(self, spec: ClipSpec, path: Path) -> None:
        try:
            self._render_file(spec, self._directory / path.name)
        except (InputError, RunError, OSError, av.FFmpegError) as error:
            self._warnings.add_warning(
                "clip_rendering", f"the clip {path.name} is missing: {error}"
            )
        finally:
            delete_if_possible(path)

    def _has_capacity(self, byte_count: int) -> bool:
        is_within_limit = self._byte_count + byte_count <= self._settings.max_bytes
        return is_within_limit and has_free_space(self._directory, byte_count)

    def _prune_directory(self, needed_bytes: int) -> None:
        """Delete the expired clips, and then the oldest ones until `needed_bytes` more fit."""
        self._next_prune_time = time.monotonic() + PRUNE_INTERVAL_SECONDS
        paths = sorted(self._directory.glob(_FILE_NAME_PATTERN))
        statuses = stat_files(paths)
        self._byte_count = sum(size for size, _ in statuses)
        cutoff_nanoseconds = (time.time() - self._settings.keep_seconds) * 1e9
        for path, (size, modified_nanoseconds) in zip(paths, statuses, strict=True):
            if modified_nanoseconds >= cutoff_nanoseconds and self._has_capacity(needed_bytes):
                break
            delete_if_possible(path)
            self._byte_count -= size
