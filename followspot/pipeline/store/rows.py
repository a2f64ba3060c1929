"""The table `rows`: trajectories, read in pages whose cost is independent of the table's size.

The columns come from `ROW_TABLE`. Each `DecimalColumn` is stored as a fixed-point integer, which
SQLite packs into fewer bytes than a float, and `target` and `label` are stored as numbers.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise, repeat
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np

from followspot.io.columns import ROW_TABLE, Column, DecimalColumn
from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.store import labels, targets
from followspot.pipeline.store.sources import SourceRecord, get_source_origin
from followspot.pipeline.store.sql import MAX_KEY, convert_to_microseconds
from followspot.types import Box, Observation

SAMPLE_INTERVAL_COUNT = 200
SAMPLE_ROWS_PER_INTERVAL = 250

_COLUMN_NAMES = tuple(column.name for column in ROW_TABLE.stored_columns)
# The parameters are positional because a dictionary for each row would slow every commit.
_INSERT_ROW = (
    f"INSERT INTO rows (source, {', '.join(_COLUMN_NAMES)}) "
    f"VALUES (?, {', '.join('?' for _ in _COLUMN_NAMES)})"
)
_SELECT_ROWS = (
    "SELECT targets.name, labels.name, "
    f"{', '.join(f'rows.{name}' for name in _COLUMN_NAMES)} FROM rows "
    "CROSS JOIN targets ON targets.source = rows.source AND targets.number = rows.target "
    "LEFT JOIN labels ON labels.source = rows.source AND labels.number = rows.label"
)


class RowKey(NamedTuple):
    """The primary key of a row. Without `frame` and `target`, it follows all rows at `time`."""

    source: int
    time: int
    """In microseconds."""
    frame: int = MAX_KEY
    target: int = MAX_KEY


class RowRecord(NamedTuple):
    """A stored observation."""

    key: RowKey
    source: str
    """The source's name."""
    observation: Observation


class RowFilter(NamedTuple):
    """The conditions of a query. Both time bounds are inclusive."""

    target: str | None = None
    since: TimeBound | None = None
    until: TimeBound | None = None


def add_rows(db: Connection, source_id: int, observations: Sequence[Observation]) -> None:
    """Insert `observations`, and register the targets and labels that are new."""
    if not observations:
        return
    target_numbers: dict[str, int] = {}
    label_numbers: dict[str, int] = {}
    for observation in observations:
        if observation.target not in target_numbers:
            target_numbers[observation.target] = targets.register_target(
                db, source_id, observation.target, observation.time
            )
        if observation.label and observation.label not in label_numbers:
            label_numbers[observation.label] = labels.register_label(
                db, source_id, observation.label
            )
    values = {
        column.name: _encode_values(column, map(column.get_value, observations))
        for column in ROW_TABLE.stored_columns
    }
    values["target"] = map(target_numbers.__getitem__, values["target"])
    values["label"] = map(label_numbers.get, values["label"])
    db.executemany(_INSERT_ROW, zip(repeat(source_id), *values.values()))


def list_rows(
    db: Connection,
    sources: Sequence[SourceRecord],
    row_filter: RowFilter,
    after: RowKey | None,
    limit: int,
) -> list[RowRecord]:
    """Return up to `limit` rows that follow `after`, by source, time and target number."""
    records: list[RowRecord] = []
    first_index = bisect_left(sources, after.source, key=lambda source: source.id) if after else 0
    for source in sources[first_index:]:
        if len(records) >= limit:
            break
        records += _list_source_rows(db, source, row_filter, after, limit - len(records))
    return records


