"""The query behind the event stream: a job's new rows and events, read in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.events import EventKey, EventRecord, list_events
from followspot.pipeline.store.rows import RowFilter, RowKey, RowRecord, list_rows
from followspot.pipeline.store.sources import SourceRecord


@dataclass(frozen=True, slots=True)
class JobUpdates:
    rows_by_source: list[list[RowRecord]]
    events: list[EventRecord]


def read_job_updates(
    db: Connection,
    *,
    sources: Sequence[SourceRecord],
    after_times: Sequence[int],
    event_filter: EventFilter,
    after_event_id: int,
    limit: int,
) -> JobUpdates:
    """Return up to `limit` events, and up to `limit` rows of each of `sources`.

    `after_times` holds, for each source, the last time already read, in microseconds.
    """
    return JobUpdates(
        rows_by_source=[
            list_rows(db, [source], RowFilter(), RowKey(source.id, after_time), limit)
            for source, after_time in zip(sources, after_times, strict=True)
        ],
        events=list_events(db, event_filter, EventKey(utc=0, id=after_event_id), limit),
    )
