"""The clips that were recently written for requests. Range requests need a file that stays."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from followspot.errors import BusyError, DiskFullError
from followspot.io.completion_cache import compute_fingerprint, stat_files
from followspot.io.locks import delete_if_possible
from followspot.operators.clips.files import has_free_space
from followspot.operators.clips.rendering import ClipSpec
from followspot.pipeline.service.clip_storage import ClipStorage
from followspot.pipeline.service.media_client import MediaClient

MAX_CACHE_BYTES = 512 * 2**20
CACHE_LIFETIME_SECONDS = 300.0
MAX_CONCURRENT_CLIPS = 2
"""Less than the media worker's concurrency, so that snapshots never wait for clips."""
MAX_PENDING_CLIPS = 16
MIN_RESERVE_FRACTION = 0.5
"""Segments may fill the disk up to its reserve, so the cache may use a part of that."""
POLL_INTERVAL_SECONDS = 0.02
READ_BYTES = 2**20


@dataclass
class CachedClip:
    """A clip that is being written, or has been. See `write_clip` for its two files."""

    path: Path
    stream_path: Path
    task: asyncio.Task[float]
    """Its result is the source time at which the clip starts."""

    async def open_stream(self) -> BinaryIO | None:
        """Return the fragmented file once it has data, or None if the clip is finished first."""
        while not self.task.done():
            with suppress(FileNotFoundError):
                if self.stream_path.stat().st_size:
                    return self.stream_path.open("rb")
            await asyncio.wait([self.task], timeout=POLL_INTERVAL_SECONDS)
        return None

    async def follow_stream(self, file: BinaryIO) -> AsyncIterator[bytes]:
        """Yield the bytes of `file` as they are written, and then close it."""
        with file:
            while True:
                is_finished = self.task.done()
                while data := await asyncio.to_thread(file.read, READ_BYTES):
                    yield data
                if is_finished:
                    break
                await asyncio.wait([self.task], timeout=POLL_INTERVAL_SECONDS)
        # An error aborts the response, so that a truncated clip does not look complete.
        self.task.result()


class ClipCache:
    """Writes each distinct clip once, and deletes it after a time or to free space."""

    def __init__(self, storage: ClipStorage, media_client: MediaClient) -> None:
        self._storage = storage
        self._media_client = media_client
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_CLIPS)
        self._clips: dict[str, CachedClip] = {}
        """From the oldest to the newest."""
        shutil.rmtree(storage.cache_directory, ignore_errors=True)

    def request_clip(self, source_id: int, spec: ClipSpec) -> CachedClip:
        """Return the clip of `spec`, and start to write it unless that has been done."""
        key = f"{source_id}-{compute_fingerprint(spec)}"
        if key in self._clips:
            return self._clips[key]
        if sum(not clip.task.done() for clip in self._clips.values()) >= MAX_PENDING_CLIPS:
            raise BusyError(f"{MAX_PENDING_CLIPS} clips are already being prepared; retry later")
        path = self._storage.cache_directory / f"{key}.mp4"
        stream_path = path.with_suffix(".stream")
        task = asyncio.create_task(self._write_clip(spec, path, stream_path))
        clip = CachedClip(path, stream_path, task)
        self._clips[key] = clip
        task.add_done_callback(lambda _: self._schedule_eviction(key, clip))
        return clip

    async def _write_clip(self, spec: ClipSpec, path: Path, stream_path: Path) -> float:
        async with self._semaphore:
            self._storage.create_directory(path.parent)
            self._evict_for_space()
            try:
                return await self._media_client.write_clip(spec, path, stream_path)
            finally:
                delete_if_possible(stream_path)

    def _evict_for_space(self) -> None:
        """Evict the oldest clips while the cache is too large or the disk too full."""
        finished_clips = {key: clip for key, clip in self._clips.items() if clip.task.done()}
        sizes = [size for size, _ in stat_files(clip.path for clip in finished_clips.values())]
        byte_count = sum(sizes)
        directory = self._storage.cache_directory
        for (key, clip), size in zip(finished_clips.items(), sizes, strict=True):
            if byte_count <= MAX_CACHE_BYTES and has_free_space(directory, 0, MIN_RESERVE_FRACTION):
                return
            self._evict_clip(key, clip)
            byte_count -= size
        if not has_free_space(directory, 0, MIN_RESERVE_FRACTION):
            raise DiskFullError("the disk that holds the data directory has no space for a clip")

    def _schedule_eviction(self, key: str, clip: CachedClip) -> None:
        if clip.task.cancelled() or clip.task.exception():
            self._evict_clip(key, clip)
        else:
            clip.task.get_loop().call_later(CACHE_LIFETIME_SECONDS, self._evict_clip, key, clip)

    def _evict_clip(self, key: str, clip: CachedClip) -> None:
        if self._clips.get(key) is clip:
            del self._clips[key]
            delete_if_possible(clip.path)
