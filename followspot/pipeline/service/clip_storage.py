"""Cameras' clip files in the data directory: appending to them, and keeping them within limits.

A segment's row is inserted before its file is created, and deleted after the file is. So a kill
can leave a row without a file, which readers skip, but never a file that nothing would delete.
"""

import asyncio
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from followspot.io.locks import delete_if_possible
from followspot.operators.clips.effects import list_shapes
from followspot.operators.clips.files import DISK_FULL_MESSAGE, append_chunk, has_free_space
from followspot.operators.clips.recorder import ClipChunk
from followspot.operators.source_warnings import SourceWarning, SourceWarnings
from followspot.pipeline.config.task import Task
from followspot.pipeline.store import clips, sources
from followspot.pipeline.store.clips import ClipConfig, SegmentRecord
from followspot.pipeline.store.database import Store
from followspot.pipeline.stream.results import ResultBatch

PRIVATE_DIRECTORY_MODE = 0o700


class ClipStorage:
    """The files beside the database of `store`. It has no state, so any number can coexist."""

    def __init__(self, store: Store) -> None:
        self.directory = store.path.parent / "clips"
        self.cache_directory = self.directory / "cache"
        self._store = store

    def get_segment_path(self, segment: SegmentRecord) -> Path:
        return self.directory / str(segment.source) / f"{segment.start_time:.3f}.mp4"

    def create_directory(self, path: Path) -> None:
        """Create `path`, a child of the clips' directory, which only this user can enter."""
        self.directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        path.mkdir(exist_ok=True)

    async def trim_to_size(self, source_id: int, max_bytes: int) -> int:
        """Delete the source's oldest segments beyond `max_bytes`. Return the remaining size."""
        byte_count = await self._store.run_query(clips.sum_segment_bytes, source_id)
        while byte_count > max_bytes and (
            segments := await self._store.run_query(clips.list_oldest_segments, source_id)
        ):
            excess_segments = []
            for segment in segments:
                if byte_count > max_bytes:
                    excess_segments.append(segment)
                    byte_count -= segment.byte_count
            await self._delete_segments(excess_segments)
        return byte_count

    async def free_disk_space(self, byte_count: int) -> bool:
        """Delete any camera's oldest segments until `byte_count` fits. Return whether it does."""
        while not has_free_space(self.directory.parent, byte_count):
            if not (segment := await self._store.run_query(clips.find_oldest_segment)):
                return False
            await self._delete_segments([segment])
        return True

    async def apply_limits(self, now: float, max_age_seconds: float = math.inf) -> None:
        """Apply each camera's latest limits, whether or not it still runs or records clips."""
        store = self._store
        for source_id, origin in (await store.run_query(clips.list_clip_origins)).items():
            if not (settings := await store.run_query(clips.find_current_settings, source_id)):
                continue
            cutoff_time = now - min(settings.keep_seconds, max_age_seconds) - origin
            while segments := await store.run_query(
                clips.list_oldest_segments, source_id, cutoff_time
            ):
                await self._delete_segments(segments)
            await self.trim_to_size(source_id, settings.max_bytes)
        await self.free_disk_space(0)

    async def purge_job(self, job_number: int) -> None:
        """Delete the segments and the cached clips of a deleted job or camera."""
        job_sources = await self._store.run_query(sources.list_sources, job_number)
        await asyncio.to_thread(self._delete_source_files, {source.id for source in job_sources})
        await self._store.run_update(clips.purge_clips, job_number)

    def _delete_source_files(self, source_ids: set[int]) -> None:
        for source_id in source_ids:
            shutil.rmtree(self.directory / str(source_id), ignore_errors=True)
        for path in self.cache_directory.glob("*-*"):
            if int(path.name.partition("-")[0]) in source_ids:
                delete_if_possible(path)

    async def _delete_segments(self, segments: Sequence[SegmentRecord]) -> None:
        for segment in segments:
            await asyncio.to_thread(delete_if_possible, self.get_segment_path(segment))
        await self._store.run_update(clips.delete_segments, segments)


class ClipWriter:
    """Stores the chunks that one camera's worker sends. A failure loses video, but not results."""

    def __init__(self, store: Store, source_id: int) -> None:
        self.warnings: SourceWarnings = ()
        """Why the latest chunk was not stored, if it was not."""
        self._store = store
        self._source_id = source_id
        self._storage = ClipStorage(store)
        self._config: ClipConfig | None = None
        self._task: Task | None = None
        self._byte_count: float = math.inf
        """An upper bound of the source's total size, since retention also deletes segments."""

    async def store_batch(self, task: Task, batch: ResultBatch) -> None:
        """Store the chunks of `batch`, and the settings and shapes of `task` if they are new."""
        if task.clips and task is not self._task and batch.last_frame:
            self._task = task
            self._config = ClipConfig(task.clips, list_shapes(task.operators))
            time = batch.last_frame.time
            await self._store.run_update(clips.save_config, self._source_id, time, self._config)
        if task.clips is None:
            self.warnings = ()
        for chunk in batch.clip_chunks:
            try:
                reason = None if await self._store_chunk(chunk) else DISK_FULL_MESSAGE
            except OSError as error:
                reason = f"clips are not being stored: {error.strerror}"
            self.warnings = (SourceWarning("clip_storage", reason),) if reason else ()

    async def _store_chunk(self, chunk: ClipChunk) -> bool:
        """Free space for `chunk`, and append it if its segment exists. Return whether it fits."""
        storage = self._storage
        chunk_bytes = len(chunk.data)
        if self._config and self._byte_count + chunk_bytes > self._config.settings.max_bytes:
            max_bytes = self._config.settings.max_bytes - chunk_bytes
            self._byte_count = await storage.trim_to_size(self._source_id, max_bytes)
        if not await storage.free_disk_space(chunk_bytes):
            return False
        byte_count = chunk.offset + chunk_bytes
        segment = SegmentRecord(self._source_id, chunk.start_time, chunk.end_time, byte_count)
        path = storage.get_segment_path(segment)
        if not chunk.offset:
            await self._store.run_update(clips.save_segment, segment._replace(byte_count=0))
            storage.create_directory(path.parent)
        if await asyncio.to_thread(append_chunk, path, chunk):
            await self._store.run_update(clips.save_segment, segment)
            self._byte_count += chunk_bytes
        return True
