"""The table `events`, whose columns come from `EVENT_TABLE`, and `pictures`, their JPEG images."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter
from sqlite3 import Connection, Row
from typing import NamedTuple

from followspot.errors import NotFoundError
from followspot.io.columns import EVENT_TABLE
from followspot.pipeline.store.event_filter import (
    EVENT_JOINS,
    IN_UTC_RANGE,
    UNKNOWN_UTC,
    EventFilter,
    build_condition,
    build_unordered_query,
    get_utc_range,
    select_index,
)
from followspot.pipeline.store.sql import MAX_KEY, fetch_value
from followspot.types import Event

_COLUMN_NAMES = tuple(column.name for column in EVENT_TABLE.stored_columns)
_INSERT_EVENT = (
    f"INSERT INTO events (id, job, source, {', '.join(_COLUMN_NAMES)}) "
    f"VALUES (:id, :job, :source, {', '.join(f':{name}' for name in _COLUMN_NAMES)})"
)
_SELECTED_COLUMNS = (
    "events.id, jobs.id AS job_id, sources.name AS source_name, "
    "EXISTS (SELECT 1 FROM pictures WHERE event = events.id) AS has_picture, "
    f"{', '.join(f'events.{name}' for name in _COLUMN_NAMES)}"
)


class EventKey(NamedTuple):
    """The pagination key: `id` within one job, and (`utc`, `id`) across jobs."""

    utc: float
    id: int


class EventRecord(NamedTuple):
    """A stored event, without its image."""

    key: EventKey
    job: str
    """The job's `id`."""
    source: str
    """The source's name."""
    event: Event
    has_picture: bool


def add_event(
    db: Connection, job_number: int, source_id: int, event: Event, event_id: int | None = None
) -> int:
    """Insert `event`, and its image if it has one. Return its id, which is `event_id` if given."""
    parameters = event._asdict() | {
        "id": event_id,
        "job": job_number,
        "source": source_id,
        "time": round(event.time, 6),
        "utc": event.utc or UNKNOWN_UTC,
        "label": event.label or None,
    }
    event_id = db.execute(_INSERT_EVENT, parameters).lastrowid
    assert event_id is not None
    if event.picture:
        db.execute(
            "INSERT INTO pictures (event, jpeg) VALUES (:event, :jpeg)",
            {"event": event_id, "jpeg": event.picture},
        )
    return event_id


def delete_events(db: Connection, event_ids: Iterable[int]) -> None:
    """Delete the events with `event_ids`, and their images."""
    parameters = [{"id": event_id} for event_id in event_ids]
    db.executemany("DELETE FROM pictures WHERE event = :id", parameters)
    db.executemany("DELETE FROM events WHERE id = :id", parameters)


def list_events(
    db: Connection,
    event_filter: EventFilter,
    after: EventKey | None,
    limit: int,
    newest_first: bool = False,
) -> list[EventRecord]:
    """Return up to `limit` events that follow `after` in the order of `EventKey`."""
    index_name, source_ids = select_index(db, event_filter)
    scans = [
        _scan_index(db, event_filter, index_name, source_id, after, limit, newest_first)
        for source_id in ([None] if source_ids is None else source_ids)
    ]
    get_key = itemgetter("id") if event_filter.job else itemgetter("utc", "id")
    rows = heapq.merge(*scans, key=get_key, reverse=newest_first)
    return [_build_record(row) for row in islice(rows, limit)]


def list_distinct_values(db: Connection, job_number: int | None, column_name: str) -> set[str]:
    """Return the values of a text column in the events of one job, or of all jobs."""
    clauses, parameters = build_unordered_query(db, EventFilter(job=job_number))
    cursor = db.execute(f"SELECT DISTINCT events.{column_name} {clauses}", parameters)
    return {value for (value,) in cursor if value is not None}


def get_event_picture(db: Connection, event_id: int) -> bytes:
    """Return the event's JPEG image, or raise NotFoundError."""
    jpeg: bytes | None = fetch_value(
        db,
        f"SELECT jpeg FROM events {EVENT_JOINS} JOIN pictures ON event = events.id "
        "WHERE events.id = :id AND NOT is_deleted",
        {"id": event_id},
    )
    if jpeg is None:
        raise NotFoundError(f"there is no picture of an event {event_id}", "id")
    return jpeg


def get_last_event_id(db: Connection) -> int:
    """Return the highest event id of any job, or 0."""
    return int(fetch_value(db, "SELECT coalesce(max(id), 0) FROM events"))


def _build_record(row: Row) -> EventRecord:
    values = {name: row[name] for name in _COLUMN_NAMES}
    values["utc"] = row["utc"] or None
    return EventRecord(
        key=EventKey(row["utc"] or UNKNOWN_UTC, row["id"]),
        job=row["job_id"],
        source=row["source_name"],
        event=Event(**values),
        has_picture=bool(row["has_picture"]),
    )


def _scan_index(
    db: Connection,
    event_filter: EventFilter,
    index_name: str,
    source_id: int | None,
    after: EventKey | None,
    limit: int,
    newest_first: bool,
) -> Iterator[Row]:
    """Lazily yield the events that follow `after`, only those of `source_id` if it is given."""
    if source_id is None:
        condition, parameters = build_condition(event_filter)
    else:
        condition, parameters = build_condition(event_filter._replace(source_ids=None))
        condition += " AND events.source = :source_id"
    parameters |= {"source_id": source_id, "limit": limit}
    direction = "DESC" if newest_first else "ASC"
    id_condition = f"events.id {'<' if newest_first else '>'} :after_id"
    first_id = MAX_KEY if newest_first else 0

    def select_rows(key_condition: str, order: str, **values: float) -> Iterator[Row]:
        return db.execute(
            f"SELECT {_SELECTED_COLUMNS} FROM events INDEXED BY {index_name} {EVENT_JOINS} "
            f"WHERE {condition} AND {key_condition} ORDER BY {order} LIMIT :limit",
            parameters | values,
        )

    id_order = f"events.id {direction}"
    min_utc, max_utc = get_utc_range(event_filter)
    if event_filter.job:
        yield from select_rows(
            f"{id_condition} AND {IN_UTC_RANGE}",
            id_order,
            after_id=after.id if after else first_id,
            min_utc=min_utc,
            max_utc=max_utc,
        )
        return
    # SQLite does not seek to a (utc, id) pair, and all events without `utc` share one value. It
    # also seeks to only one of several bounds, so the key is folded into the range.
    if after and min_utc <= after.utc <= max_utc:
        yield from select_rows(
            f"utc = :utc AND {id_condition}", id_order, utc=after.utc, after_id=after.id
        )
    if after and newest_first:
        max_utc = min(max_utc, math.nextafter(after.utc, -math.inf))
    elif after:
        min_utc = max(min_utc, math.nextafter(after.utc, math.inf))
    yield from select_rows(
        IN_UTC_RANGE, f"utc {direction}, {id_order}", min_utc=min_utc, max_utc=max_utc
    )
