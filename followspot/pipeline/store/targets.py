"""The table `targets`: each target's name, its number in `rows`, and its lifetime."""

from dataclasses import dataclass
from sqlite3 import Connection

from followspot.pipeline.store.sql import (
    MAX_KEY,
    convert_to_microseconds,
    fetch_value,
    format_column_list,
)


@dataclass(frozen=True, slots=True)
class TargetRecord:
    """A row of `targets`."""

    number: int
    """Counts from 1 within the source, in the order in which the targets started."""
    name: str
    first: int
    """The time of its first row, in microseconds."""
    last: int | None
    """The time of its `ended` event, in microseconds."""


@dataclass(frozen=True, slots=True)
class StateChange:
    """A `lost` or `found` event."""

    type: str
    time: float


@dataclass(frozen=True, slots=True)
class TargetHistory:
    target: TargetRecord
    state_changes: list[StateChange]


_COLUMNS = format_column_list("targets", TargetRecord)


def find_target(db: Connection, source_id: int, name: str) -> TargetRecord | None:
    row = db.execute(
        f"SELECT {_COLUMNS} FROM targets WHERE source = :source AND name = :name",
        {"source": source_id, "name": name},
    ).fetchone()
    return None if row is None else TargetRecord(**row)


def has_target(db: Connection, source_id: int, name: str) -> bool:
    """Return whether the source has rows of the target `name`, or a command for it."""
    query = (
        "SELECT 1 FROM targets WHERE source = :source AND name = :name "
        "UNION ALL SELECT 1 FROM orders WHERE source = :source AND target = :name"
    )
    return fetch_value(db, query, {"source": source_id, "name": name}) is not None


def list_target_names(db: Connection, source_id: int, limit: int) -> list[str]:
    """Return the names of the source's first `limit` targets."""
    query = "SELECT name FROM targets WHERE source = :source ORDER BY number LIMIT :limit"
    return [row["name"] for row in db.execute(query, {"source": source_id, "limit": limit})]


def register_target(db: Connection, source_id: int, name: str, time: float) -> int:
    """Return the number of the target `name`. If it is new, insert it as starting at `time`."""
    parameters = {"source": source_id, "name": name}
    query = "SELECT number FROM targets WHERE source = :source AND name = :name"
    number = fetch_value(db, query, parameters)
    if number is None:
        number = fetch_value(
            db,
            "INSERT INTO targets (source, number, name, first) "
            "SELECT :source, coalesce(max(number), 0) + 1, :name, :first "
            "FROM targets WHERE source = :source RETURNING number",
            parameters | {"first": convert_to_microseconds(time)},
        )
    return int(number)


def end_target(db: Connection, source_id: int, name: str, time: float) -> None:
    db.execute(
        "UPDATE targets SET last = :last WHERE source = :source AND name = :name",
        {"source": source_id, "name": name, "last": convert_to_microseconds(time)},
    )


def count_active_targets(db: Connection, source_id: int, microseconds: int) -> int:
    """Return the number of targets whose lifetime includes the time `microseconds`."""
    query = (
        "SELECT count(*) FROM targets "
        f"WHERE source = :source AND first <= :time AND coalesce(last, {MAX_KEY}) >= :time"
    )
    return int(fetch_value(db, query, {"source": source_id, "time": microseconds}))


def list_target_histories(
    db: Connection, source_id: int, after_number: int, limit: int
) -> list[TargetHistory]:
    """Return up to `limit` targets in order, each with its `lost` and `found` events."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM targets WHERE source = :source AND number > :after "
        "ORDER BY number LIMIT :limit",
        {"source": source_id, "after": after_number, "limit": limit},
    ).fetchall()
    return [
        TargetHistory(TargetRecord(**row), _list_state_changes(db, source_id, row["name"]))
        for row in rows
    ]


def _list_state_changes(db: Connection, source_id: int, name: str) -> list[StateChange]:
    cursor = db.execute(
        "SELECT type, time FROM events INDEXED BY events_by_target "
        "WHERE source = :source AND target = :name AND type IN ('lost', 'found') "
        "ORDER BY time, id",
        {"source": source_id, "name": name},
    )
    return [StateChange(**row) for row in cursor]
