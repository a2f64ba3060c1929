"""Running one source to its end on the pool's actors, with a restart after each crash."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from typing import Any

from followspot.errors import RunError, WorkerLostError
from followspot.io.atomic import remove_partial_files
from followspot.operators.detection.live_detection import DetectorTimeoutError
from followspot.operators.source_warnings import SourceWarnings, log_new_warnings
from followspot.pipeline.config.task import Placement, Task
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.distributed.task_run import TaskAssignment
from followspot.pipeline.distributed.worker_client import Lease, WorkerClient
from followspot.pipeline.distributed.worker_errors import WorkerTimeoutError
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.outputs import OutputResult
from followspot.pipeline.stream.results import ResultBatch, ResumePoint, Snapshot
from followspot.trackers.settings import Settings
from followspot.types import Start

log = logging.getLogger(__name__)

MAX_CONSECUTIVE_CRASHES = 4
"""Crashes are consecutive if the source makes no lasting progress between them."""
LIVE_RECOVERY_SECONDS = 30.0
"""A camera's time always advances, so only this much source time counts as progress."""
RESTART_BACKOFF_SECONDS = 0.1
"""The delay before a restart is this times the square of the consecutive crash count."""
CALL_TIMEOUT_SECONDS = 600.0
FINISH_TIMEOUT_SECONDS = 20.0


class SourceSupervisor(ABC):
    """Drives a worker through one task. A subclass decides where the results go."""

    def __init__(self, task: Task, settings: Settings, placement: Placement) -> None:
        self.task = task
        self.is_stopping = False
        """Set this to end the source after its current frame."""
        self.restart_count = 0
        self.warnings: SourceWarnings = ()
        """Those of the latest batch, and so final once `run_source` has returned."""
        self.output_result = OutputResult()
        """Where the output files went, once `run_source` has returned."""
        self._logged_warning_keys: set[str] = set()
        self._settings = settings
        self._placement = placement
        self._worker: WorkerClient | None = None
        self._worker_lock = asyncio.Lock()
        """Held from the request for a batch until its commit."""
        self._committed_time = -1.0

    @property
    def has_worker(self) -> bool:
        return self._worker is not None

    @property
    def source_key(self) -> Hashable:
        """Identifies the source among all that use the pool, across its supervisors."""
        return self.task.name

    @abstractmethod
    async def load_resume_point(self) -> ResumePoint | None:
        """Return where the next attempt resumes, or None to start from the beginning."""

    @abstractmethod
    async def commit_results(self, batch: ResultBatch) -> None:
        """Commit `batch`. The worker sends no other until this returns."""

    def get_pending_commands(self) -> Sequence[TargetCommand]:
        """Return the commands that no committed checkpoint includes yet."""
        return ()

    async def check_start(self, start: Start) -> None:
        """Raise `InputError` if a camera's running worker could not add a target at `start`."""
        await self._query_worker("check_start", start)

    async def take_snapshot(self, max_side: int | None) -> Snapshot | None:
        """Return the latest committed frame, or None if there is no worker or no frame yet."""
        snapshot: Snapshot | None = await self._query_worker("take_snapshot", max_side)
        return snapshot

    async def run_source(self, pool: ActorPool) -> None:
        """Run the source to its end. Raise `InputError` or `RunError` if it fails."""
        # Not tenacity: progress resets the crash count, which also sets the backoff.
        crash_count = 0
        last_crash_time = -1.0
        while True:
            try:
                async with self._lease_actors(pool) as lease:
                    return await self._run_attempt(lease)
            except DetectorTimeoutError as error:
                log.warning("source %s: %s; killing its worker process", self.task.name, error)
            except WorkerLostError:
                pass
            crash_count = 1 if self._has_progressed_since(last_crash_time) else crash_count + 1
            last_crash_time = self._committed_time
            await asyncio.sleep(RESTART_BACKOFF_SECONDS * crash_count**2)
            # After the delay, because the files of a process that is still dying are spared.
            remove_partial_files(output.path for output in self.task.outputs)
            if crash_count >= MAX_CONSECUTIVE_CRASHES:
                raise RunError(f"its worker process died {crash_count} times in a row")
            self.restart_count += 1
            log.warning("source %s: its worker process died; starting another", self.task.name)

    def _lease_actors(self, pool: ActorPool) -> AbstractAsyncContextManager[Lease]:
        if self.task.source.live:
            return pool.lease_camera(self._settings, self._placement, self.source_key)
        return pool.lease_recording(self._settings, self._placement)

    def _has_progressed_since(self, source_time: float) -> bool:
        """Return whether the next attempt resumes sufficiently later than `source_time`."""
        policy = self.task.commit_policy
        margin_seconds = LIVE_RECOVERY_SECONDS if policy.commits_each_frame else 0.0
        return policy.takes_checkpoints and self._committed_time > source_time + margin_seconds

    async def _run_attempt(self, lease: Lease) -> None:
        """Run the task on the leased actors. Raise `WorkerLostError` if one dies or hangs."""
        keep_outputs = False
        finish_timeout_seconds = FINISH_TIMEOUT_SECONDS
        try:
            await self._start_worker(lease)
            while not (await self._transfer_batch(lease.client)).has_ended:
                pass
        except WorkerTimeoutError:
            finish_timeout_seconds = 0
            raise
        except asyncio.CancelledError:
            keep_outputs = True
            raise
        finally:
            self._worker = None
            await lease.client.finish_task(keep_outputs, finish_timeout_seconds)

    async def _start_worker(self, lease: Lease) -> None:
        resume_point = await self.load_resume_point()
        # The service exports a stored task's files afterwards, from the store.
        task = replace(self.task, outputs=()) if self.task.commit_policy.uses_store else self.task
        assignment = TaskAssignment(task, lease.settings, lease.tracker, resume_point)
        await lease.client.start_task(assignment, CALL_TIMEOUT_SECONDS)
        self._worker = lease.client

    async def _transfer_batch(self, worker: WorkerClient) -> ResultBatch:
        """Request the worker's next batch, commit it and return it."""
        async with self._worker_lock:
            commands = self.get_pending_commands()
            batch = await worker.process_batch(commands, self.is_stopping, CALL_TIMEOUT_SECONDS)
            self.warnings = batch.warnings
            self.output_result = batch.output_result
            await self.commit_results(batch)
        if self.task.source.live:
            log_new_warnings(
                batch.warnings, self._logged_warning_keys, f"source {self.task.name}: "
            )
        if batch.last_frame:
            self._committed_time = batch.last_frame.time
        return batch

    async def _query_worker(self, method_name: str, *arguments: Any) -> Any:
        """Call the worker between batches, when all its results are committed.

        Return None if there is no worker, or if it dies.
        """
        async with self._worker_lock:
            if self._worker is not None:
                with suppress(WorkerLostError):
                    return await self._worker.call_method(method_name, *arguments)
        return None
