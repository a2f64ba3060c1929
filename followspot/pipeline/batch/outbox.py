"""The outbox of `followspot run`: a store that keeps undelivered events for the next run."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from followspot.errors import InputError
from followspot.io.completion_cache import compute_fingerprint
from followspot.io.paths import STATE_DIRECTORY, check_writable
from followspot.pipeline.batch.summary import BatchSummary
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task
from followspot.pipeline.delivery.publisher import EventPublisher
from followspot.pipeline.store import deliveries
from followspot.pipeline.store.database import Store
from followspot.types import Event

OUTBOX_JOB_NUMBER = 0
RECORDING_ID_BYTES = 2**16
INTERRUPTED_DRAIN_TIMEOUT_SECONDS = 5.0


class Outbox:
    """Stores a run's events for its receivers, and delivers them. It holds no credentials."""

    def __init__(self, store: Store, plan: Plan) -> None:
        self._store = store
        self._publisher = EventPublisher(store, OUTBOX_JOB_NUMBER, plan.name, plan.messengers)

    @asynccontextmanager
    async def deliver_events(self, summary: BatchSummary) -> AsyncIterator[None]:
        """Deliver during the block, and then while that progresses. Report the rest in `summary`.

        What earlier runs left is sent first, including the events that a receiver refused.
        """
        await self._store.run_update(deliveries.requeue_refused_messages)
        await self._publisher.start_delivery()
        timeout_seconds: float | None = INTERRUPTED_DRAIN_TIMEOUT_SECONDS
        try:
            yield
            timeout_seconds = None
        finally:
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._publisher.drain_messages(), timeout_seconds)
            finally:
                await self._publisher.close()
                summary.delivery_error = await self._describe_backlog()

    def create_event_writer(self, task: Task) -> Callable[[Sequence[Event]], Awaitable[None]]:
        """Return a function that commits the task's next events, or raises DiskFullError."""
        recording_id = None if task.source.live else _compute_recording_id(task.source.files)
        builder = self._publisher.create_message_builder(task.name, recording_id)

        async def write_events(events: Sequence[Event]) -> None:
            if messages := builder.build_messages(events):
                await self._store.run_update(deliveries.add_messages, messages)
                self._publisher.notify_new_messages()

        return write_events

    async def _describe_backlog(self) -> str | None:
        """Return one line about the undelivered events, or None if there are none."""
        total_count = 0
        causes = []
        for receiver in await self._store.run_query(deliveries.list_receivers, OUTBOX_JOB_NUMBER):
            if count := receiver.pending_count + receiver.refused_count:
                total_count += count
                cause = receiver.error or "it did not respond in time"
                if receiver.id not in self._publisher.receivers:
                    cause = "it is no longer in the pipeline"
                causes.append(f"{receiver.address}: {cause}")
        if not total_count:
            return None
        return (
            f"{total_count} events could not be delivered ({'; '.join(causes)}); "
            f"run again to send them, or delete {self._store.path.parent} to discard them"
        )


@asynccontextmanager
async def open_outbox(plan: Plan, summary: BatchSummary) -> AsyncIterator[Outbox | None]:
    """Yield the plan's outbox while it delivers, or None if the plan has no receiver."""
    if not plan.messengers:
        yield None
        return
    with closing(Store(_create_outbox_directory(plan), reserves_space=False)) as store:
        outbox = Outbox(store, plan)
        async with outbox.deliver_events(summary):
            yield outbox


def _create_outbox_directory(plan: Plan) -> Path:
    """Return a directory beside the outputs or, if that is read-only, in the user's state."""
    identity = (plan.name, plan.document_path and plan.document_path.name)
    directory = plan.output_directory / STATE_DIRECTORY / f"outbox-{compute_fingerprint(identity)}"
    try:
        check_writable(directory / "followspot.db")
    except InputError:
        state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        directory = state_home / "followspot" / f"outbox-{compute_fingerprint(directory)}"
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{directory}: the outbox cannot be created: {error.strerror}") from None
    return directory


def _compute_recording_id(files: Sequence[Path]) -> str:
    """Return a hash of a recording's first bytes, which copying or appending does not change."""
    with suppress(IndexError, OSError), files[0].open("rb") as file:
        return hashlib.sha256(file.read(RECORDING_ID_BYTES)).hexdigest()
    return ""
