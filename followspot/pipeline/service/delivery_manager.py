"""Delivery of the events that remain when their job has ended, also across restarts."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from followspot.errors import DiskFullError, InputError
from followspot.operators.base import Messenger
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.sinks import resolve_messengers
from followspot.pipeline.delivery.dispatcher import MAX_BACKOFF_SECONDS
from followspot.pipeline.delivery.publisher import EventPublisher
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import deliveries, jobs
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.deliveries import ReceiverRecord
from followspot.pipeline.store.jobs import JobRecord


class DeliveryManager:
    """Owns one task for each job that has ended with pending messages."""

    def __init__(self, store: Store, workspace: Workspace) -> None:
        self._store = store
        self._workspace = workspace
        self._tasks: dict[str, asyncio.Task[None]] = {}
        """By job id."""

    async def resume_delivery(self) -> None:
        """Start delivery for each job that the store holds as ended, with pending messages."""
        for backlog in await self._store.run_query(deliveries.sum_backlogs):
            job = await self._store.run_query(jobs.get_job, backlog.job_id)
            if job.finished and backlog.pending_count:
                self.resume_job(job)

    def resume_job(self, job: JobRecord) -> None:
        """Start delivery for an ended job that has no publisher."""
        self._start_task(job.id, self._deliver_messages(job))

    async def start_publisher(self, job: JobRecord) -> EventPublisher:
        """Return a started publisher for a job whose input files need not exist."""
        messengers = await asyncio.to_thread(self._load_messengers, job)
        publisher = EventPublisher(self._store, job.number, job.id, messengers)
        await publisher.start_delivery()
        return publisher

    def adopt_publisher(self, job_id: str, publisher: EventPublisher) -> None:
        """Take over the publisher of a job that no longer runs."""
        self._start_task(job_id, publisher.wait_until_delivered())

    async def cancel_delivery(self, job_id: str) -> None:
        """Stop delivery for one job, if any is in progress."""
        if task := self._tasks.get(job_id):
            # A task that is cancelled before its first step would not close its publisher.
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])

    async def suspend_delivery(self) -> None:
        """Stop all delivery. The messages stay in the store, for the next `resume_delivery`."""
        await asyncio.gather(*map(self.cancel_delivery, list(self._tasks)))

    def _start_task(self, job_id: str, coroutine: Coroutine[Any, Any, None]) -> None:
        self._tasks[job_id] = asyncio.create_task(coroutine)
        self._tasks[job_id].add_done_callback(lambda _: self._tasks.pop(job_id))

    async def _deliver_messages(self, job: JobRecord) -> None:
        """Deliver the job's messages, once its sinks are valid: a `ca_file` may be missing."""
        while await self._list_pending_receivers(job):
            try:
                publisher = await self.start_publisher(job)
            except (InputError, DiskFullError) as error:
                await self._record_error(job, self._workspace.relativize_paths(str(error)))
                await asyncio.sleep(MAX_BACKOFF_SECONDS)
            else:
                await publisher.wait_until_delivered()
                return

    def _load_messengers(self, job: JobRecord) -> tuple[Messenger, ...]:
        spec = validate_pipeline(self._store.run_query_blocking(jobs.get_job_document, job.number))
        return resolve_messengers(spec, self._workspace.get_path_resolver(job.id))

    async def _record_error(self, job: JobRecord, error: str) -> None:
        with suppress(DiskFullError):
            for receiver in await self._list_pending_receivers(job):
                await self._store.run_update(deliveries.set_receiver_error, receiver.id, error)

    async def _list_pending_receivers(self, job: JobRecord) -> list[ReceiverRecord]:
        receivers = await self._store.run_query(deliveries.list_receivers, job.number)
        return [receiver for receiver in receivers if receiver.pending_count]
