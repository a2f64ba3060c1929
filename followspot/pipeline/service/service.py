"""The service: the components that the HTTP routes use, and their start-up and shutdown."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from followspot.errors import ConflictError, InputError
from followspot.io.atomic import clean_directory
from followspot.operators.sources.base import Source
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.schema import PipelineSpec
from followspot.pipeline.config.sources import expand_source
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.service.camera_manager import CameraManager
from followspot.pipeline.service.change_signal import ChangeSignal
from followspot.pipeline.service.clip_cache import ClipCache
from followspot.pipeline.service.clip_storage import ClipStorage
from followspot.pipeline.service.corrections.manager import CorrectionManager
from followspot.pipeline.service.job_manager import JobManager
from followspot.pipeline.service.media_client import MediaClient
from followspot.pipeline.service.recording_check import is_tracked_recording
from followspot.pipeline.service.recording_identity import create_changed_error
from followspot.pipeline.service.retention import RetentionPolicy, RetentionWorker
from followspot.pipeline.service.source_supervisor import StoredSourceSupervisor
from followspot.pipeline.service.target_commands import TargetCommandHandler
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import jobs
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.jobs import JobRecord
from followspot.pipeline.store.sources import SourceRecord


class Service:
    """Creates the service's components and connects them. Use it inside `run_jobs`."""

    def __init__(
        self,
        store: Store,
        pool: ActorPool,
        data_directory: Path,
        media_root: Path,
        retention: RetentionPolicy,
    ) -> None:
        self.store = store
        self.pool = pool
        self.workspace = Workspace(data_directory, media_root)
        self.media_client = MediaClient(pool)
        self.clip_cache = ClipCache(ClipStorage(store), self.media_client)
        self._retention_worker = RetentionWorker(store, self.workspace.jobs_directory, retention)
        self.job_manager = JobManager(
            store,
            pool,
            self.workspace,
            self.media_client,
            self._retention_worker,
            count_cameras=lambda: self.camera_manager.count_enabled_cameras(),
        )
        self.camera_manager: CameraManager = CameraManager(
            store, pool, self.workspace, self.media_client, self._retention_worker, self.job_manager
        )
        self.target_commands = TargetCommandHandler(store, self.media_client, self.find_supervisor)
        self.correction_manager = CorrectionManager(
            store, pool, self.workspace, self.media_client, self.job_manager.running_jobs
        )

    @asynccontextmanager
    async def run_jobs(self) -> AsyncIterator[None]:
        """Resume the jobs, the cameras and retention, and suspend them after the block."""
        await asyncio.gather(self.pool.warm_up(), self.media_client.wait_until_ready())
        data_directory = self.workspace.data_directory
        for directory in (data_directory, data_directory / "uploads"):
            await asyncio.to_thread(clean_directory, directory)
        await self.job_manager.resume_jobs()
        await self.camera_manager.resume_cameras()
        await self.correction_manager.resume_corrections()
        retention_task = asyncio.create_task(self._retention_worker.run_periodically())
        try:
            yield
        finally:
            retention_task.cancel()
            await self.correction_manager.suspend_corrections()
            await asyncio.gather(
                self.job_manager.suspend_jobs(), self.camera_manager.suspend_cameras()
            )
            await asyncio.gather(retention_task, return_exceptions=True)

    def find_supervisor(self, job_id: str, source_name: str) -> StoredSourceSupervisor | None:
        """Return the supervisor of an unfinished source of a job or camera, or else None."""
        if runner := self.camera_manager.runners.get(job_id):
            return runner.supervisor
        running_job = self.job_manager.running_jobs.get(job_id)
        return running_job.sources.get(source_name) if running_job else None

    def find_change_signal(self, job_id: str) -> ChangeSignal | None:
        """Return the signal of a camera or of an unfinished job, or else None."""
        return self.camera_manager.runners.get(job_id) or self.job_manager.running_jobs.get(job_id)

    async def get_job_spec(self, job: JobRecord) -> PipelineSpec:
        """Return the validated pipeline document of `job`."""
        document = await self.store.run_query(jobs.get_job_document, job.number)
        return await asyncio.to_thread(validate_pipeline, document)

    async def get_source(self, job: JobRecord, source_name: str) -> Source:
        """Return one source of `job`, even if the job's other input files no longer exist."""
        if running_job := self.job_manager.running_jobs.get(job.id):
            task = running_job.plan.tasks.get(source_name)
            source = task.source if task else None
        else:
            source = await self._resolve_source(job, source_name)
        if source is None:
            raise ConflictError("this source's file no longer exists", "source")
        return source

    async def get_tracked_recording(self, job: JobRecord, source: SourceRecord) -> Source:
        """Return the source's recording. Raise ConflictError unless it is the one tracked."""
        try:
            recording = await self.get_source(job, source.name)
        except InputError as error:
            raise ConflictError(str(error), "source") from None
        if not await is_tracked_recording(self.store, source, recording, self.media_client):
            raise create_changed_error(recording)
        return recording

    async def _resolve_source(self, job: JobRecord, source_name: str) -> Source | None:
        source_spec = (await self.get_job_spec(job)).get_source_entry(source_name)
        resolver = self.workspace.get_path_resolver()
        expanded_sources = await asyncio.to_thread(expand_source, source_spec, resolver, set())
        return expanded_sources.get(source_name)
