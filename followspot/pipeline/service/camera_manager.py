"""The lifecycle of cameras: validating and storing each change, and owning the reconcilers."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from followspot.errors import BusyError, FieldError, NotFoundError
from followspot.pipeline.config.camera import (
    build_camera_document,
    build_camera_plan,
    flatten_source_errors,
    validate_camera,
)
from followspot.pipeline.config.camera_secrets import restore_secrets
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.service.admission import check_camera_capacity
from followspot.pipeline.service.camera_runner import CameraRunner
from followspot.pipeline.service.job_manager import JOB_ID_BYTES, JobManager
from followspot.pipeline.service.media_client import MediaClient
from followspot.pipeline.service.retention import RetentionWorker
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import cameras, sources
from followspot.pipeline.store.cameras import CameraRecord
from followspot.pipeline.store.database import Store

MAX_CAMERAS = 1000
APPLY_REPLY_TIMEOUT_SECONDS = 2.0


class CameraManager:
    """Owns the runner of every camera, paused or not, and the asyncio task of each."""

    def __init__(
        self,
        store: Store,
        pool: ActorPool,
        workspace: Workspace,
        media_client: MediaClient,
        retention_worker: RetentionWorker,
        job_manager: JobManager,
    ) -> None:
        self.runners: dict[str, CameraRunner] = {}
        """By camera id."""
        self._store = store
        self._pool = pool
        self._workspace = workspace
        self._media_client = media_client
        self._retention_worker = retention_worker
        self._job_manager = job_manager
        self._runner_tasks: dict[str, asyncio.Task[None]] = {}
        self._edit_locks: dict[str, asyncio.Lock] = {}

    def get_runner(self, camera_id: str) -> CameraRunner:
        """Return the camera's runner, or raise NotFoundError."""
        if camera_id not in self.runners:
            raise NotFoundError(f"there is no camera {camera_id!r:.60}", "id")
        return self.runners[camera_id]

    def count_enabled_cameras(self) -> int:
        return sum(runner.camera.enabled for runner in self.runners.values())

    async def resume_cameras(self) -> None:
        """Start a runner for each stored camera."""
        for camera in await self._store.run_query(cameras.list_cameras):
            await self._start_runner(camera)

    async def suspend_cameras(self) -> None:
        """Cancel all runners. Their cameras continue at the next `resume_cameras`."""
        await asyncio.gather(*map(self._cancel_runner, list(self.runners)))

    async def create_camera(self, document: Mapping[str, Any]) -> CameraRecord:
        """Validate, store and start a camera. It need not be reachable."""
        camera_id = secrets.token_hex(JOB_ID_BYTES)
        settings = _merge_settings({}, document)
        await self._check_settings(camera_id, settings)
        async with self._job_manager.admission_lock:
            if len(self.runners) >= MAX_CAMERAS:
                raise BusyError(f"there are already {MAX_CAMERAS} cameras")
            if settings.get("enabled", True):
                self._check_capacity(self.count_enabled_cameras())
            camera = await self._store.append_data(
                cameras.create_camera, camera_id, settings, build_camera_document(settings)
            )
            await self._start_runner(camera)
        return camera

    async def update_camera(self, camera_id: str, edit: Mapping[str, Any]) -> None:
        """Replace the keys in `edit`. Wait up to APPLY_REPLY_TIMEOUT_SECONDS for their effect."""
        async with self._get_edit_lock(camera_id):
            runner = self.get_runner(camera_id)
            camera = runner.camera
            settings = _merge_settings(camera.settings, edit)
            if settings == camera.settings | {"enabled": False}:
                # A camera can be paused even if a file that it needs has been removed.
                await asyncio.to_thread(validate_camera, settings)
            else:
                await self._check_settings(camera_id, settings)
            async with self._job_manager.admission_lock:
                if settings.get("enabled", True) and not camera.enabled:
                    self._check_capacity(self.count_enabled_cameras())
                camera = await self._store.run_update(
                    cameras.update_camera, camera_id, settings, build_camera_document(settings)
                )
                runner.update_camera(camera)
        with suppress(TimeoutError):
            async with asyncio.timeout(APPLY_REPLY_TIMEOUT_SECONDS):
                while runner.applied_revision < camera.revision:
                    await runner.changed.wait()

    async def delete_camera(self, camera_id: str) -> None:
        """Stop a camera and hide it at once. The retention worker then deletes its history."""
        async with self._get_edit_lock(camera_id):
            runner = self.get_runner(camera_id)
            runner.is_deleted = True
            camera = runner.camera
            await self._cancel_runner(camera_id)
            try:
                await self._store.run_update(cameras.delete_camera, camera)
            except Exception:
                await self._start_runner(camera)
                raise
            self.runners.pop(camera_id).notify_change()
            del self._edit_locks[camera_id]
        self._retention_worker.request_run()

    def _get_edit_lock(self, camera_id: str) -> asyncio.Lock:
        self.get_runner(camera_id)
        return self._edit_locks.setdefault(camera_id, asyncio.Lock())

    async def _check_settings(self, camera_id: str, settings: Mapping[str, Any]) -> None:
        """Raise FieldError unless a camera can run with `settings`. This does not connect."""
        resolver = self._workspace.get_path_resolver(camera_id)
        plan = await asyncio.to_thread(build_camera_plan, settings, resolver)
        with FieldError.prefix_keys("tracker", "device"):
            self._pool.check_settings(plan.settings)
        with flatten_source_errors():
            await self._media_client.check_plan(plan)

    def _check_capacity(self, camera_count: int) -> None:
        """Raise BusyError unless one more camera fits beside `camera_count` and the jobs."""
        active_count = camera_count + self._job_manager.count_live_sources()
        check_camera_capacity(1, active_count, self._pool.camera_capacity, "enabled")

    def _check_running_capacity(self) -> None:
        """Like `_check_capacity`, for a cluster that has shrunk since the cameras were added."""
        self._check_capacity(sum(bool(runner.supervisor) for runner in self.runners.values()))

    async def _start_runner(self, camera: CameraRecord) -> None:
        source = await self._store.run_query(sources.get_source, camera.job, None)
        runner = CameraRunner(
            self._store, self._pool, self._workspace, camera, source, self._check_running_capacity
        )
        self.runners[camera.id] = runner
        self._runner_tasks[camera.id] = asyncio.create_task(runner.run_reconciler())

    async def _cancel_runner(self, camera_id: str) -> None:
        if task := self._runner_tasks.pop(camera_id, None):
            task.cancel()
            await asyncio.wait([task])


def _merge_settings(settings: Mapping[str, Any], edit: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with the keys of `edit`, where null restores a key's default."""
    merged = dict(settings) | restore_secrets(edit, settings)
    return {key: value for key, value in merged.items() if value is not None}