def sample_anchor_points(db: Connection, source: SourceRecord) -> list[tuple[float, float]]:
    """Return the bottom centers of boxes, in pixels, sampled evenly over the source's time."""
    end_time = convert_to_microseconds(source.time or 0) + 1
    edges = np.linspace(0, end_time, SAMPLE_INTERVAL_COUNT + 1).astype(int).tolist()
    # Each sample covers at least one frame, or the targets with high numbers would be omitted.
    target_count = targets.count_active_targets(db, source.id, edges[SAMPLE_INTERVAL_COUNT // 2])
    limit = max(SAMPLE_ROWS_PER_INTERVAL, target_count)
    intervals = list(pairwise(edges))[:: limit // SAMPLE_ROWS_PER_INTERVAL]
    query = (
        "SELECT (x + w / 2) / 100.0, (y + h) / 100.0 FROM (SELECT x, y, w, h FROM rows "
        "WHERE source = :source AND time >= :start AND time < :end LIMIT :limit) "
        "WHERE x IS NOT NULL"
    )
    points: list[tuple[float, float]] = []
    for start, end in intervals:
        parameters = {"source": source.id, "start": start, "end": end, "limit": limit}
        points += map(tuple, db.execute(query, parameters))
    return points


def _list_source_rows(
    db: Connection, source: SourceRecord, row_filter: RowFilter, after: RowKey | None, limit: int
) -> list[RowRecord]:
    # `source.origin` can be stale: a long export may have started before the first frame.
    origin = get_source_origin(db, source.id)
    # `utc` is exported to the millisecond, and the exported value must match its own row.
    first_time = _resolve_bound(row_filter.since, origin, default=0, utc_tolerance=-500)
    last_time = _resolve_bound(row_filter.until, origin, default=MAX_KEY, utc_tolerance=499)
    if first_time is None or last_time is None:
        return []

    target_condition = ""
    if row_filter.target is not None:
        target = targets.find_target(db, source.id, row_filter.target)
        if target is None:
            return []
        target_condition = f"AND rows.target = {target.number:d}"
        first_time = max(first_time, target.first)
        last_time = min(last_time, target.last or MAX_KEY)

    start_key = RowKey(source.id, first_time - 1)
    if after is not None and after.source == source.id:
        start_key = max(start_key, after)
    else:
        start_key = max(start_key, RowKey(source.id, -1))
    cursor = db.execute(
        f"{_SELECT_ROWS} WHERE rows.source = :source "
        "AND (rows.time, rows.frame, rows.target) > (:time, :frame, :target) "
        f"AND rows.time <= :last_time {target_condition} "
        "ORDER BY rows.time, rows.frame, rows.target LIMIT :limit",
        start_key._asdict() | {"last_time": last_time, "limit": limit},
    )
    cursor.row_factory = None
    return _build_records(cursor.fetchall(), source, origin)


def _resolve_bound(
    bound: TimeBound | None, origin: float | None, *, default: int, utc_tolerance: int
) -> int | None:
    """Return `bound` in microseconds of source time, or None if it needs the unknown `origin`."""
    if bound is None:
        return default
    if not bound.is_utc:
        return convert_to_microseconds(bound.seconds)
    if origin is None:
        return None
    return convert_to_microseconds(bound.seconds - origin) + utc_tolerance


def _build_records(
    sql_rows: Sequence[tuple[Any, ...]], source: SourceRecord, origin: float | None
) -> list[RowRecord]:
    """Convert the result of `_SELECT_ROWS`, a column at a time."""
    if not sql_rows:
        return []
    target_names, label_names, *sql_columns = zip(*sql_rows, strict=True)
    stored = dict(zip(_COLUMN_NAMES, sql_columns, strict=True))
    values = {
        column.name: _decode_values(column, stored[column.name])
        for column in ROW_TABLE.stored_columns
    }
    values["target"] = target_names
    values["label"] = label_names
    values["utc"] = [None if origin is None else origin + time for time in values["time"]]
    values["box"] = [
        None if x is None else Box(x, y, w, h)
        for x, y, w, h in zip(*(values[name] for name in Box._fields), strict=True)
    ]
    observations = map(Observation, *(values[name] for name in Observation._fields))
    keys = map(RowKey, repeat(source.id), stored["time"], stored["frame"], stored["target"])
    return list(map(RowRecord, keys, repeat(source.name), observations))


def _encode_values(column: Column, values: Iterable[Any]) -> Iterable[Any]:
    """Convert `values` to their stored form."""
    if not isinstance(column, DecimalColumn):
        return values
    decimals = column.decimals
    scale = 10**decimals
    # An export must equal a file, whose sinks use the slow `round(value, decimals)`. Rounding the
    # product gives the same integer, unless the multiplication has itself rounded to a tie.
    return [
        None
        if value is None
        else round(
            scaled if (scaled := value * scale) % 1 != 0.5 else round(value, decimals) * scale
        )
        for value in values
    ]


def _decode_values(column: Column, values: Sequence[Any]) -> Sequence[Any]:
    """Reverse `_encode_values`."""
    if not isinstance(column, DecimalColumn):
        return values
    scale = 10**column.decimals
    return [None if value is None else value / scale for value in values]
