"""Running `recording_tasks` on a leased source worker, from a thread of the server."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import ray

from followspot.errors import StoppedError, WorkerLostError
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.distributed.recording_tasks import TrackedRecording
from followspot.pipeline.distributed.worker_client import Lease
from followspot.pipeline.distributed.worker_errors import call_actor, translate_ray_errors
from followspot.types import Observation

CALL_TIMEOUT_SECONDS = 120.0


class RemoteRecordingWorker:
    """A `RecordingWorker`. It raises StoppedError once `is_cancelled` returns True."""

    def __init__(
        self, lease: Lease, recording: TrackedRecording, is_cancelled: Callable[[], bool]
    ) -> None:
        self.tracked_frame_count = 0
        self._lease = lease
        self._recording = recording
        self._is_cancelled = is_cancelled

    def __call__(
        self, function: Callable[..., Generator[Any, None, None]], *arguments: Any
    ) -> Generator[Any, None, None]:
        worker = self._lease.client.actor
        self._call_worker(worker.start_generator, function, self._recording, *arguments)
        while items := self._call_worker(worker.read_generator):
            for item in items:
                self.tracked_frame_count += isinstance(item, Observation)
                yield item

    def _call_worker(self, method: Any, *arguments: Any) -> Any:
        if self._is_cancelled():
            raise StoppedError("the correction was cancelled")
        with translate_ray_errors():
            return ray.get(method.remote(*arguments), timeout=CALL_TIMEOUT_SECONDS)


@asynccontextmanager
async def lease_recording_worker(
    pool: ActorPool, recording: TrackedRecording, is_cancelled: Callable[[], bool]
) -> AsyncIterator[RemoteRecordingWorker]:
    """Lease a worker as a camera does, since a user is waiting and must not queue behind jobs."""
    # An idle CPU worker has its model loaded, and a GPU worker would take seconds to start.
    recording = recording._replace(settings=replace(recording.settings, device="cpu"))
    async with pool.lease_recording(recording.settings, "chained", waits_for_cpus=False) as lease:
        try:
            yield RemoteRecordingWorker(lease, recording, is_cancelled)
        except (WorkerLostError, asyncio.CancelledError):
            lease.client.is_healthy = False
            raise
        finally:
            if lease.client.is_healthy:
                try:
                    await call_actor(
                        lease.client.actor.close_generator, timeout_seconds=CALL_TIMEOUT_SECONDS
                    )
                except WorkerLostError:
                    lease.client.is_healthy = False
