"""Cursor pagination. A cursor is the sort key of the last item, joined with underscores."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query

from followspot.errors import FieldError
from followspot.pipeline.store.sql import MAX_KEY

MAX_PAGE_SIZE = 10_000

CursorQuery = Annotated[str | None, Query(max_length=200, description="A page's `next_cursor`.")]
LimitQuery = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]


def format_cursor(key: Sequence[float]) -> str:
    return "_".join(map(repr, key))


def parse_cursor(cursor: str, key_types: Sequence[type], field: str = "cursor") -> list[Any]:
    """Return the key in `cursor`, with one value of each of `key_types`, or raise FieldError."""
    with suppress(ValueError):
        parts = cursor.split("_")
        key = [key_type(part) for key_type, part in zip(key_types, parts, strict=True)]
        # This comparison also rejects NaN and infinity.
        if all(abs(value) <= MAX_KEY for value in key):
            return key
    raise FieldError("invalid cursor; use one that this route returned", field)


def parse_integer_cursor(cursor: str | None, default: int) -> int:
    """Return the single integer in `cursor`, or `default` for the first page."""
    return int(parse_cursor(cursor, [int])[0]) if cursor else default


def split_page[Item](
    items: Sequence[Item], limit: int, get_key: Callable[[Item], Sequence[float]]
) -> tuple[Sequence[Item], str | None]:
    """Return the page and the next cursor, given the result of a query for `limit + 1` items."""
    if len(items) <= limit:
        return items, None
    return items[:limit], format_cursor(get_key(items[limit - 1]))
