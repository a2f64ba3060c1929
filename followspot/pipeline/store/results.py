"""The transaction that stores a worker's results."""

from collections.abc import Sequence
from sqlite3 import Connection

from followspot.pipeline.store import (
    checkpoints,
    commands,
    deliveries,
    events,
    rollups,
    rows,
    sources,
    targets,
)
from followspot.pipeline.stream.results import ResultBatch


def commit_results(
    db: Connection,
    job_number: int,
    source_id: int,
    batch: ResultBatch,
    messages: Sequence[deliveries.Message] = (),
) -> None:
    """Store the rows and events of `batch` together with its checkpoint and its `messages`."""
    rows.add_rows(db, source_id, batch.observations)
    for event in batch.events:
        events.add_event(db, job_number, source_id, event)
        if event.type == "ended" and event.target is not None:
            targets.end_target(db, source_id, event.target, event.time)
    rollups.add_coverage(db, source_id, batch.coverage)
    deliveries.add_messages(db, messages)
    if batch.view:
        sources.save_view(db, source_id, batch.view)
    if batch.checkpoint:
        checkpoints.save_checkpoint(db, source_id, batch.checkpoint)
        commands.mark_commands_done(db, source_id, batch.last_command_number)
    if batch.partial_checkpoint:
        checkpoints.save_partial_checkpoint(db, source_id, batch.partial_checkpoint)
    sources.update_source_progress(db, source_id, batch)
