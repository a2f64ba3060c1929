"""The lifecycle of jobs: creating, stopping and deleting them, and resuming after a restart."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from followspot.errors import DiskFullError, FieldError, InputError
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.schema import MAX_SOURCES
from followspot.pipeline.distributed.async_waits import cancel_tasks
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.service.admission import check_admission
from followspot.pipeline.service.delivery_manager import DeliveryManager
from followspot.pipeline.service.media_client import MediaClient
from followspot.pipeline.service.retention import RetentionWorker
from followspot.pipeline.service.running_job import RunningJob
from followspot.pipeline.service.source_results import end_abandoned_sources
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import jobs, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.jobs import JobRecord
from followspot.pipeline.store.sql import UNFINISHED_STATES

log = logging.getLogger(__name__)

JOB_ID_BYTES = 6
STOP_REPLY_TIMEOUT_SECONDS = 10.0


class JobManager:
    """Owns the unfinished jobs, and the asyncio task that runs each."""

    def __init__(
        self,
        store: Store,
        pool: ActorPool,
        workspace: Workspace,
        media_client: MediaClient,
        retention_worker: RetentionWorker,
        count_cameras: Callable[[], int],
    ) -> None:
        """`count_cameras` returns the number of enabled cameras, which share the capacity."""
        self.running_jobs: dict[str, RunningJob] = {}
        """The queued and running jobs, by id."""
        self.admission_lock = asyncio.Lock()
        """Held from a check of the capacity until the job or camera counts toward it."""
        self._store = store
        self._pool = pool
        self._workspace = workspace
        self._media_client = media_client
        self._retention_worker = retention_worker
        self._job_tasks: dict[str, asyncio.Task[None]] = {}
        self._delivery_manager = DeliveryManager(store, workspace)
        self._count_cameras = count_cameras

    def count_live_sources(self) -> int:
        """Return the number of unfinished live sources in all jobs."""
        return sum(
            supervisor.task.source.live
            for job in self.running_jobs.values()
            for supervisor in job.sources.values()
        )

    async def resume_jobs(self) -> None:
        """Resume delivery and the unfinished jobs. Fail the jobs that can no longer run."""
        await self._delivery_manager.resume_delivery()
        for job in await self._store.run_query(jobs.list_unfinished_jobs):
            try:
                document = await self._store.run_query(jobs.get_job_document, job.number)
                plan = await self._workspace.create_plan(document, job.id)
                if not job.is_stopping:
                    self._check_admission(plan)
            except InputError as error:
                await self._fail_job(job, f"cannot resume: {error}")
            else:
                await self._start_job(job, plan)

    async def suspend_jobs(self) -> None:
        """Cancel all jobs. They stay unfinished in the store, for the next `resume_jobs`."""
        await cancel_tasks(self._job_tasks.values())
        await self._delivery_manager.suspend_delivery()

    async def create_job(
        self, document: Any, idempotency_key: str | None
    ) -> tuple[JobRecord, bool]:
        """Validate, store and start a job. Return it, and False if the key had created it."""
        if job := await self._find_existing_job(document, idempotency_key):
            return job, False
        job_id = secrets.token_hex(JOB_ID_BYTES)
        plan = await self._workspace.create_plan(document, job_id)
        if len(plan.tasks) > MAX_SOURCES:
            raise FieldError(f"holds over {MAX_SOURCES} recordings", "sources")
        await self._media_client.check_plan(plan)
        async with self.admission_lock:
            # A concurrent request with the same key may have been admitted during validation.
            if job := await self._find_existing_job(document, idempotency_key):
                return job, False
            self._check_admission(plan)
            job_sources = [(name, task.source.live) for name, task in plan.tasks.items()]
            job = await self._store.append_data(
                jobs.create_job, job_id, plan.name, document, idempotency_key, job_sources
            )
            await self._start_job(job, plan)
        return job, True

    async def stop_job(self, job_id: str) -> None:
        """Stop a job and keep its results. Wait up to STOP_REPLY_TIMEOUT_SECONDS for its end."""
        job = await self._store.run_query(jobs.get_job, job_id, is_camera=False)
        if running_job := self.running_jobs.get(job_id):
            task = self._job_tasks[job_id]
            await self._store.run_update(jobs.mark_job_stopping, job.number)
            running_job.request_stop()
            await asyncio.wait([task], timeout=STOP_REPLY_TIMEOUT_SECONDS)

    async def delete_job(self, job_id: str) -> None:
        """Cancel a job and hide it at once. The retention worker then deletes its data."""
        job = await self._store.run_query(jobs.get_job, job_id, is_camera=False)
        if task := self._job_tasks.get(job_id):
            await self._store.run_update(jobs.mark_job_stopping, job.number)
            task.cancel()
            await asyncio.wait([task])
        await self._store.run_update(jobs.mark_job_deleted, job.number)
        await self._delivery_manager.cancel_delivery(job_id)
        self._retention_worker.request_run()

    def _check_admission(self, plan: Plan) -> None:
        live_source_count = self.count_live_sources() + self._count_cameras()
        check_admission(plan, self._pool, len(self.running_jobs), live_source_count)

    async def _find_existing_job(
        self, document: Any, idempotency_key: str | None
    ) -> JobRecord | None:
        if not idempotency_key:
            return None
        return await self._store.run_query(
            jobs.find_job_by_idempotency_key, idempotency_key, document
        )

    async def _fail_job(self, job: JobRecord, error: str) -> None:
        """End a job that has no plan, after ending its targets if its document is still valid."""
        records = await self._store.run_query(sources.list_sources, job.number)
        unfinished_sources = [source for source in records if source.state in UNFINISHED_STATES]
        with suppress(InputError, DiskFullError):
            publisher = await self._delivery_manager.start_publisher(job)
            try:
                await end_abandoned_sources(self._store, publisher, unfinished_sources, error)
            finally:
                await publisher.close()
        await self._store.run_update(jobs.end_job, job.number, error)
        self._delivery_manager.resume_job(job)

    async def _start_job(self, job: JobRecord, plan: Plan) -> None:
        source_records = await self._store.run_query(sources.list_sources, job.number)
        running_job = RunningJob(self._store, self._pool, job, plan, source_records)
        for supervisor in running_job.sources.values():
            supervisor.load_pending_commands()
        task = asyncio.create_task(running_job.run_job())
        task.add_done_callback(lambda _: self._remove_job(job.id))
        self.running_jobs[job.id] = running_job
        self._job_tasks[job.id] = task

    def _remove_job(self, job_id: str) -> None:
        running_job = self.running_jobs.pop(job_id)
        task = self._job_tasks.pop(job_id)
        if not task.cancelled() and (error := task.exception()):
            log.error("job %s could not be ended", job_id, exc_info=error)
        running_job.notify_change()
        self._delivery_manager.adopt_publisher(job_id, running_job.publisher)
