"""The supervisor of one of a job's sources, which commits results and checkpoints to the store."""

import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from followspot.operators.sources.base import SourceHealth
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed.supervisor import SourceSupervisor
from followspot.pipeline.service.change_signal import ChangeSignal, SourceRows
from followspot.pipeline.service.clip_storage import ClipWriter
from followspot.pipeline.service.health import HealthMonitor, LiveHealth
from followspot.pipeline.service.recording_identity import record_identity
from followspot.pipeline.service.source_results import SourceResultWriter, create_refusal_events
from followspot.pipeline.store import commands, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.results import ResultBatch, ResumePoint

FPS_WINDOW_SECONDS = 3.0
STOP_GRACE_SECONDS = 5.0
"""A source that has not ended this long after a stop request is cancelled."""


class StoredSourceSupervisor(SourceSupervisor):
    """Resumes from the stored checkpoint, and commits each batch to the store."""

    def __init__(
        self,
        source: SourceRecord,
        task: Task,
        plan: Plan,
        store: Store,
        result_writer: SourceResultWriter,
        signal: ChangeSignal,
    ) -> None:
        super().__init__(task, plan.settings, plan.placement)
        self.source_id = source.id
        self.has_begun = source.state != "queued"
        """Whether tracking began before the server restarted."""
        self.is_resuming = False
        """Whether the worker has a checkpoint, and has committed no frame since."""
        self.has_ended = source.state == "writing"
        """Whether tracking has ended. The export may still be pending."""
        self.health = SourceHealth("connecting" if source.live else "running")
        self.health_monitor = HealthMonitor(source, task.source)
        self.earlier_error = source.error if self.has_ended and not source.live else None
        """The error of a recording that failed just before the server restarted."""
        self.warnings = source.warnings
        self.lag: float | None = None
        """Seconds from the arrival of a camera's latest frame to the commit of its rows."""
        self.pending_commands: list[TargetCommand] = []
        self._result_writer = result_writer
        self._clip_writer = ClipWriter(store, source.id)
        self._store = store
        self._signal = signal
        self._stored_source = source
        """As of the start of the current attempt, whose worker counts from zero."""
        self._stored_warnings = source.warnings
        self._frame_rate_meter = _FrameRateMeter()

    @property
    def source_key(self) -> int:
        return self.source_id

    @property
    def state(self) -> str:
        """The state that the API reports while the source is running."""
        if self.has_worker:
            return "reconnecting" if self.health_monitor.is_stalled else self.health.state
        return "connecting" if self.task.source.live else "queued"

    @property
    def fps(self) -> float:
        """Frames committed per second, over the last FPS_WINDOW_SECONDS."""
        return self._frame_rate_meter.compute_fps()

    def get_health(self, start_utc: float) -> LiveHealth:
        """Return a live source's health. `start_utc` is when it was last asked to run."""
        return self.health_monitor.get_health(self.health, self.has_worker, start_utc)

    def request_stop(self) -> float:
        """Tell the worker to end its stream. Return how long to wait before cancelling it."""
        self.is_stopping = True
        # A resuming worker lacks the rows after its checkpoint; `end_open_targets` reads them.
        return STOP_GRACE_SECONDS if self.has_worker and not self.is_resuming else 0

    def load_pending_commands(self) -> None:
        """Read the stored commands. This blocks, so that none is added in between."""
        self.pending_commands = self._store.run_query_blocking(
            commands.list_pending_commands, self.source_id
        )

    def get_pending_commands(self) -> Sequence[TargetCommand]:
        return self.pending_commands

    async def load_resume_point(self) -> ResumePoint | None:
        source, resume_point = await self._store.run_update(sources.begin_source, self.source_id)
        await record_identity(self._store, source, self.task.source)
        self._stored_source = source
        self.is_resuming = resume_point is not None
        self._signal.notify_change()
        return resume_point

    async def commit_results(self, batch: ResultBatch) -> None:
        batch.health.dropped_frames += self._stored_source.dropped_frames
        batch.health.reconnects += self._stored_source.reconnects
        self.has_ended = batch.has_ended
        if batch.has_ended:
            batch.events += create_refusal_events(self._list_unapplied_commands(batch))
        # First, so that an event's clip exists by the time that the event is visible.
        await self._clip_writer.store_batch(self.task, batch)
        batch.warnings += self._clip_writer.warnings
        if self._needs_commit(batch):
            await self._result_writer.commit_batch(batch)
            self._stored_warnings = batch.warnings
            has_only_rows = self.task.source.live and not batch.events
            rows = SourceRows(self.source_id, batch.observations) if has_only_rows else None
            self._signal.notify_change(rows)
        if batch.checkpoint:
            self.pending_commands = self._list_unapplied_commands(batch)
        if batch.frame_count:
            self.is_resuming = False
            arrival_time = batch.health.arrival_time
            self.lag = max(time.time() - arrival_time, 0) if arrival_time else None
            self._frame_rate_meter.add_frames(batch.frame_count)
        self.health = batch.health
        self.health_monitor.record_batch(batch.health, batch.frame_count)

    async def end_open_targets(self, error: str | None) -> None:
        """Commit the final events from the checkpoint, unless the worker has produced them."""
        await self._result_writer.end_open_targets(self.task.operators_by_id, error)
        self._signal.notify_change()

    def _needs_commit(self, batch: ResultBatch) -> bool:
        if batch.frame_count or batch.events or batch.observations or batch.checkpoint:
            return True
        has_status_changed = batch.health != self.health or batch.warnings != self._stored_warnings
        return batch.has_ended or (self.task.source.live and has_status_changed)

    def _list_unapplied_commands(self, batch: ResultBatch) -> list[TargetCommand]:
        last_number = batch.last_command_number
        return [command for command in self.pending_commands if command.number > last_number]


class _FrameSample(NamedTuple):
    time: float
    """Monotonic seconds."""
    frame_count: int


class _FrameRateMeter:
    """Measures frames per second over a sliding window."""

    def __init__(self) -> None:
        self._samples: deque[_FrameSample] = deque()

    def add_frames(self, frame_count: int) -> None:
        now = time.monotonic()
        self._samples.append(_FrameSample(now, frame_count))
        while self._samples[0].time < now - FPS_WINDOW_SECONDS:
            self._samples.popleft()

    def compute_fps(self) -> float:
        now = time.monotonic()
        samples = [sample for sample in self._samples if now - sample.time < FPS_WINDOW_SECONDS]
        if len(samples) < 2:
            return 0.0
        # The first sample's frames precede the measured interval.
        frame_count = sum(sample.frame_count for sample in samples[1:])
        return frame_count / (samples[-1].time - samples[0].time)
