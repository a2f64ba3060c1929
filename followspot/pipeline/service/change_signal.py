"""How event streams learn of a job's or a camera's commits."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from followspot.types import Observation

MAX_BUFFERED_ROWS = 4096
"""A subscriber that falls further behind reads the store instead."""


class SourceRows(NamedTuple):
    """The rows of one commit."""

    source_id: int
    observations: Sequence[Observation]


class Subscription:
    """What has been committed since one stream last called `take_rows`."""

    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self._rows: list[SourceRows] | None = None
        self._row_count = 0

    def take_rows(self) -> list[SourceRows] | None:
        """Return the new rows, or None if only a read of the store can give all that is new."""
        rows = self._rows
        self._rows = []
        self._row_count = 0
        self.changed.clear()
        return rows

    def add_change(self, rows: SourceRows | None) -> None:
        """Record a commit of only `rows`, or any other change if that is None."""
        self._row_count += len(rows.observations) if rows else 0
        if rows is None or self._row_count > MAX_BUFFERED_ROWS:
            self._rows = None
        elif self._rows is not None:
            self._rows.append(rows)
        self.changed.set()


class ChangeSignal:
    """Wakes all waiting tasks at each change of results or state."""

    def __init__(self) -> None:
        self.changed = asyncio.Event()
        """Set at the next change, and then replaced by a new event."""
        self._subscriptions: set[Subscription] = set()

    @contextmanager
    def open_subscription(self) -> Iterator[Subscription]:
        """Yield a subscription whose first `take_rows` returns None."""
        subscription = Subscription()
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def notify_change(self, rows: SourceRows | None = None) -> None:
        """Wake all waiting tasks. Give `rows` only for a commit that has no event."""
        self.changed.set()
        self.changed = asyncio.Event()
        if rows is None or rows.observations:
            for subscription in self._subscriptions:
                subscription.add_change(rows)
