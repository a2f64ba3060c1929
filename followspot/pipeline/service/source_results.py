"""Commits a source's results together with the messages for its receivers."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence

from followspot.operators.base import Messenger, Operator
from followspot.operators.sources.base import SourceHealth
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.operator_ids import create_operator_ids
from followspot.pipeline.delivery.home_assistant import (
    DeviceSettings,
    HomeAssistantDevice,
    select_home_assistant_sinks,
)
from followspot.pipeline.delivery.publisher import EventPublisher
from followspot.pipeline.store import commands, counts, interrupted, jobs, results, rows, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.rows import RowFilter, RowKey
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import MAX_KEY, convert_to_microseconds
from followspot.pipeline.stream.checkpoint_format import decode_checkpoint
from followspot.pipeline.stream.commands import TargetCommand, create_refusal_event
from followspot.pipeline.stream.final_events import create_final_events
from followspot.pipeline.stream.results import ResultBatch
from followspot.types import Event, Observation

log = logging.getLogger(__name__)


class SourceResultWriter:
    """Stores one source's batches. An event and its messages are stored in one transaction."""

    def __init__(self, store: Store, publisher: EventPublisher, source: SourceRecord) -> None:
        self.home_assistant = HomeAssistantDevice()
        self._store = store
        self._source = source
        self._set_publisher(publisher)

    async def commit_batch(self, batch: ResultBatch) -> None:
        """Store `batch`, or raise DiskFullError."""
        messages = self._message_builder.build_messages(batch.events)
        await self._store.append_grouped(
            results.commit_results, self._source.job, self._source.id, batch, messages
        )
        if messages:
            self._publisher.notify_new_messages()
        self.home_assistant.observe_batch(batch)

    async def configure_home_assistant(
        self, messengers: Sequence[Messenger], settings: DeviceSettings
    ) -> None:
        """Continue a live source's device from its stored counts. No commit may be in progress."""
        if not select_home_assistant_sinks(messengers):
            self.home_assistant.apply_settings((), settings)
            return
        # In the writer, so that it follows a commit whose caller was cancelled.
        totals = await self._store.run_update(
            counts.get_current_totals, self._source.id, time.time()
        )
        self.home_assistant.apply_settings(messengers, settings, totals.counts, totals.visits)

    async def commit_events(
        self, source: SourceRecord, events: list[Event], checkpoint: bytes | None = None
    ) -> None:
        """Store events that no worker produced. `source` is current, and has no worker."""
        health = _get_stored_health(source, None)
        await self.commit_batch(
            ResultBatch(
                events=events, checkpoint=checkpoint, health=health, warnings=source.warnings
            )
        )

    async def end_open_targets(self, operators: Mapping[str, Operator], error: str | None) -> None:
        """If tracking was interrupted, commit the `exit` and `ended` events that its end lacks.

        `operators` are the source's, by id. A failure is only logged, so that the source can end.
        """
        try:
            # In the writer, so that it follows a commit whose caller was cancelled.
            interrupted_source = await self._store.run_update(
                interrupted.find_interrupted_source, self._source.id
            )
            if interrupted_source is None:
                return
            source, checkpoint = interrupted_source
            events = await asyncio.to_thread(self._create_events, source, checkpoint, operators)
            health = _get_stored_health(source, error)
            await self.commit_batch(
                ResultBatch(events=events, health=health, warnings=source.warnings, has_ended=True)
            )
        except Exception as failure:
            log.warning("source %s: its targets cannot be ended: %s", self._source.name, failure)

    def _set_publisher(self, publisher: EventPublisher) -> None:
        self._publisher = publisher
        # The job's id, which is in every message, already identifies a recording.
        recording_id = None if self._source.live else ""
        self._message_builder = publisher.create_message_builder(self._source.name, recording_id)

    def _create_events(
        self, source: SourceRecord, checkpoint: bytes, operators: Mapping[str, Operator]
    ) -> list[Event]:
        def read_rows_after(time: float) -> list[Observation]:
            after = RowKey(source.id, convert_to_microseconds(time))
            records = self._store.run_query_blocking(
                rows.list_rows, [source], RowFilter(), after, MAX_KEY
            )
            return [record.observation for record in records]

        state = decode_checkpoint(checkpoint, operators).state
        pending_commands = self._store.run_query_blocking(commands.list_pending_commands, source.id)
        final_events = create_final_events(state, operators, read_rows_after)
        return final_events + create_refusal_events(pending_commands)


async def end_abandoned_sources(
    store: Store, publisher: EventPublisher, job_sources: Sequence[SourceRecord], error: str
) -> None:
    """Fail one job's sources that have no task, after ending their targets."""
    if not job_sources:
        return
    document = await store.run_query(jobs.get_job_document, job_sources[0].job)
    spec = await asyncio.to_thread(validate_pipeline, document)
    for source in job_sources:
        operators = spec.select_operators(source.name).values()
        operators_by_id = dict(zip(create_operator_ids(operators), operators, strict=True))
        await SourceResultWriter(store, publisher, source).end_open_targets(operators_by_id, error)
        await store.run_update(sources.end_source, source.id, "failed", error)


def _get_stored_health(source: SourceRecord, error: str | None) -> SourceHealth:
    """Return the health that leaves the source's counters as they are when it is committed."""
    return SourceHealth(
        progress=source.progress,
        dropped_frames=source.dropped_frames,
        reconnects=source.reconnects,
        error_message=error or source.error,
    )


def create_refusal_events(unapplied_commands: list[TargetCommand]) -> list[Event]:
    """Return a `refused` event for each added target that the source never started."""
    return [
        create_refusal_event(command, None, "the source ended first")
        for command in unapplied_commands
        if command.box
    ]
