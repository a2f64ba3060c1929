"""The query that counts events in intervals of a fixed length."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from sqlite3 import Connection

from followspot.errors import FieldError
from followspot.pipeline.store.event_filter import (
    EventFilter,
    build_unordered_query,
    format_source_condition,
)

MAX_COUNT_GROUPS = 20_000


@dataclass(frozen=True)
class EventCount:
    """The number of events of one kind in the interval that begins at `start`."""

    start: float
    source: str
    type: str
    name: str | None
    direction: str | None
    count: int
    label: str | None


def count_events(
    db: Connection,
    event_filter: EventFilter,
    interval: float,
    exclusions: Mapping[int, Callable[[str | None, float], bool]] | None = None,
) -> list[EventCount]:
    """Count events in each `interval` seconds: of `time` within one job, else of `utc`.

    `exclusions` are by source id, and return whether to omit an event, given its `name` and `utc`.
    """
    clauses, parameters = build_unordered_query(db, event_filter, needs_utc=not event_filter.job)
    if exclusions:
        db.create_function("is_excluded", 3, lambda source, *values: exclusions[source](*values))
        clauses += (
            f" AND NOT ({format_source_condition('events.source', exclusions)} "
            "AND is_excluded(events.source, events.name, utc))"
        )
    time_column = "events.time" if event_filter.job else "utc"
    rows = db.execute(
        f"SELECT CAST({time_column} / :interval AS INTEGER) * :interval AS start, "
        "sources.name AS source, type, events.name AS name, "
        "CASE type WHEN 'crossed' THEN detail END AS direction, label, count(*) AS count "
        f"{clauses} GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6 LIMIT :limit",
        parameters | {"interval": interval, "limit": MAX_COUNT_GROUPS + 1},
    ).fetchall()
    if len(rows) > MAX_COUNT_GROUPS:
        raise FieldError(
            f"gives over {MAX_COUNT_GROUPS} counts; increase it, or add a filter", "interval"
        )
    return [EventCount(**row) for row in rows]
