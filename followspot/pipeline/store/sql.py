"""Helpers and units that the table modules share."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from sqlite3 import Connection
from typing import Any

MAX_KEY = 2**62
"""An upper bound for every integer key."""
NO_LIMIT = -1
"""The value of an SQL LIMIT that returns every row."""
MAX_LISTED_NAMES = 20
"""The number of allowed values that an error message lists."""
MICROSECONDS_PER_SECOND = 1e6
UNFINISHED_STATES = ("queued", "running", "writing")
"""The states of jobs and sources that a restarted server resumes."""


def convert_to_microseconds(seconds: float) -> int:
    """Return `seconds` in the unit of the tables `rows` and `targets`."""
    return round(round(seconds, 6) * MICROSECONDS_PER_SECOND)


def format_column_list(table_name: str, record_type: Any) -> str:
    """Return the SELECT list for a dataclass whose fields are the columns of `table_name`."""
    return ", ".join(f"{table_name}.{field.name}" for field in fields(record_type))


def format_names(names: Collection[str]) -> str:
    """Return the first MAX_LISTED_NAMES of the sorted `names`, for an error message."""
    listed_names = ", ".join(sorted(names)[:MAX_LISTED_NAMES]) or "none"
    return f"{listed_names}, ..." if len(names) > MAX_LISTED_NAMES else listed_names


def fetch_value(db: Connection, query: str, parameters: Mapping[str, Any] | None = None) -> Any:
    """Return the first column of the first row of `query`, or None if there is no row."""
    row = db.execute(query, parameters or {}).fetchone()
    return None if row is None else row[0]
