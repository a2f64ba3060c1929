"""The plan runner of `followspot run`: workers write the files, and results update a summary."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from followspot.pipeline.batch.outbox import Outbox
from followspot.pipeline.batch.summary import BatchSummary, ProgressCallback
from followspot.pipeline.batch.work_item import BatchWorkItem
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task
from followspot.pipeline.delivery.home_assistant import DeviceSettings, HomeAssistantDevice
from followspot.pipeline.distributed.plan_runner import PlanRunner, SourceOutcome
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.distributed.supervisor import SourceSupervisor
from followspot.pipeline.stream.partial_checkpoints import merge_checkpoints
from followspot.pipeline.stream.results import FrameStamp, ResultBatch, ResumePoint

log = logging.getLogger(__name__)


class BatchRunner(PlanRunner):
    """Runs `items` in their order, and updates `summary` and the progress display as they go."""

    def __init__(
        self,
        plan: Plan,
        items: Sequence[BatchWorkItem],
        pool: ActorPool,
        summary: BatchSummary,
        report_progress: ProgressCallback,
        outbox: Outbox | None,
    ) -> None:
        # A single source's failure is the command's own error, which would be printed twice.
        super().__init__(plan, log_failures=len(items) > 1)
        self._items = {item.task.name: item for item in items}
        self._pool = pool
        self._outbox = outbox
        self._summary = summary
        self._report_progress = report_progress
        self._total_bytes = sum(item.size for item in items)
        self._processed_bytes = 0.0
        self._progress_by_source: dict[str, float] = {}

    async def run_items(self) -> None:
        """Run all the items."""
        pool = self._pool
        pool.check_settings(self.plan.settings)
        tasks = [item.task for item in self._items.values()]
        camera_count = sum(task.source.live for task in tasks)
        if camera_count > pool.camera_capacity:
            log.warning("%d cameras on %d CPUs may drop frames", camera_count, pool.cpu_count)
        await self.run_tasks(tasks, pool.cpu_count)

    async def process_source(self, task: Task) -> bool:
        item = self._items[task.name]
        input_fingerprint = item.compute_input_fingerprint()
        supervisor = BatchSourceSupervisor(
            task, self.plan, self._summary, self._outbox, self._handle_batch
        )
        if task.source.live:
            settings = DeviceSettings.from_task(task)
            supervisor.home_assistant.apply_settings(self.plan.messengers, settings)
        try:
            await supervisor.run_source(self._pool)
        finally:
            self._summary.warnings[task.name] = supervisor.warnings
            await supervisor.home_assistant.close()
        self._summary.output_paths[task.name] = supervisor.output_result.paths
        output_statuses = supervisor.output_result.file_statuses
        item.mark_complete(input_fingerprint, output_statuses, supervisor.warnings)
        return True

    async def record_outcome(self, task: Task, outcome: SourceOutcome) -> None:
        if outcome.error:
            self._summary.failures[task.name] = outcome.error
        else:
            self._summary.finished.append(task.name)
        self._update_progress(task.name, 1)

    def _handle_batch(self, source_name: str, batch: ResultBatch) -> None:
        self._summary.event_counts.update(event.type for event in batch.events)
        self._update_progress(source_name, batch.health.progress or 0)

    def _update_progress(self, source_name: str, fraction: float) -> None:
        """Set one source's progress, from 0 to 1, and report the total weighted by file size."""
        previous_fraction = self._progress_by_source.get(source_name, 0)
        self._progress_by_source[source_name] = fraction
        self._processed_bytes += (fraction - previous_fraction) * self._items[source_name].size
        summary = self._summary
        ended_count = len(summary.finished) + len(summary.failures)
        status = f"{ended_count} of {len(self._items)} sources, {summary.frame_count} frames"
        self._report_progress(self._processed_bytes, self._total_bytes or None, status)


class BatchSourceSupervisor(SourceSupervisor):
    """After a crash, restarts a recording, or resumes a camera from an in-memory checkpoint.

    Each frame is counted in `summary` once, and each event is passed on once.
    """

    def __init__(
        self,
        task: Task,
        plan: Plan,
        summary: BatchSummary,
        outbox: Outbox | None,
        handle_batch: Callable[[str, ResultBatch], None],
    ) -> None:
        super().__init__(task, plan.settings, plan.placement)
        self.home_assistant = HomeAssistantDevice()
        self._summary = summary
        self._publish_events = outbox.create_event_writer(task) if outbox else None
        self._handle_batch = handle_batch
        self._checkpoint: bytes | None = None
        self._partial_checkpoint: bytes | None = None
        self._last_frame = FrameStamp(frame=0, time=0.0)
        # These two count from the source's first frame, so a restart resets them.
        self._frame_count = 0
        self._event_count = 0
        self._published_event_count = 0

    async def load_resume_point(self) -> ResumePoint | None:
        if not self.task.source.live:
            self._summary.frame_count -= self._frame_count
            self._frame_count = 0
            self._event_count = 0
        if not self._checkpoint:
            return None
        checkpoint = merge_checkpoints(self._checkpoint, self._partial_checkpoint)
        return ResumePoint(checkpoint, self._last_frame.frame, self._last_frame.time)

    async def commit_results(self, batch: ResultBatch) -> None:
        if batch.checkpoint or batch.partial_checkpoint:
            self._checkpoint = batch.checkpoint or self._checkpoint
            self._partial_checkpoint = batch.partial_checkpoint
        if self._checkpoint and batch.last_frame:
            self._last_frame = batch.last_frame
        self._frame_count += batch.frame_count
        self._summary.frame_count += batch.frame_count
        # Tracking is deterministic, so a restarted recording repeats the events already published.
        repeated_count = self._published_event_count - self._event_count
        self._event_count += len(batch.events)
        self._published_event_count = max(self._published_event_count, self._event_count)
        new_events = batch.events[repeated_count:]
        if self._publish_events:
            await self._publish_events(new_events)
        batch = replace(batch, events=new_events)
        self.home_assistant.observe_batch(batch)
        self._handle_batch(self.task.name, batch)
