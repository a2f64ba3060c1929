"""Each source's counts for each quarter of an hour of UTC, which outlive its events.

Every time zone's hours begin on such a slot. The table `rollups` has one row for each series and
day, with an array of its slots. It is valid before the source's `rolled_to`, and later counts come
from the events. Triggers move `rolled_to` back when an earlier event is added, changed or deleted.
`open_visits` holds who was inside each zone at the start of each slot, and at `rolled_to`.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from sqlite3 import Connection, Row
from typing import Literal, NamedTuple

import numpy as np

from followspot.operators.counts.intervals import DAY_SECONDS
from followspot.operators.counts.table import SeriesFilter, get_span_range
from followspot.operators.counts.tally import CountedEvent, CountKey, Numbers, OpenVisits, Tally
from followspot.operators.coverage import CoverageSpan, Series, TimeRange, merge_ranges
from followspot.pipeline.store import coverage
from followspot.pipeline.store.sql import fetch_value

SLOT_SECONDS = 900
"""The migration's triggers have this number too."""
_SLOT_OFFSETS = np.arange(0, DAY_SECONDS + 1, SLOT_SECONDS, dtype=np.float64)
_VALUE_TYPE = np.dtype("<f4")
_MIN_KNOWN_UTC = 1.0
_KEY_COLUMNS = "type, name, direction, label"


class RollupMarks(NamedTuple):
    """A row of `rollup_marks`, in POSIX seconds."""

    rolled_to: float = 0.0
    sealed_to: float = 0.0
    """Events before this time may have expired, so its slots are never computed again."""


def get_marks(db: Connection, source_id: int) -> RollupMarks:
    query = "SELECT rolled_to, sealed_to FROM rollup_marks WHERE source = :source"
    return RollupMarks(*db.execute(query, {"source": source_id}).fetchone() or ())


def floor_to_slot(utc: float) -> float:
    return float(math.floor(utc / SLOT_SECONDS) * SLOT_SECONDS)


def ceil_to_slot(utc: float) -> float:
    return float(math.ceil(utc / SLOT_SECONDS) * SLOT_SECONDS)


def add_coverage(db: Connection, source_id: int, spans: Sequence[CoverageSpan]) -> None:
    """Store `spans`, after their events, and roll up the slots that they complete."""
    coverage.add_spans(db, source_id, spans)
    if spans and spans[-1].origin is not None:
        advance_rollup(db, source_id, floor_to_slot(spans[-1].origin + spans[-1].end))


def list_unexpired_spans(db: Connection, source_id: int) -> list[CoverageSpan]:
    """Return the part of the source's coverage whose events are all still stored."""
    sealed_to = get_marks(db, source_id).sealed_to
    spans = (
        span._replace(start=max(span.start, sealed_to - span.origin)) if span.origin else span
        for span in coverage.list_spans(db, source_id)
    )
    return [span for span in spans if span.start < span.end]


