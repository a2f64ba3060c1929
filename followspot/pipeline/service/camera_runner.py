"""The reconciler of one camera: it brings the camera's worker and sinks to its stored state."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from followspot.errors import InputError, RunError
from followspot.operators.sources.camera import RESTART_REASON
from followspot.pipeline.config.camera import build_camera_document, build_camera_plan
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.sinks import resolve_messengers
from followspot.pipeline.distributed.async_waits import cancel_tasks, wait_for_event
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.distributed.supervisor import LIVE_RECOVERY_SECONDS
from followspot.pipeline.distributed.worker_errors import translate_worker_error
from followspot.pipeline.service.camera_results import CameraResultWriter
from followspot.pipeline.service.camera_session import close_session
from followspot.pipeline.service.camera_supervisor import CameraRevision, CameraSupervisor
from followspot.pipeline.service.change_signal import ChangeSignal
from followspot.pipeline.service.health import HealthState, LiveHealth, get_last_frame_utc
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import camera_sessions, sources
from followspot.pipeline.store.cameras import CameraRecord
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord
from followspot.types import Event

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1.0
RETRY_DELAYS_SECONDS = (5.0, 20.0, 60.0, 300.0, 900.0)
"""After each consecutive failure. They grow fast, because cameras lock out wrong passwords."""
SNAPSHOT_INTERVAL_SECONDS = 600.0
SNAPSHOT_TIMEOUT_SECONDS = 1.0
SNAPSHOT_MAX_SIDE = 1920


class _Failure(NamedTuple):
    """The latest of the failures since the camera was edited, or last ran for some time."""

    reason: str
    retry_time: float
    """POSIX seconds."""
    attempt_count: int


class CameraRunner(ChangeSignal):
    """Runs one camera for as long as the server does. No failure ends it."""

    def __init__(
        self,
        store: Store,
        pool: ActorPool,
        workspace: Workspace,
        camera: CameraRecord,
        source: SourceRecord,
        check_capacity: Callable[[], None],
    ) -> None:
        """`check_capacity` raises BusyError if no further live source can start."""
        super().__init__()
        self.camera = camera
        """The desired state."""
        self.supervisor: CameraSupervisor | None = None
        """None while the camera is paused or failed."""
        self.is_deleted = False
        """Set before `run_reconciler` is cancelled, if the camera is being deleted."""
        self._store = store
        self._pool = pool
        self._workspace = workspace
        self._check_capacity = check_capacity
        self._result_writer = CameraResultWriter(store, camera, source)
        self._tracking_task: asyncio.Task[None] | None = None
        self._wakeup = asyncio.Event()
        self._reconciled_revision = 0
        self._failure: _Failure | None = None
        self._interruption_reason = RESTART_REASON
        self._last_frame_utc = get_last_frame_utc(source)
        self._observed_state: HealthState | None = None
        self._next_snapshot_time = 0.0

    @property
    def applied_revision(self) -> int:
        """The latest revision that the worker and the sinks have both been brought to."""
        if self.supervisor:
            return min(self._reconciled_revision, self.supervisor.applied.camera.revision)
        return self._reconciled_revision

    def update_camera(self, camera: CameraRecord) -> None:
        """Make `camera` the desired state. A failed camera is retried at once."""
        self.camera = camera
        self._wakeup.set()

    def get_health(self) -> LiveHealth:
        """Return the camera's current health."""
        start_utc = self.camera.enabled_changed
        failure = self._failure
        if not self.camera.enabled:
            return LiveHealth("paused", None, start_utc)
        if self.supervisor:
            health = self.supervisor.get_health(start_utc)
            if failure and health.state == "connecting":
                return health._replace(reason=failure.reason)
            return health
        outage_utc = max(self._last_frame_utc or 0, start_utc)
        if failure:
            return LiveHealth("failed", failure.reason, outage_utc, failure.retry_time)
        return LiveHealth("connecting", None, outage_utc)

    async def run_reconciler(self) -> None:
        """Reconcile until cancelled. The session then stays open, so that it can resume."""
        try:
            while True:
                self._wakeup.clear()
                try:
                    await self._reconcile_camera()
                    await self._observe_health()
                except Exception as error:
                    await self._handle_failure(error)
                await wait_for_event(self._wakeup, POLL_INTERVAL_SECONDS)
        finally:
            await self._stop_tracking(ends_targets=False)
            await self._result_writer.close()
            await self._result_writer.home_assistant.close(removes_device=self.is_deleted)

    async def _reconcile_camera(self) -> None:
        """Apply a new revision, or retry a failed one. Raise the error of a failed worker."""
        camera = self.camera
        health = self.get_health()
        if health.state == "running" and time.time() - health.since > LIVE_RECOVERY_SECONDS:
            self._failure = None
        if self._tracking_task and self._tracking_task.done():
            self._tracking_task.result()
            raise RunError("its stream ended")
        failure = self._failure
        if camera.revision != self._reconciled_revision:
            self._failure = None
        elif self.supervisor or not failure or time.time() < failure.retry_time:
            return
        try:
            await (self._apply_enabled(camera) if camera.enabled else self._apply_paused(camera))
        finally:
            self._reconciled_revision = camera.revision
            self.notify_change()

    async def _apply_paused(self, camera: CameraRecord) -> None:
        await self._stop_tracking(ends_targets=True)
        self._interruption_reason = "the camera was paused"
        spec = await asyncio.to_thread(validate_pipeline, build_camera_document(camera.settings))
        resolver = self._workspace.get_path_resolver(camera.id)
        messengers = await asyncio.to_thread(resolve_messengers, spec, resolver)
        await self._result_writer.update_sinks(camera, messengers)
        await close_session(self._store, self._result_writer, camera)
        self._failure = None

    async def _apply_enabled(self, camera: CameraRecord) -> None:
        resolver = self._workspace.get_path_resolver(camera.id)
        plan = await asyncio.to_thread(build_camera_plan, camera.settings, resolver)
        revision = CameraRevision(camera, plan)
        if self.supervisor and self.supervisor.desired.can_share_worker(revision):
            self.supervisor.desired = revision
        elif self.supervisor:
            await self._stop_tracking(ends_targets=False)
            self._interruption_reason = "the camera's settings were changed"
        await self._result_writer.update_sinks(camera, plan.messengers)
        if self.supervisor is None:
            await self._start_tracking(revision)

    async def _start_tracking(self, revision: CameraRevision) -> None:
        source = await self._store.run_query(sources.get_source, revision.camera.job, None)
        self._check_capacity()
        self.supervisor = CameraSupervisor(
            source,
            revision,
            self._store,
            self._result_writer,
            self,
            self._interruption_reason,
        )
        self._tracking_task = asyncio.create_task(self.supervisor.run_source(self._pool))
        self._tracking_task.add_done_callback(lambda _: self._wakeup.set())

    async def _stop_tracking(self, *, ends_targets: bool) -> None:
        """Release the worker, if there is one. If `ends_targets`, first let it end its stream."""
        supervisor = self.supervisor
        tracking_task = self._tracking_task
        if supervisor is None or tracking_task is None:
            return
        if ends_targets:
            await self._save_snapshot()
            await asyncio.wait([tracking_task], timeout=supervisor.request_stop())
        await cancel_tasks([tracking_task])
        supervisor.has_ended = True
        self._last_frame_utc = supervisor.health_monitor.last_frame_utc
        self.supervisor = None
        self._tracking_task = None

    async def _handle_failure(self, error: Exception) -> None:
        """Stop tracking, end the camera's targets, and schedule the next attempt."""
        camera = self.camera
        reason = self._workspace.relativize_paths(str(translate_worker_error(error)))
        previous = self._failure
        attempt_count = previous.attempt_count + 1 if previous else 1
        delay_seconds = RETRY_DELAYS_SECONDS[min(attempt_count, len(RETRY_DELAYS_SECONDS)) - 1]
        is_new_outage = (
            camera.enabled and not previous and self.get_health().state != "reconnecting"
        )
        self._failure = _Failure(reason, time.time() + delay_seconds, attempt_count)
        self._interruption_reason = reason
        log.warning("camera %s: %s; trying again in %g s", camera.name, reason, delay_seconds)
        await self._stop_tracking(ends_targets=False)
        try:
            if is_new_outage:
                await self._report_outage(reason)
            await close_session(self._store, self._result_writer, camera, reason)
        except Exception as store_error:
            cause = translate_worker_error(store_error)
            log.warning("camera %s: its failure cannot be stored: %s", camera.name, cause)
        self.notify_change()

    async def _report_outage(self, reason: str) -> None:
        """Commit a `disconnected` event, as a worker does for the outages that it handles."""
        source = await self._store.run_update(sources.get_source, self.camera.job, None)
        utc = time.time()
        source_time = 0.0 if source.origin is None else utc - source.origin
        event = Event("disconnected", source.frame or 0, source_time, utc, detail=reason)
        await self._result_writer.commit_events(source, [event])

    async def _observe_health(self) -> None:
        """Store the latest snapshot when video begins or ends, and periodically in between."""
        state = self.get_health().state
        has_changed = state != self._observed_state
        self._observed_state = state
        if has_changed or (state == "running" and time.monotonic() > self._next_snapshot_time):
            self._next_snapshot_time = time.monotonic() + SNAPSHOT_INTERVAL_SECONDS
            await self._save_snapshot()

    async def _save_snapshot(self) -> None:
        if self.supervisor is None:
            return
        with suppress(TimeoutError, InputError, RunError):
            async with asyncio.timeout(SNAPSHOT_TIMEOUT_SECONDS):
                snapshot = await self.supervisor.take_snapshot(SNAPSHOT_MAX_SIDE)
            if snapshot:
                await self._store.append_data(
                    camera_sessions.save_snapshot, self.camera.source, snapshot
                )
