"""The supervisor of one connection to a camera, which passes edits on to the running worker."""

from dataclasses import replace
from typing import NamedTuple, override

from followspot.operators.sources.camera import Camera
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed.supervisor import CALL_TIMEOUT_SECONDS
from followspot.pipeline.distributed.worker_client import WorkerClient
from followspot.pipeline.service.camera_session import open_session
from followspot.pipeline.service.change_signal import ChangeSignal
from followspot.pipeline.service.source_results import SourceResultWriter
from followspot.pipeline.service.source_supervisor import StoredSourceSupervisor
from followspot.pipeline.store import camera_sessions
from followspot.pipeline.store.cameras import CameraRecord
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.stream.results import ResultBatch, ResumePoint


class CameraRevision(NamedTuple):
    """One revision of a camera's settings, with its plan."""

    camera: CameraRecord
    plan: Plan

    @property
    def task(self) -> Task:
        return self.plan.tasks[self.camera.name]

    def can_share_worker(self, other: "CameraRevision") -> bool:
        """Return whether a running worker can change to `other` without reconnecting."""
        return (
            self.task.source == other.task.source
            and self.plan.settings == other.plan.settings
            and self.plan.placement == other.plan.placement
        )


class CameraSupervisor(StoredSourceSupervisor):
    """Brings its worker to the `desired` revision, between two batches."""

    def __init__(
        self,
        source: SourceRecord,
        revision: CameraRevision,
        store: Store,
        result_writer: SourceResultWriter,
        signal: ChangeSignal,
        interruption_reason: str,
    ) -> None:
        """`interruption_reason` is the `detail` of the `gap` event of its first frame."""
        super().__init__(source, revision.task, revision.plan, store, result_writer, signal)
        self.desired = revision
        """Set this only to a revision that `can_share_worker`."""
        self.applied = revision
        self._has_received_frame = False
        self._interruption_reason = interruption_reason

    @override
    async def load_resume_point(self) -> ResumePoint | None:
        revision = self.desired
        await open_session(self._store, self._result_writer, revision.camera)
        self.applied = revision
        self.task = revision.task
        if not self._has_received_frame:
            assert isinstance(self.task.source, Camera)
            source = replace(self.task.source, interruption_reason=self._interruption_reason)
            self.task = replace(self.task, source=source)
        # Closing a session discards its commands.
        self.load_pending_commands()
        return await super().load_resume_point()

    @override
    async def _transfer_batch(self, worker: WorkerClient) -> ResultBatch:
        revision = self.desired
        is_edited = revision is not self.applied
        if is_edited:
            self.task = revision.task
            await worker.call_method("update_task", self.task, timeout_seconds=CALL_TIMEOUT_SECONDS)
        batch = await super()._transfer_batch(worker)
        self._has_received_frame |= batch.frame_count > 0
        if is_edited:
            camera = revision.camera
            await self._store.run_update(camera_sessions.save_session, camera.job, camera.settings)
            self.applied = revision
            self._signal.notify_change()
        return batch
