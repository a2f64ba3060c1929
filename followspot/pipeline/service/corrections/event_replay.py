"""Deriving the events that an edit changes, by replaying rows through the source's analytics."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from followspot.frame import Frame
from followspot.operators.analytics.lifecycle import LifecycleMonitor
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.shapes import MAX_GAP_SECONDS
from followspot.operators.analytics.zone import Zone
from followspot.operators.base import Analytic, State
from followspot.pipeline.service.corrections.stored_track import EPSILON_SECONDS, StoredTrack
from followspot.pipeline.store.edits import TrackEdit
from followspot.pipeline.store.events import EventRecord
from followspot.pipeline.stream.final_events import end_targets
from followspot.types import Event, Observation

CONTEXT_SECONDS = MAX_GAP_SECONDS + 2
"""How far a replay extends on each side of an edit, at least."""
LIFECYCLE_TYPES = ("started", "lost", "found", "ended")
SHAPE_TYPES = ("crossed", "enter", "exit", "dwell")
ROUNDING_TOLERANCE = 0.05
"""In pixels or seconds. Stored events came from boxes that were not rounded."""


class EventChange(NamedTuple):
    removed: list[EventRecord]
    added: list[Event]


class Replay:
    """The lifecycle and analytic states of a replay, and the events so far."""

    def __init__(self, analytics: Sequence[Analytic]) -> None:
        self.events: list[Event] = []
        self.lifecycle = LifecycleMonitor()
        self.states: list[tuple[Analytic, State]] = [(analytic, {}) for analytic in analytics]

    def observe_rows(self, frame: Frame, rows: Sequence[Observation]) -> None:
        self.events += self.lifecycle.observe(rows)
        for analytic, state in self.states:
            self.events += analytic.observe(state, frame, rows)

    def end_targets(self, active_names: Iterable[str] = ()) -> None:
        self.events += end_targets(self.lifecycle, self.states, set(active_names))


def replay_edit(track: StoredTrack, edit: TrackEdit, shapes: Sequence[Line | Zone]) -> EventChange:
    """Return how `edit` changes the target's lifecycle, line and zone events.

    The replay starts shortly before the edit. If the stored rows then do not reproduce the stored
    events, some state is older than that, and it starts again from the target's first row.
    """
    shape_names = {shape.name for shape in shapes}
    records = [
        record
        for record in track.events
        if record.event.type in LIFECYCLE_TYPES
        or (record.event.type in SHAPE_TYPES and record.event.name in shape_names)
    ]
    # The row before the edit can become, or cease to be, the target's last.
    previous_row = track.find_last_row(edit.since)
    since = previous_row.time if previous_row else edit.since
    lines = [shape for shape in shapes if isinstance(shape, Line)]
    context_rows = _list_context_rows(track, records, lines, since, edit.since)
    for earlier_rows in (context_rows, track.iterate_rows(0, edit.since - EPSILON_SECONDS)):
        replay = _EditReplay(track, shapes, records)
        replayed_records = replay.replay_rows(earlier_rows, edit)
        stored = [record for record in replayed_records if record.event.time >= since]
        old_events = [event for event in replay.old.events if event.time >= since]
        if _summarize_events(old_events) == _summarize_events(item.event for item in stored):
            break
    return _compare_events(stored, [event for event in replay.new.events if event.time >= since])


def _list_context_rows(
    track: StoredTrack,
    records: Sequence[EventRecord],
    lines: Sequence[Line],
    since: float,
    edit_time: float,
) -> list[Observation]:
    """Return the recent rows before `edit_time`, after the older ones that the states refer to."""
    context_seconds = CONTEXT_SECONDS
    while True:
        start_time = max(since - context_seconds, 0)
        recent_rows = list(track.iterate_rows(start_time, edit_time - EPSILON_SECONDS))
        # The side of a target that stands on a line is the side that it came from.
        boxes = [row.box for row in recent_rows if row.box and row.time < since]
        has_known_sides = all(any(map(line.is_clear_of_margin, boxes)) for line in lines)
        if has_known_sides or not boxes or start_time == 0:
            break
        context_seconds *= 2
    entry_times: dict[str | None, float] = {}
    for event in (record.event for record in records if record.event.time < start_time):
        if event.type == "enter":
            entry_times[event.name] = event.time
        elif event.type == "exit":
            entry_times.pop(event.name, None)
    rows = [row for time in entry_times.values() for row in track.iterate_rows(time, time)]
    if last_visible_row := track.find_last_row(start_time, needs_box=True):
        rows.append(last_visible_row)
    return [*sorted(set(rows), key=attrgetter("time")), *recent_rows]


class _EditReplay:
    """Replays one target's rows without and with an edit, until it makes no more difference."""

    def __init__(
        self, track: StoredTrack, shapes: Sequence[Analytic], records: Sequence[EventRecord]
    ) -> None:
        self.old = Replay(shapes)
        self.new = Replay(shapes)
        self._track = track
        self._records = records
        shape = (track.source.height or 1, track.source.width or 1, 3)
        self._blank_planes = (np.broadcast_to(np.uint8(0), shape),)

    def replay_rows(
        self, earlier_rows: Iterable[Observation], edit: TrackEdit
    ) -> list[EventRecord]:
        """Run both replays. Return the stored events up to where they stopped."""
        track = self._track
        for row in earlier_rows:
            self._observe_row(row, self.old, self.new)
        for row in track.iterate_rows(edit.since, edit.until):
            self._observe_row(row, self.old)
        for row in edit.rows:
            self._observe_row(row, self.new)
        for row in track.iterate_rows(edit.until + EPSILON_SECONDS):
            self._observe_row(row, self.old, self.new)
            may_stop = row.time > edit.until + CONTEXT_SECONDS and row != track.last_row
            if may_stop and (exits := self._find_remaining_exits(row)) is not None:
                records = [record for record in self._records if record.event.time <= row.time]
                for index, exit_event in exits.items():
                    records += self._finish_visit(index, row.time, exit_event)
                return records
        self.old.end_targets()
        self.new.end_targets()
        return list(self._records)

    def _find_remaining_exits(self, row: Observation) -> dict[int, Event] | None:
        """Return the stored exit of each visit that the replays began at different times.

        The keys index the shapes. Return None if the replays differ in any other way.
        """
        if self.old.lifecycle != self.new.lifecycle:
            return None
        exits = {}
        for index, (shape, old_state) in enumerate(self.old.states):
            _, new_state = self.new.states[index]
            # A line's state keeps how the target last changed sides, which then no longer matters.
            has_converged = (
                isinstance(shape, Line) and row.box and shape.is_clear_of_margin(row.box)
            )
            if has_converged or old_state == new_state:
                continue
            if not (isinstance(shape, Zone) and old_state and new_state):
                return None
            later_visit_events = self._list_zone_records(shape, row.time)
            exit_events = (item.event for item in later_visit_events if item.event.type == "exit")
            if (exit_event := next(exit_events, None)) is None:
                return None
            exits[index] = exit_event
        return exits

    def _finish_visit(self, index: int, time: float, exit_event: Event) -> list[EventRecord]:
        """Replay only the rows after `time` at which a visit has events. Return its stored ones."""
        track = self._track
        last_visible_row = track.find_last_row(exit_event.time, needs_box=True)
        final_time = max(last_visible_row.time if last_visible_row else 0, time + EPSILON_SECONDS)
        final_rows = list(track.iterate_rows(final_time, exit_event.time))
        for replay in (self.old, self.new):
            zone, state = replay.states[index]
            assert isinstance(zone, Zone)
            dwell_rows = []
            if zone.dwell_seconds:
                dwell_time = state[track.name].entry_time + zone.dwell_seconds
                rows = track.iterate_rows(dwell_time, dwell_time + CONTEXT_SECONDS)
                dwell_rows = [row for row in rows if row.box and time < row.time < final_time]
            for row in (*dwell_rows, *final_rows):
                replay.events += zone.observe(state, self._create_frame(row), [row])
            replay.events += zone.end(state, final_rows[-1])
        assert isinstance(zone, Zone)
        records = self._list_zone_records(zone, time)
        return [record for record in records if record.event.time <= exit_event.time]

    def _list_zone_records(self, zone: Zone, after: float) -> list[EventRecord]:
        return [
            record
            for record in self._records
            if record.event.time > after
            and record.event.name == zone.name
            and record.event.type != "crossed"
        ]

    def _observe_row(self, row: Observation, *replays: Replay) -> None:
        frame = self._create_frame(row)
        for replay in replays:
            replay.observe_rows(frame, [row])

    def _create_frame(self, row: Observation) -> Frame:
        """Return the row's frame without its image, which lines and zones do not read."""
        return Frame(row.frame, row.time, self._blank_planes, utc=row.utc)


def get_event_key(event: Event) -> tuple[Any, ...]:
    """Return what identifies an event within its source."""
    return event.type, event.frame, event.target, event.name, event.detail, event.label or None


def _summarize_events(events: Iterable[Event]) -> Counter[tuple[Any, ...]]:
    """Count `events` without their frames, which the rounding of boxes can move by one."""
    return Counter(
        (event.type, event.name, event.detail, round(event.seconds or 0, 3)) for event in events
    )


def _compare_events(stored: Sequence[EventRecord], events: Sequence[Event]) -> EventChange:
    """Return the change from `stored` to `events`. An unchanged event keeps its id and image."""
    candidates = {get_event_key(record.event): record for record in stored}
    kept_ids = set()
    added = []
    for event in events:
        record = candidates.pop(get_event_key(event), None)
        if record and _has_same_values(record.event, event):
            kept_ids.add(record.key.id)
        else:
            added.append(event)
    return EventChange([record for record in stored if record.key.id not in kept_ids], added)


def _has_same_values(first: Event, second: Event) -> bool:
    return all(
        abs((getattr(first, name) or 0) - (getattr(second, name) or 0)) < ROUNDING_TOLERANCE
        for name in ("x", "y", "seconds")
    )
