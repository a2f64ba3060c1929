"""The service's plan runner: results go to the store, from which the files are then exported."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import suppress

from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

from followspot.errors import DiskFullError, IncompleteError, InputError, RunError
from followspot.operators.source_warnings import format_incomplete_reason
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task
from followspot.pipeline.delivery.home_assistant import DeviceSettings
from followspot.pipeline.delivery.publisher import EventPublisher
from followspot.pipeline.distributed.plan_runner import PlanRunner, SourceOutcome, write_reports
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.distributed.worker_errors import translate_worker_error
from followspot.pipeline.service.change_signal import ChangeSignal
from followspot.pipeline.service.export import write_source_outputs
from followspot.pipeline.service.source_results import SourceResultWriter, end_abandoned_sources
from followspot.pipeline.service.source_supervisor import StoredSourceSupervisor
from followspot.pipeline.store import jobs, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.jobs import JobRecord
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import UNFINISHED_STATES

DISK_FULL_RETRY_SECONDS = 1.0
INCOMPLETE_PREFIX = "the result is incomplete: "


class RunningJob(PlanRunner, ChangeSignal):
    """Runs the unfinished sources of one job, and records how they and the job end."""

    def __init__(
        self,
        store: Store,
        pool: ActorPool,
        job: JobRecord,
        plan: Plan,
        source_records: Sequence[SourceRecord],
    ) -> None:
        PlanRunner.__init__(self, plan)
        ChangeSignal.__init__(self)
        self.publisher = EventPublisher(store, job.number, job.id, plan.messengers)
        """Started by `run_job`. It outlives the job while messages are pending."""
        self.sources: dict[str, StoredSourceSupervisor] = {}
        """The supervisors of the unfinished sources, by source name."""
        self.error: str | None = None
        """The job's error, while a full disk prevents storing it."""
        self._store = store
        self._pool = pool
        self._job_number = job.number
        self._is_stopping = job.is_stopping
        self._tracking_tasks: dict[StoredSourceSupervisor, asyncio.Task[None]] = {}
        self._live_writers: dict[str, SourceResultWriter] = {}
        self._abort_exports = threading.Event()
        self._missing_sources: list[SourceRecord] = []
        """Unfinished sources whose files were removed before the job was resumed."""
        for source in source_records:
            if source.state not in UNFINISHED_STATES:
                continue
            if task := plan.tasks.get(source.name):
                result_writer = SourceResultWriter(store, self.publisher, source)
                if task.source.live:
                    self._live_writers[source.name] = result_writer
                self.sources[source.name] = StoredSourceSupervisor(
                    source, task, plan, store, result_writer, self
                )
            else:
                self._missing_sources.append(source)

    def request_stop(self) -> None:
        """Tell the running sources to end, and skip the queued ones."""
        self._is_stopping = True
        for supervisor, tracking_task in self._tracking_tasks.items():
            delay_seconds = supervisor.request_stop()
            asyncio.get_running_loop().call_later(delay_seconds, tracking_task.cancel)

    async def run_job(self) -> None:
        """Run the job to its end. If cancelled, it stays unfinished in the store and can resume."""
        tasks = [supervisor.task for supervisor in self.sources.values()]
        error_message = None
        try:
            await self.publisher.start_delivery()
            for name, writer in self._live_writers.items():
                settings = DeviceSettings.from_task(self.plan.tasks[name])
                await writer.configure_home_assistant(self.plan.messengers, settings)
            await end_abandoned_sources(
                self._store, self.publisher, self._missing_sources, "its file no longer exists"
            )
            await self.run_tasks(tasks, self._pool.cpu_count)
            await write_job_reports(self._store, self._job_number, self.plan)
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            error_message = str(translate_worker_error(cause))
            for supervisor in self.sources.values():
                await supervisor.end_open_targets(error_message)
        finally:
            self._abort_exports.set()
            devices = [writer.home_assistant for writer in self._live_writers.values()]
            await asyncio.gather(*(device.close() for device in devices))
        await self._end_job(error_message)

    def should_skip(self, task: Task) -> bool:
        # A source that began before a restart still has targets to end and results to export.
        return self._is_stopping and not task.source.live and not self.sources[task.name].has_begun

    async def process_source(self, task: Task) -> bool:
        supervisor = self.sources[task.name]
        try:
            await self._track_source(supervisor)
        except (InputError, RunError) as error:
            await supervisor.end_open_targets(str(error))
            # A camera cannot be read again, so export its results up to the failure.
            if task.source.live:
                with suppress(RunError):
                    await self._export_outputs(task, is_complete=True)
            raise
        is_complete = self._is_source_complete(supervisor)
        await supervisor.end_open_targets(None)
        await self._export_outputs(task, is_complete=is_complete or task.source.live)
        if is_complete and (reason := format_incomplete_reason(supervisor.warnings)):
            raise IncompleteError(INCOMPLETE_PREFIX + reason)
        return is_complete

    async def record_outcome(self, task: Task, outcome: SourceOutcome) -> None:
        if outcome.error:
            state = "failed"
            error_message = str(outcome.error)
        else:
            state = "succeeded" if outcome.is_complete else "stopped"
            error_message = None
        source_id = self.sources[task.name].source_id
        await self._store.run_update(sources.end_source, source_id, state, error_message)
        del self.sources[task.name]
        self.notify_change()

    async def _track_source(self, supervisor: StoredSourceSupervisor) -> None:
        """Track a source until it ends or is stopped. Raise InputError or RunError if it fails."""
        if supervisor.earlier_error:
            raise RunError(supervisor.earlier_error)
        if supervisor.has_ended or self._is_stopping:
            return
        # A separate task, so that `request_stop` can cancel tracking without cancelling the export.
        tracking_task = asyncio.create_task(supervisor.run_source(self._pool))
        self._tracking_tasks[supervisor] = tracking_task
        try:
            await asyncio.wait([tracking_task])
        finally:
            del self._tracking_tasks[supervisor]
            if tracking_task.cancel():
                with suppress(asyncio.CancelledError, InputError, RunError):
                    await tracking_task
        if not tracking_task.cancelled() and (error := tracking_task.exception()):
            raise translate_worker_error(error)

    def _is_source_complete(self, supervisor: StoredSourceSupervisor) -> bool:
        # After a restart, a source that had ended in a stopping job may have ended early.
        may_be_truncated = self._is_stopping and supervisor.health.progress is None
        return supervisor.has_ended and not supervisor.is_stopping and not may_be_truncated

    async def _export_outputs(self, task: Task, is_complete: bool) -> None:
        """Write a source's files from the store. Raise RunError if that fails."""
        if not task.outputs:
            return
        try:
            await asyncio.to_thread(
                write_source_outputs,
                self._store,
                self._job_number,
                task,
                is_complete,
                self._abort_exports,
            )
        except Exception as error:
            cause = translate_worker_error(error)
            raise RunError(f"its files cannot be written: {cause}") from None

    async def _end_job(self, error_message: str | None) -> None:
        """Store the job's final state. A full disk fails the job, and the write is retried."""
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(DiskFullError), wait=wait_fixed(DISK_FULL_RETRY_SECONDS)
        ):
            with attempt:
                try:
                    await self._store.run_update(jobs.end_job, self._job_number, error_message)
                except DiskFullError as error:
                    error_message = error_message or str(error)
                    self.error = error_message
                    raise


async def write_job_reports(store: Store, job_number: int, plan: Plan) -> None:
    """Write the plan's HTML reports, from the digests of the job's sources."""
    if not plan.reports:
        return
    records = await store.run_query(sources.list_sources, job_number)
    # An incomplete source has results, which the report shows with its warnings.
    failures = {
        source.name: source.error
        for source in records
        if source.state == "failed" and not str(source.error).startswith(INCOMPLETE_PREFIX)
    }
    warnings = {source.name: source.warnings for source in records}
    await asyncio.to_thread(write_reports, plan, failures, warnings)
