"""Background maintenance of the store: expiry, purging, clip limits and downsampling."""

import asyncio
import logging
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from followspot.errors import DiskFullError, require_field
from followspot.operators.clips.settings import SECONDS_PER_DAY
from followspot.pipeline.distributed.async_waits import wait_for_event
from followspot.pipeline.service.clip_storage import ClipStorage
from followspot.pipeline.store import deliveries, jobs, pruning, sources
from followspot.pipeline.store.database import Store

log = logging.getLogger(__name__)

RUN_INTERVAL_SECONDS = 60.0
MAX_DAYS = 100_000
FREE_PAGES_PER_VACUUM = 256


@dataclass(frozen=True)
class RetentionPolicy:
    """When data is deleted or downsampled. The default keeps everything."""

    keep_days: float | None = None
    thin_after_days: float | None = None
    thin_seconds: float = 1.0
    """The interval between a target's rows after downsampling."""

    def __post_init__(self) -> None:
        if self.keep_days is not None:
            require_field(self, "keep_days", 0 < self.keep_days < MAX_DAYS, "more than 0")
        if self.thin_after_days is not None:
            is_valid = 0 <= self.thin_after_days < MAX_DAYS
            require_field(self, "thin_after_days", is_valid, "0 or more")
        require_field(self, "thin_seconds", 0.01 <= self.thin_seconds <= 600, "0.01 to 600")


class RetentionWorker:
    """Applies a RetentionPolicy in short transactions, between which jobs can commit.

    Each `pruning` function processes one batch, and returns whether more work remains.
    """

    def __init__(self, store: Store, jobs_directory: Path, policy: RetentionPolicy) -> None:
        self._store = store
        self._jobs_directory = jobs_directory
        self._clip_storage = ClipStorage(store)
        self._policy = policy
        self._run_requested = asyncio.Event()

    def request_run(self) -> None:
        """Make `run_periodically` start its next pass without waiting for the interval."""
        self._run_requested.set()

    async def run_periodically(self) -> None:
        """Run a pass every RUN_INTERVAL_SECONDS, until cancelled."""
        while True:
            self._run_requested.clear()
            try:
                await self.run_once(time.time())
            except DiskFullError as error:
                log.warning("expired data cannot be deleted: %s", error)
            except Exception:
                # Otherwise retention would end unnoticed, and the disk would fill.
                log.exception("a retention pass failed")
            await wait_for_event(self._run_requested, RUN_INTERVAL_SECONDS)

    async def run_once(self, now: float) -> None:
        """Run one pass, with ages measured from the POSIX time `now`."""
        policy = self._policy
        if policy.keep_days is not None:
            await self._delete_expired(now - policy.keep_days * SECONDS_PER_DAY)
        await self._purge_deleted_jobs()
        await self._clip_storage.apply_limits(now, (policy.keep_days or MAX_DAYS) * SECONDS_PER_DAY)
        if policy.thin_after_days is not None:
            await self._downsample_rows(now - policy.thin_after_days * SECONDS_PER_DAY)
        free_page_count = await self._store.run_query(pruning.count_free_pages)
        for _ in range(free_page_count // FREE_PAGES_PER_VACUUM):
            await self._store.vacuum_database()

    async def _delete_expired(self, cutoff_utc: float) -> None:
        store = self._store
        expired_jobs = await store.run_query(jobs.list_jobs_finished_before, cutoff_utc)
        # A message is a copy of its event, so only the job itself has to outlive its results.
        backlogs = await store.run_query(deliveries.sum_backlogs)
        delivering_job_ids = {backlog.job_id for backlog in backlogs if backlog.pending_count}
        for job in expired_jobs:
            if job.id not in delivering_job_ids:
                await store.run_update(jobs.mark_job_deleted, job.number)
        while await store.run_update(deliveries.delete_refused_messages):
            pass
        for source, cutoff_time in await store.run_query(
            sources.list_sources_older_than, cutoff_utc
        ):
            while await store.run_update(pruning.delete_expired, source.id, cutoff_time):
                pass

    async def _purge_deleted_jobs(self) -> None:
        for job in await self._store.run_query(jobs.list_deleted_jobs):
            output_directory = self._jobs_directory / job.id
            await asyncio.to_thread(shutil.rmtree, output_directory, ignore_errors=True)
            await self._clip_storage.purge_job(job.number)
            while await self._store.run_update(pruning.purge_job, job.number):
                await self._store.vacuum_database()

    async def _downsample_rows(self, cutoff_utc: float) -> None:
        store = self._store
        interval = self._policy.thin_seconds
        for source, cutoff_time in await store.run_query(
            sources.list_sources_older_than, cutoff_utc
        ):
            while await store.run_update(pruning.downsample_rows, source.id, cutoff_time, interval):
                pass
