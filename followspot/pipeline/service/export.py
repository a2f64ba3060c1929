"""Exporting a source's files from the store after it ends, so that no crash can truncate them."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from followspot.errors import NotFoundError, StoppedError
from followspot.frame import Frame
from followspot.io.file_identity import matches_identity
from followspot.operators.base import Step
from followspot.operators.sources.base import SourceReader
from followspot.pipeline.config.task import Task
from followspot.pipeline.service.recording_identity import create_changed_error, matches_first_frame
from followspot.pipeline.store import events, revisions, rollups, rows, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.stream.outputs import open_outputs
from followspot.types import Event, Observation

PAGE_SIZE = 2000


def write_source_outputs(
    store: Store, job_number: int, task: Task, is_complete: bool, abort: threading.Event
) -> None:
    """Replay a source's stored results into its sinks. This blocks, so run it on a thread.

    Unless `is_complete`, the files are named as incomplete. Setting `abort` discards them.
    If the recording has changed, write only the files that need no frames, and raise ConflictError.
    """
    source = store.run_query_blocking(sources.get_source, job_number, task.name)
    if not _needs_frames(task) or _is_tracked_recording(store, source, task):
        _write_outputs(store, source, task, is_complete, abort)
        return
    table_outputs = tuple(output for output in task.outputs if not output.sink.needs_frames)
    _write_outputs(store, source, replace(task, outputs=table_outputs), is_complete, abort)
    raise create_changed_error(task.source)


def iterate_stored_rows(
    store: Store, source: SourceRecord, row_filter: rows.RowFilter
) -> Iterator[Observation]:
    """Yield a source's observations in time order, with one blocking read for each page."""
    cursor = None
    while page := store.run_query_blocking(rows.list_rows, [source], row_filter, cursor, PAGE_SIZE):
        yield from (row.observation for row in page)
        cursor = page[-1].key


def _needs_frames(task: Task) -> bool:
    return any(output.sink.needs_frames for output in task.outputs)


def _is_tracked_recording(store: Store, source: SourceRecord, task: Task) -> bool:
    """Return whether the recording of `task` is the one that the stored results came from."""
    if source.identity:
        return matches_identity(task.source.files, source.identity)
    view = store.run_query_blocking(sources.get_source_view, source.id)
    return view is None or matches_first_frame(task.source, view)


def _write_outputs(
    store: Store, source: SourceRecord, task: Task, is_complete: bool, abort: threading.Event
) -> None:
    with suppress(StoppedError), open_outputs(task) as write_step:
        for step in _replay_steps(store, source, task):
            if abort.is_set():
                raise InterruptedError
            write_step(step)
        if not is_complete:
            # This makes `open_outputs` keep the files under their incomplete names.
            raise StoppedError


def _replay_steps(store: Store, source: SourceRecord, task: Task) -> Iterator[Step]:
    """Yield the source's view, its rows and its events. A decoded frame includes its events."""
    view = store.run_query_blocking(sources.get_source_view, source.id)
    if view:
        spans = store.run_query_blocking(rollups.list_unexpired_spans, source.id)
        yield Step(None, [], [], view, tuple(spans))
    observations = iterate_stored_rows(store, source, rows.RowFilter())
    frame_groups = (list(group) for _, group in groupby(observations, lambda row: row.frame))
    include_images = any(output.sink.needs_pictures for output in task.outputs)
    stored_events = _iterate_stored_events(store, source, include_images)
    if view and _needs_frames(task):
        keyframes = store.run_query_blocking(revisions.list_keyframes, source.id, ())
        reader = task.source.open(task.required_frames | {item.frame for item in keyframes})
        next_event = next(stored_events, None)
        for step in _join_with_frames(frame_groups, reader, source.frame or 0):
            while step.frame and next_event and next_event.frame <= step.frame.index:
                step.events.append(next_event)
                next_event = next(stored_events, None)
            yield step
        if next_event:
            yield Step(None, [], [next_event])
    for group in frame_groups:
        yield Step(None, group, [])
    for event in stored_events:
        yield Step(None, [], [event])


def _join_with_frames(
    frame_groups: Iterator[list[Observation]], reader: SourceReader, last_frame_index: int
) -> Iterator[Step]:
    """Decode the recording again, up to `last_frame_index`, and yield each frame with its rows."""
    group = next(frame_groups, None)
    for frame in reader.read_items():
        if not isinstance(frame, Frame):
            continue
        if frame.index > last_frame_index:
            break
        if group and group[0].frame == frame.index:
            yield Step(frame, group, [])
            group = next(frame_groups, None)
        else:
            yield Step(frame, [], [])
    if group:
        yield Step(None, group, [])


def _iterate_stored_events(
    store: Store, source: SourceRecord, include_images: bool
) -> Iterator[Event]:
    records: Iterable[events.EventRecord] = _iterate_event_records(store, source)
    if store.run_query_blocking(revisions.is_corrected, source.id):
        # A correction's events are stored after those of later frames.
        records = sorted(records, key=lambda record: record.event.frame)
    for record in records:
        event = record.event
        if include_images and record.has_picture:
            # Retention can delete the image between the two reads.
            with suppress(NotFoundError):
                image = store.run_query_blocking(events.get_event_picture, record.key.id)
                event = event._replace(picture=image)
        yield event


def _iterate_event_records(store: Store, source: SourceRecord) -> Iterator[events.EventRecord]:
    event_filter = EventFilter(job=source.job, source=source.name)
    cursor = None
    while page := store.run_query_blocking(events.list_events, event_filter, cursor, PAGE_SIZE):
        yield from page
        cursor = page[-1].key
