"""Finds one event by its id, together with the job and the source that it belongs to."""

from sqlite3 import Connection
from typing import NamedTuple

from followspot.errors import NotFoundError
from followspot.pipeline.store import events, jobs, sources
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.events import EventKey, EventRecord
from followspot.pipeline.store.jobs import JobRecord
from followspot.pipeline.store.sources import SourceRecord


class EventContext(NamedTuple):
    """An event, with its job or camera and its source."""

    record: EventRecord
    job: JobRecord
    source: SourceRecord


def get_event_context(db: Connection, event_id: int) -> EventContext:
    """Return the event with `event_id`, or raise NotFoundError."""
    row = db.execute(
        "SELECT job, utc FROM events CROSS JOIN jobs ON number = job "
        "WHERE events.id = :id AND NOT is_deleted",
        {"id": event_id},
    ).fetchone()
    if row is None:
        raise NotFoundError(f"there is no event {event_id}", "id")
    previous_key = EventKey(row["utc"], event_id - 1)
    (record,) = events.list_events(db, EventFilter(job=row["job"]), previous_key, limit=1)
    source = sources.get_source(db, row["job"], record.source)
    return EventContext(record, jobs.get_job(db, record.job), source)