def advance_rollup(db: Connection, source_id: int, until: float) -> bool:
    """Roll up at most one day of the events before `until`. Return whether more remain."""
    rolled_to = get_marks(db, source_id).rolled_to
    if rolled_to >= until:
        return False
    visits = _load_visits(db, source_id, rolled_to)
    _delete_slots(db, source_id, rolled_to)
    start = rolled_to
    if not visits.targets_by_zone:
        first_utc = fetch_value(
            db,
            "SELECT min(utc) FROM events WHERE source = :source AND utc >= :start",
            {"source": source_id, "start": max(start, _MIN_KNOWN_UTC)},
        )
        start = max(start, floor_to_slot(min(first_utc or until, until)))
    day = int(start // DAY_SECONDS)
    end = min(until, (day + 1) * DAY_SECONDS)
    tally = Tally(day * DAY_SECONDS + _SLOT_OFFSETS)
    video_ranges = _list_video_ranges(db, source_id, TimeRange(start, end))
    cuts = [start, *(edge for edge in tally.edges.tolist() if start < edge < end), end]
    for window in map(TimeRange._make, pairwise(cuts)):
        tally.add_events(list_events(db, source_id, window, "utc"), visits, window, video_ranges)
        _save_visits(db, source_id, window.end, visits)
    add_slots(db, source_id, tally, TimeRange(tally.edges[0], tally.edges[-1]), None)
    _save_day(db, source_id, day, tally)
    db.execute(
        "INSERT INTO rollup_marks (source, rolled_to) VALUES (:source, :end) "
        "ON CONFLICT DO UPDATE SET rolled_to = :end",
        {"source": source_id, "end": end},
    )
    return end < until


def seal_rollup(db: Connection, source_id: int, before: float) -> bool:
    """Prepare for the expiry of the events before the source time `before`.

    Return whether more work remains.
    """
    spans = coverage.list_spans(db, source_id, since=math.inf)
    if not spans or spans[-1].origin is None:
        return False
    cutoff = spans[-1].origin + min(before, spans[-1].end)
    if advance_rollup(db, source_id, cutoff):
        return True
    marks = get_marks(db, source_id)
    sealed_to = max(marks.sealed_to, min(ceil_to_slot(cutoff), marks.rolled_to))
    if sealed_to > marks.sealed_to:
        parameters = {"source": source_id, "time": sealed_to}
        db.execute("UPDATE rollup_marks SET sealed_to = :time WHERE source = :source", parameters)
        db.execute("DELETE FROM open_visits WHERE source = :source AND time < :time", parameters)
    return False


def add_slots(
    db: Connection,
    source_id: int,
    tally: Tally,
    window: TimeRange,
    series_filter: SeriesFilter | None,
) -> None:
    """Add the slots that start in `window` to `tally`, whose edges must be those of slots."""
    cursor = db.execute(
        f"SELECT day, {_KEY_COLUMNS}, counts, occupied_seconds FROM rollups "
        "WHERE source = :source AND day BETWEEN :first_day AND :last_day",
        {
            "source": source_id,
            "first_day": window.start // DAY_SECONDS,
            "last_day": window.end // DAY_SECONDS,
        },
    )
    rows_by_key: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in cursor:
        rows_by_key[row["type"], row["name"], row["direction"], row["label"]].append(row)
    for (series_type, name, direction, label), rows in rows_by_key.items():
        key = CountKey(Series(series_type, name or None, direction or None), label or None)
        if series_filter and not series_filter.includes_series(key.series):
            continue
        days = np.array([row["day"] for row in rows])
        times = np.add.outer(days * DAY_SECONDS, _SLOT_OFFSETS[:-1]).ravel()
        counts = _decode_values(rows, "counts")
        is_selected = (counts > 0) & (times >= window.start) & (times < window.end)
        if not is_selected.any():
            continue
        if rows[0]["occupied_seconds"] is None:
            tally.add_counts(key, times[is_selected], counts[is_selected])
        else:
            seconds = _decode_values(rows, "occupied_seconds")[is_selected]
            tally.add_occupancy(key, times[is_selected], counts[is_selected], seconds)


def find_visits(db: Connection, source_id: int, utc: float, marks: RollupMarks) -> OpenVisits:
    """Return who was inside each zone at `utc`, which must not be before `marks.sealed_to`."""
    stored_time = marks.rolled_to
    if utc < stored_time:
        stored_time = max(floor_to_slot(utc), marks.sealed_to)
    visits = _load_visits(db, source_id, stored_time)
    for event in list_events(db, source_id, TimeRange(stored_time, utc), "utc"):
        visits.apply_event(event)
    return visits


def list_events(
    db: Connection, source_id: int, window: TimeRange, time_column: Literal["utc", "time"]
) -> list[CountedEvent]:
    """Return the source's events whose `time_column` is in `window`, in that order."""
    start = max(window.start, _MIN_KNOWN_UTC) if time_column == "utc" else window.start
    cursor = db.execute(
        f"SELECT {time_column}, type, name, CASE type WHEN 'crossed' THEN detail END, label, "
        "target FROM events INDEXED BY events_by_source WHERE source = :source "
        f"AND {time_column} >= :start AND {time_column} < :end ORDER BY {time_column}, id",
        {"source": source_id, "start": start, "end": window.end},
    )
    return list(map(CountedEvent._make, cursor))


def _decode_values(rows: Sequence[Row], column_name: str) -> Numbers:
    data = b"".join([row[column_name] for row in rows])
    return np.frombuffer(data, _VALUE_TYPE).astype(np.float64)


def _list_video_ranges(db: Connection, source_id: int, window: TimeRange) -> list[TimeRange]:
    query = "SELECT origin FROM coverage WHERE source = :source ORDER BY start_time LIMIT 1"
    origin = fetch_value(db, query, {"source": source_id}) or 0.0
    spans = coverage.list_spans(db, source_id, window.start - origin, window.end - origin)
    return merge_ranges(filter(None, (get_span_range(span, is_dated=True) for span in spans)))


def _delete_slots(db: Connection, source_id: int, since: float) -> None:
    """Delete the slots that start at or after `since`, and the visits after it."""
    day = int(since // DAY_SECONDS)
    tally = Tally(day * DAY_SECONDS + _SLOT_OFFSETS)
    add_slots(db, source_id, tally, TimeRange(tally.edges[0], since), None)
    parameters = {"source": source_id, "day": day, "since": since}
    db.execute("DELETE FROM rollups WHERE source = :source AND day >= :day", parameters)
    db.execute("DELETE FROM open_visits WHERE source = :source AND time > :since", parameters)
    _save_day(db, source_id, day, tally)


def _save_day(db: Connection, source_id: int, day: int, tally: Tally) -> None:
    for key, counts in tally.counts.items():
        occupied_seconds = None
        if key in tally.occupied_seconds:
            occupied_seconds = tally.occupied_seconds[key].astype(_VALUE_TYPE).tobytes()
        db.execute(
            f"INSERT OR REPLACE INTO rollups (source, day, {_KEY_COLUMNS}, counts, "
            "occupied_seconds) VALUES (:source, :day, :type, coalesce(:name, ''), "
            "coalesce(:direction, ''), coalesce(:label, ''), :counts, :occupied_seconds)",
            key.series._asdict()
            | {
                "source": source_id,
                "day": day,
                "label": key.label,
                "counts": counts.astype(_VALUE_TYPE).tobytes(),
                "occupied_seconds": occupied_seconds,
            },
        )


def _load_visits(db: Connection, source_id: int, time: float) -> OpenVisits:
    query = "SELECT name, target FROM open_visits WHERE source = :source AND time = :time"
    return OpenVisits(db.execute(query, {"source": source_id, "time": time}))


def _save_visits(db: Connection, source_id: int, time: float, visits: OpenVisits) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO open_visits (source, time, name, target) "
        "VALUES (:source, :time, :name, :target)",
        (
            {"source": source_id, "time": time, "name": zone_name, "target": target}
            for zone_name, targets in visits.targets_by_zone.items()
            for target in targets
        ),
    )
