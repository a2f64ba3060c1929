"""The events of plugin analytics, which may read pixels and compare targets.

Nothing bounds the effect of an edit on them, so the whole source is replayed with and without it.
"""

from collections.abc import Iterable, Sequence
from heapq import merge
from itertools import groupby
from operator import attrgetter

from followspot.frame import Frame
from followspot.operators.base import Analytic
from followspot.pipeline.service.corrections.event_replay import (
    LIFECYCLE_TYPES,
    EventChange,
    Replay,
    get_event_key,
)
from followspot.pipeline.service.corrections.stored_track import MAX_EVENTS
from followspot.pipeline.service.export import iterate_stored_rows
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.edits import TrackEdit
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.events import list_events
from followspot.pipeline.store.rows import RowFilter
from followspot.pipeline.store.sources import SourceRecord
from followspot.types import Event, Observation


def replay_plugins(
    store: Store,
    source: SourceRecord,
    analytics: Sequence[Analytic],
    edits: Sequence[TrackEdit],
    frames: Iterable[Frame],
) -> EventChange:
    """Return how `edits` change the events of `analytics`."""

    def read_rows() -> Iterable[Observation]:
        return iterate_stored_rows(store, source, RowFilter())

    def read_edited_rows() -> Iterable[Observation]:
        return _apply_edits(read_rows(), edits)

    old_replay = _SourceReplay(analytics, read_rows(), read_rows())
    new_replay = _SourceReplay(analytics, read_edited_rows(), read_edited_rows())
    for frame in frames:
        if frame.index > (source.frame or 0):
            break
        old_replay.observe_frame(frame)
        new_replay.observe_frame(frame)
    old_events = old_replay.list_events()
    new_events = new_replay.list_events()
    removed_keys = set(map(get_event_key, set(old_events) - set(new_events)))
    unchanged_events = {event for event in old_events if get_event_key(event) not in removed_keys}
    event_filter = EventFilter(job=source.job, source_ids=(source.id,))
    records = store.run_query_blocking(list_events, event_filter, None, MAX_EVENTS)
    return EventChange(
        removed=[record for record in records if get_event_key(record.event) in removed_keys],
        added=[event for event in new_events if event not in unchanged_events],
    )


def _apply_edits(rows: Iterable[Observation], edits: Sequence[TrackEdit]) -> Iterable[Observation]:
    """Return `rows`, which are in frame order, as `edits` change them."""
    kept_rows = (
        row
        for row in rows
        if not any(
            row.target == edit.target and edit.since <= row.time <= edit.until for edit in edits
        )
    )
    return merge(kept_rows, *(edit.rows for edit in edits), key=attrgetter("frame"))


class _SourceReplay:
    """Feeds a source's rows to analytics, and ends each target after its last row."""

    def __init__(
        self,
        analytics: Sequence[Analytic],
        rows: Iterable[Observation],
        same_rows: Iterable[Observation],
    ) -> None:
        """`same_rows` is a second iteration of `rows`, which gives each target's last frame."""
        self._replay = Replay(analytics)
        self._last_frames = {row.target: row.frame for row in same_rows}
        self._groups = (list(group) for _, group in groupby(rows, attrgetter("frame")))
        self._next_group = next(self._groups, None)

    def observe_frame(self, frame: Frame) -> None:
        rows: list[Observation] = []
        while self._next_group and self._next_group[0].frame <= frame.index:
            rows = self._next_group
            self._next_group = next(self._groups, None)
        self._replay.observe_rows(frame, rows)
        if any(self._last_frames[row.target] <= frame.index for row in rows):
            last_frames = self._last_frames.items()
            self._replay.end_targets(name for name, last in last_frames if last > frame.index)

    def list_events(self) -> list[Event]:
        """End the remaining targets, and return the analytics' events."""
        self._replay.end_targets()
        return [event for event in self._replay.events if event.type not in LIFECYCLE_TYPES]
