"""The queue of corrections: each is stored first, then planned, then applied in one transaction."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from followspot.errors import (
    ConflictError,
    DiskFullError,
    InputError,
    NotFoundError,
    RunError,
    WorkerLostError,
)
from followspot.io.keyframes import Keyframe
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.distributed.async_waits import cancel_tasks
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.distributed.recording_tasks import TrackedRecording
from followspot.pipeline.distributed.worker_errors import translate_worker_error
from followspot.pipeline.service.corrections.file_refresh import FileRefresher, get_task
from followspot.pipeline.service.corrections.planning import CorrectionPlanner
from followspot.pipeline.service.corrections.remote_worker import (
    RemoteRecordingWorker,
    lease_recording_worker,
)
from followspot.pipeline.service.corrections.validation import prepare_request
from followspot.pipeline.service.media_client import MediaClient
from followspot.pipeline.service.recording_check import is_tracked_recording
from followspot.pipeline.service.recording_identity import create_changed_error
from followspot.pipeline.service.running_job import RunningJob
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import corrections, edits, jobs, revisions, sources
from followspot.pipeline.store.corrections import CorrectionRecord, CorrectionRequest
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.jobs import JobRecord
from followspot.pipeline.store.sources import SourceRecord

log = logging.getLogger(__name__)

MAX_CONCURRENT_CORRECTIONS = 4
MAX_ATTEMPTS = 3
"""A correction is planned again if its worker dies."""


class CorrectionManager:
    """Applies each source's corrections in order, once the source has ended."""

    def __init__(
        self,
        store: Store,
        pool: ActorPool,
        workspace: Workspace,
        media_client: MediaClient,
        running_jobs: Mapping[str, RunningJob],
    ) -> None:
        self.files = FileRefresher(store, workspace, running_jobs)
        self._store = store
        self._pool = pool
        self._workspace = workspace
        self._media_client = media_client
        self._running_jobs = running_jobs
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        """The latest task that applies a source's corrections, by job id and source name."""
        self._outcomes: dict[int, asyncio.Future[Exception | None]] = {}
        """For each correction whose request is still waiting, by id."""
        self._workers: dict[int, RemoteRecordingWorker] = {}
        """For each correction that is being planned, by id."""
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_CORRECTIONS)
        self._is_suspended = False

    async def resume_corrections(self) -> None:
        """Continue with the pending corrections and outdated files of an earlier process."""
        for job_id, source_name in await self._store.run_query(corrections.list_unfinished_sources):
            self.files.schedule_refresh(job_id, source_name)
            self._start_task(job_id, source_name)

    async def suspend_corrections(self) -> None:
        """Stop all work. It stays pending in the store."""
        self._is_suspended = True
        await cancel_tasks(self._tasks.values())
        await self.files.suspend_refreshes()

    async def submit_correction(
        self, job: JobRecord, source: SourceRecord, request: CorrectionRequest, wait_seconds: float
    ) -> CorrectionRecord:
        """Queue a correction, and return it once it is applied or after `wait_seconds`.

        If it fails in that time, raise its error and keep no record of it.
        """
        store = self._store
        request = await store.run_in_reader(prepare_request, store, source, request)
        correction_id = await store.append_data(corrections.add_correction, source.id, request)
        outcome = self._outcomes[correction_id] = asyncio.get_running_loop().create_future()
        self._start_task(job.id, source.name)
        try:
            await asyncio.wait([outcome], timeout=wait_seconds)
        finally:
            del self._outcomes[correction_id]
        if outcome.done() and (error := outcome.result()):
            await store.run_update(corrections.delete_correction, correction_id)
            raise error
        return await store.run_query(corrections.get_correction, job.number, correction_id)

    async def undo_correction(self, job: JobRecord, correction_id: int) -> None:
        """Revert an applied correction, or cancel a pending one."""

        async def undo_and_refresh() -> None:
            correction = await self._store.run_update(
                edits.undo_correction, job.number, correction_id
            )
            if correction.state == "applied":
                self.files.schedule_refresh(job.id, correction.source_name)
            self._report_outcome(correction_id, ConflictError("the correction was cancelled"))

        await asyncio.shield(undo_and_refresh())

    def get_tracked_frame_count(self, correction: CorrectionRecord) -> int:
        """Return how many frames have been tracked for `correction` so far."""
        worker = self._workers.get(correction.id) if correction.state == "pending" else None
        return worker.tracked_frame_count if worker else correction.tracked_frames

    async def list_keyframes(
        self, job: JobRecord, source: SourceRecord, target: str | None
    ) -> list[Keyframe]:
        """Return the keyframes of a source or of one target, by target and frame."""
        planned: tuple[Keyframe, ...] = ()
        if not await self._store.run_query(revisions.is_corrected, source.id):
            # Without its input files, a job still has the keyframes of its commands.
            with suppress(ConflictError):
                planned = get_task(await self._get_plan(job), source.name).all_keyframes
        return await self._store.run_query(revisions.list_keyframes, source.id, planned, target)

    def _start_task(self, job_id: str, source_name: str) -> None:
        """Start a task that applies the source's pending corrections, after any earlier task."""
        key = (job_id, source_name)
        task = asyncio.create_task(self._apply_pending(job_id, source_name, self._tasks.get(key)))
        self._tasks[key] = task
        task.add_done_callback(lambda _: self._tasks.get(key) is task and self._tasks.pop(key))

    async def _apply_pending(
        self, job_id: str, source_name: str, previous: asyncio.Task[None] | None
    ) -> None:
        store = self._store
        if previous:
            await previous
        while (running := self._running_jobs.get(job_id)) and source_name in running.sources:
            await running.changed.wait()
        # The job may be deleted at any time. A full disk leaves a correction pending.
        with suppress(NotFoundError, DiskFullError):
            job = await store.run_query(jobs.get_job, job_id)
            source = await store.run_query(sources.get_source, job.number, source_name)
            while correction := await store.run_query(corrections.find_next_correction, source.id):
                error = await self._try_correction(job, source, correction)
                self._report_outcome(correction.id, error)
                if error:
                    await store.run_update(
                        corrections.mark_correction_failed, correction.id, str(error)
                    )
                await store.run_query(jobs.get_job, job_id)

    async def _try_correction(
        self, job: JobRecord, source: SourceRecord, correction: CorrectionRecord
    ) -> Exception | None:
        """Apply `correction`, or return the error that prevents it."""
        try:
            async with self._semaphore:
                await self._apply_correction(job, source, correction)
        except (InputError, DiskFullError) as error:
            return error
        except Exception as error:
            if not isinstance(error, RunError):
                log.exception("correction %d of job %s failed", correction.id, job.id)
            return ConflictError(f"the correction failed: {translate_worker_error(error)}")
        finally:
            self._workers.pop(correction.id, None)
        return None

    @retry(
        retry=retry_if_exception_type(WorkerLostError),
        stop=stop_after_attempt(MAX_ATTEMPTS),
        reraise=True,
    )
    async def _apply_correction(
        self, job: JobRecord, source: SourceRecord, correction: CorrectionRecord
    ) -> None:
        store = self._store
        request = correction.request
        plan = await self._get_plan(job)
        task = get_task(plan, source.name)

        def is_cancelled() -> bool:
            is_pending = corrections.is_correction_pending
            return self._is_suspended or not store.run_query_blocking(is_pending, correction.id)

        async with AsyncExitStack() as stack:
            worker = None
            if request.type != "rename" and isinstance(task.source, Recording):
                if await is_tracked_recording(store, source, task.source, self._media_client):
                    keyframes = await self.list_keyframes(job, source, None)
                    frames = {keyframe.frame for keyframe in keyframes} | task.required_frames
                    if request.box:
                        frames.add(request.frame or 0)
                    recording = TrackedRecording(task.source, frozenset(frames), plan.settings)
                    worker = await stack.enter_async_context(
                        lease_recording_worker(self._pool, recording, is_cancelled)
                    )
                    self._workers[correction.id] = worker
                elif request.box:
                    raise create_changed_error(task.source)
            planner = CorrectionPlanner(store, source, task, worker)
            change = await asyncio.to_thread(planner.plan_change, request)
        await store.append_data(
            edits.apply_correction, source, correction, change, task.all_keyframes
        )
        self.files.schedule_refresh(job.id, source.name)

    async def _get_plan(self, job: JobRecord) -> Plan:
        if running_job := self._running_jobs.get(job.id):
            return running_job.plan
        document = await self._store.run_query(jobs.get_job_document, job.number)
        try:
            return await self._workspace.create_plan(document, job.id)
        except InputError as error:
            raise ConflictError(f"the job's inputs have changed: {error}", "source") from None

    def _report_outcome(self, correction_id: int, error: Exception | None) -> None:
        if (outcome := self._outcomes.get(correction_id)) and not outcome.done():
            outcome.set_result(error)
