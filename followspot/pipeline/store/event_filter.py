"""The conditions of a query of events, as SQL, and the index that serves them."""

import math
from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any, NamedTuple

from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.store.sources import match_source_ids

MAX_MERGED_SOURCES = 64
"""A query of up to this many sources reads only their events. One of more scans its whole scope."""
UTC_TOLERANCE_SECONDS = 5e-4
"""`utc` is exported to the millisecond, and the exported value must match its own event."""
UNKNOWN_UTC = 0
"""Stored instead of NULL, so that `utc` can be part of a pagination key."""

EVENT_JOINS = (
    "CROSS JOIN sources ON sources.id = events.source CROSS JOIN jobs ON jobs.number = events.job"
)
IN_UTC_RANGE = "utc >= :min_utc AND utc <= :max_utc"


class EventFilter(NamedTuple):
    """The conditions of a query. Both time bounds are inclusive."""

    job: int | None = None
    """A job's `number`, or None for all jobs."""
    source: str | None = None
    """A source's name. The name of a directory source matches each of its files."""
    type: str | None = None
    name: str | None = None
    target: str | None = None
    since: TimeBound | None = None
    until: TimeBound | None = None
    label: str | None = None
    """An empty string matches the events that have no label."""
    source_ids: tuple[int, ...] | None = None
    """Selects only these sources, in addition to the other conditions."""


def select_index(db: Connection, event_filter: EventFilter) -> tuple[str, list[int] | None]:
    """Return an index in the order of `EventKey`, and the source ids if it is a per-source index.

    Without statistics, SQLite can choose an index that needs a sort of all matches for each page.
    """
    scope_index = "events_by_job" if event_filter.job else "events_by_utc"
    has_target = event_filter.job and event_filter.target is not None
    if event_filter.source_ids is not None:
        source_ids = list(event_filter.source_ids)
    elif event_filter.source is None and not has_target:
        return scope_index, None
    else:
        limit = MAX_MERGED_SOURCES + 1
        source_ids = match_source_ids(db, event_filter.job, event_filter.source, limit)
    if len(source_ids) > MAX_MERGED_SOURCES:
        return scope_index, None
    if has_target:
        return "events_by_target", source_ids
    if event_filter.job:
        return "events_by_source_and_id", source_ids
    # In order of their usual selectivity.
    columns = (name for name in ("label", "name", "type") if getattr(event_filter, name))
    return f"events_by_{next(columns, 'source')}", source_ids


def build_unordered_query(
    db: Connection, event_filter: EventFilter, needs_utc: bool = False
) -> tuple[str, dict[str, Any]]:
    """Return the FROM and WHERE clauses that select all matching events, and their parameters."""
    index_name, source_ids = select_index(db, event_filter)
    condition, parameters = build_condition(event_filter)
    if source_ids is not None:
        condition += f" AND {format_source_condition('events.source', source_ids)}"
    min_utc, max_utc = get_utc_range(event_filter, needs_utc)
    return (
        f"FROM events INDEXED BY {index_name} {EVENT_JOINS} WHERE {condition} AND {IN_UTC_RANGE}",
        parameters | {"min_utc": min_utc, "max_utc": max_utc},
    )


def get_utc_range(event_filter: EventFilter, needs_utc: bool = False) -> tuple[float, float]:
    """Return the inclusive bounds of `utc`. A bound or `needs_utc` excludes UNKNOWN_UTC."""
    min_known_utc = math.nextafter(UNKNOWN_UTC, math.inf)
    min_utc = min_known_utc if needs_utc else -math.inf
    max_utc = math.inf
    if event_filter.until and event_filter.until.is_utc:
        min_utc = min_known_utc
        max_utc = event_filter.until.seconds + UTC_TOLERANCE_SECONDS
    if event_filter.since and event_filter.since.is_utc:
        min_utc = max(min_known_utc, event_filter.since.seconds - UTC_TOLERANCE_SECONDS)
    return min_utc, max_utc


def build_condition(event_filter: EventFilter) -> tuple[str, dict[str, Any]]:
    """Return the WHERE condition for `event_filter` except its UTC range, and its parameters."""
    clauses = ["NOT is_deleted"]
    parameters: dict[str, Any] = {}
    for name in ("job", "type", "name", "target", "label"):
        if (value := getattr(event_filter, name)) is not None:
            column = "coalesce(label, '')" if name == "label" and not value else f"events.{name}"
            clauses.append(f"{column} = :{name}")
            parameters[name] = value
    for name, bound, operator in (
        ("since", event_filter.since, ">="),
        ("until", event_filter.until, "<="),
    ):
        if bound and not bound.is_utc:
            clauses.append(f"events.time {operator} :{name}")
            parameters[name] = bound.seconds
    if event_filter.source is not None:
        clauses.append("instr(sources.name || '/', :source || '/') = 1")
        parameters["source"] = event_filter.source
    if event_filter.source_ids is not None:
        clauses.append(format_source_condition("events.source", event_filter.source_ids))
    return " AND ".join(clauses), parameters


def format_source_condition(column_name: str, source_ids: Iterable[int]) -> str:
    return f"{column_name} IN ({', '.join(map(str, source_ids)) or 0})"
