"""Blocking reads of one target's stored rows and events. Use them on a thread."""

import math
from collections.abc import Iterator
from functools import cached_property

from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.service.export import iterate_stored_rows
from followspot.pipeline.store import events, frames, targets
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.rows import RowFilter
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import MICROSECONDS_PER_SECOND
from followspot.pipeline.stream.results import FrameStamp
from followspot.types import Observation

BLOCK_SECONDS = 10
"""`find_row` reads this much at a time."""
EPSILON_SECONDS = 1 / MICROSECONDS_PER_SECOND
"""The resolution of stored times."""
MAX_EVENTS = 2**31


class StoredTrack:
    """The target `name` of `source`. One that does not exist has no rows."""

    def __init__(self, store: Store, source: SourceRecord, name: str) -> None:
        self.name = name
        self.source = source
        self.record = store.run_query_blocking(targets.find_target, source.id, name)
        self._store = store
        self._block_index: int | None = None
        self._block_rows: dict[int, Observation] = {}

    @cached_property
    def first_row(self) -> Observation | None:
        return next(self.iterate_rows(), None)

    @cached_property
    def last_row(self) -> Observation | None:
        return self.find_last_row(math.inf)

    @cached_property
    def last_visible_row(self) -> Observation | None:
        return self.find_last_row(math.inf, needs_box=True)

    @cached_property
    def events(self) -> list[events.EventRecord]:
        """In order of time."""
        event_filter = EventFilter(
            job=self.source.job, target=self.name, source_ids=(self.source.id,)
        )
        records = self._store.run_query_blocking(events.list_events, event_filter, None, MAX_EVENTS)
        return sorted(records, key=lambda record: record.event.time)

    def iterate_rows(self, since: float = 0, until: float = math.inf) -> Iterator[Observation]:
        """Yield the rows between two times, inclusive."""
        until_bound = None if until == math.inf else TimeBound(until)
        row_filter = RowFilter(self.name, TimeBound(since), until_bound)
        return iterate_stored_rows(self._store, self.source, row_filter)

    def find_row(self, frame_index: int, time: float) -> Observation | None:
        """Return the row of a frame. It is fast for a run of frames, in either direction."""
        block_index = int(time // BLOCK_SECONDS)
        if block_index != self._block_index:
            since = block_index * BLOCK_SECONDS
            rows = self.iterate_rows(since, since + BLOCK_SECONDS)
            self._block_rows = {row.frame: row for row in rows}
            self._block_index = block_index
        return self._block_rows.get(frame_index)

    def list_frames_between(self, after: float, before: float) -> list[FrameStamp]:
        """Return the frames in which any target has a row, strictly between two times."""
        return self._store.run_query_blocking(
            frames.list_frames_between, self.source.id, after, before
        )

    def find_row_from(self, frame_index: int) -> Observation | None:
        """Return the first row in that frame or a later one."""
        frame = self._store.run_query_blocking(frames.find_frame, self.source, frame_index)
        return next(self.iterate_rows(frame.time), None) if frame else None

    def find_last_row(self, before: float, *, needs_box: bool = False) -> Observation | None:
        """Return the last row before a time."""
        if self.record is None:
            return None
        before = min(before, (self.source.time or 0) + 1)
        time = self._store.run_query_blocking(
            frames.find_last_row_time, self.source.id, self.record, before, needs_box=needs_box
        )
        return None if time is None else next(self.iterate_rows(time, time), None)
