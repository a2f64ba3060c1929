"""Rewriting a source's files after a correction.

The correction's transaction marks them as outdated, and readers wait for the rewrite. So nobody
reads files that disagree with the store, and a correction does not wait for a long export.
"""

import asyncio
import logging
import shutil
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from followspot.errors import ConflictError, NotFoundError
from followspot.io.incomplete import get_incomplete_path
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed.async_waits import wait_for_event
from followspot.pipeline.distributed.worker_errors import translate_worker_error
from followspot.pipeline.service.export import write_source_outputs
from followspot.pipeline.service.running_job import (
    INCOMPLETE_PREFIX,
    RunningJob,
    write_job_reports,
)
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import jobs, revisions, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord

log = logging.getLogger(__name__)

START_DELAY_SECONDS = 5.0
"""Corrections come in bursts, so a rewrite waits this long unless a reader requests the files."""


@dataclass
class _Refresh:
    """One attempt to rewrite a source's files. Tables come first, because they need no frames."""

    task: asyncio.Task[None] = field(init=False)
    is_requested: asyncio.Event = field(default_factory=asyncio.Event)
    abort: threading.Event = field(default_factory=threading.Event)
    has_written_tables: asyncio.Event = field(default_factory=asyncio.Event)
    frame_paths: list[Path] | None = None
    """The outputs that need frames, once the tables have been written."""
    error_message: str | None = None

    def is_outdated(self, path: Path | None) -> bool:
        """Return whether the file `path` has yet to be written. None stands for the tables."""
        if self.frame_paths is None:
            return True
        return path is not None and any(
            path in (frame_path, get_incomplete_path(frame_path)) for frame_path in self.frame_paths
        )


class FileRefresher:
    """Keeps the files of corrected sources consistent with the store."""

    def __init__(
        self, store: Store, workspace: Workspace, running_jobs: Mapping[str, RunningJob]
    ) -> None:
        self._store = store
        self._workspace = workspace
        self._running_jobs = running_jobs
        self._refreshes: dict[tuple[str, str], _Refresh] = {}
        """By job id and source name. One that failed stays, so that readers get its error."""
        self._report_lock = asyncio.Lock()

    def schedule_refresh(self, job_id: str, source_name: str) -> _Refresh:
        """Rewrite the source's files if they are outdated, replacing any earlier attempt."""
        previous = self._refreshes.get((job_id, source_name))
        if previous:
            previous.abort.set()
            previous.is_requested.set()
        refresh = _Refresh()
        refresh.task = asyncio.create_task(
            self._run_refresh(job_id, source_name, refresh, previous)
        )
        self._refreshes[job_id, source_name] = refresh
        return refresh

    async def wait_for_files(self, job_id: str, path: Path | None) -> None:
        """Return once the job's tables, and the file `path`, include every correction.

        Raise ConflictError if `path` cannot be rewritten.
        """
        for key in [key for key in self._refreshes if key[0] == job_id]:
            refresh = self._refreshes.get(key)
            if refresh and refresh.error_message and path and refresh.is_outdated(path):
                self.schedule_refresh(*key)
            while (refresh := self._refreshes.get(key)) and refresh.is_outdated(path):
                if refresh.error_message is None:
                    refresh.is_requested.set()
                    if refresh.has_written_tables.is_set():
                        await asyncio.wait([refresh.task])
                    await refresh.has_written_tables.wait()
                elif path:
                    raise ConflictError(f"the file is outdated: {refresh.error_message}", "path")
                else:
                    break

    async def suspend_refreshes(self) -> None:
        """Abort every rewrite. The store still marks its files as outdated."""
        refreshes = list(self._refreshes.values())
        for refresh in refreshes:
            refresh.abort.set()
            refresh.is_requested.set()
        await asyncio.gather(*(refresh.task for refresh in refreshes))

    async def _run_refresh(
        self, job_id: str, source_name: str, refresh: _Refresh, previous: _Refresh | None
    ) -> None:
        try:
            if previous:
                await previous.task
            await wait_for_event(refresh.is_requested, START_DELAY_SECONDS)
            if not refresh.abort.is_set():
                await self._write_files(job_id, source_name, refresh)
        except Exception as error:
            if not refresh.abort.is_set():
                refresh.error_message = str(translate_worker_error(error))
        try:
            await self._store.run_query(jobs.get_job, job_id)
        except NotFoundError:
            # Retention may have removed the directory before the rewrite created it again.
            directory = self._workspace.jobs_directory / job_id
            await asyncio.to_thread(shutil.rmtree, directory, ignore_errors=True)
            refresh.error_message = None
        if refresh.error_message:
            log.warning("the files of job %s are outdated: %s", job_id, refresh.error_message)
        elif self._refreshes.get((job_id, source_name)) is refresh:
            del self._refreshes[job_id, source_name]
        refresh.has_written_tables.set()

    async def _write_files(self, job_id: str, source_name: str, refresh: _Refresh) -> None:
        store = self._store
        job = await store.run_query(jobs.get_job, job_id)
        source = await store.run_query(sources.get_source, job.number, source_name)
        revision = await store.run_query(revisions.find_unexported_revision, source.id)
        if revision is None:
            return
        document = await store.run_query(jobs.get_job_document, job.number)
        plan = await self._workspace.create_plan(document, job_id)
        task = get_task(plan, source_name)
        table_outputs = tuple(output for output in task.outputs if not output.sink.needs_frames)
        frame_outputs = tuple(output for output in task.outputs if output.sink.needs_frames)
        await self._export_outputs(source, replace(task, outputs=table_outputs), refresh)
        await self._write_reports(job_id, job.number, plan)
        refresh.frame_paths = [output.path for output in frame_outputs]
        refresh.has_written_tables.set()
        await self._export_outputs(source, replace(task, outputs=frame_outputs), refresh)
        await store.run_update(revisions.mark_revision_exported, source.id, revision)

    async def _export_outputs(self, source: SourceRecord, task: Task, refresh: _Refresh) -> None:
        """Write the outputs of `task` under the names that the job gave them, if it wrote any."""
        was_read_to_end = source.state == "succeeded" or str(source.error).startswith(
            INCOMPLETE_PREFIX
        )
        is_complete = source.live or was_read_to_end
        if task.outputs and (is_complete or source.state == "stopped"):
            await asyncio.to_thread(
                write_source_outputs, self._store, source.job, task, is_complete, refresh.abort
            )

    async def _write_reports(self, job_id: str, job_number: int, plan: Plan) -> None:
        """Write the reports, unless the job has unfinished sources and so will write them."""
        while plan.reports and (running_job := self._running_jobs.get(job_id)):
            if running_job.sources:
                return
            await running_job.changed.wait()
        async with self._report_lock:
            await write_job_reports(self._store, job_number, plan)


def get_task(plan: Plan, source_name: str) -> Task:
    """Return the task of a job's source, or raise ConflictError."""
    if source_name not in plan.tasks:
        raise ConflictError("this source's file no longer exists", "source")
    return plan.tasks[source_name]
