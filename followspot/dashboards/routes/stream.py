"""Server-sent events.

A client that keeps up gets a camera's rows from memory. Everything else is read from the store, so
a slow client cannot block a job.
"""

import json
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Request, Response
from fastapi.sse import EventSourceResponse

from followspot.dashboards.camera_status import get_camera_status
from followspot.dashboards.exports import build_event_objects, build_row_objects
from followspot.dashboards.job_status import get_job_status
from followspot.dashboards.pagination import format_cursor, parse_cursor
from followspot.dashboards.parameters import JobDep, NameQuery, ServiceDep
from followspot.dashboards.responses import describe_content
from followspot.errors import BusyError, FieldError, NotFoundError
from followspot.io.columns import ROW_TABLE
from followspot.pipeline.distributed.async_waits import wait_for_event
from followspot.pipeline.service.change_signal import ChangeSignal, SourceRows
from followspot.pipeline.service.service import Service
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.events import EventRecord, get_last_event_id
from followspot.pipeline.store.jobs import JobRecord
from followspot.pipeline.store.rows import RowRecord
from followspot.pipeline.store.sources import SourceRecord, list_sources
from followspot.pipeline.store.sql import convert_to_microseconds
from followspot.pipeline.store.updates import read_job_updates
from followspot.trackers.settings import MAX_TARGETS

MAX_OPEN_STREAMS = 256
MAX_SOURCES_WITH_ROWS = 200
"""Each message's id holds a position for every source whose rows are streamed."""
STATUS_INTERVAL_SECONDS = 1.0
PAGE_SIZE = 2 * MAX_TARGETS
"""Large enough that a full page of rows contains at least one complete frame."""
BEFORE_FIRST_ROW = -1

_get_time = itemgetter("time")

router = APIRouter(tags=["results"])


@dataclass
class StreamRegistry:
    """The state that all streams of one application share."""

    is_closing: Callable[[], bool]
    open_count: int = 0


@dataclass
class StreamPosition:
    """What a client has received. Its text form is the id of each message."""

    event_id: int
    row_times: list[int]
    """For each source, the time of the last frame sent, in microseconds."""

    def __str__(self) -> str:
        return format_cursor([self.event_id, *self.row_times])


@dataclass
class MessageReader:
    """Converts the rows and events that follow `position` to messages, and advances it."""

    store: Store
    sources: Sequence[SourceRecord]
    event_filter: EventFilter
    position: StreamPosition

    def read_messages(self) -> tuple[bytes, bool]:
        """Return the next messages, and whether more are already stored. This blocks."""
        updates = self.store.run_query_blocking(
            read_job_updates,
            sources=self.sources,
            after_times=self.position.row_times,
            event_filter=self.event_filter,
            after_event_id=self.position.event_id,
            limit=PAGE_SIZE,
        )
        messages: list[bytes] = []
        for source_index, records in enumerate(updates.rows_by_source):
            messages += self._format_rows(source_index, records)
        if updates.events:
            messages += self._format_events(updates.events)
        page_sizes = [len(updates.events), *map(len, updates.rows_by_source)]
        return b"".join(messages), PAGE_SIZE in page_sizes

    def format_new_rows(self, commits: Sequence[SourceRows]) -> bytes:
        """Return the messages that `read_messages` would, if only `commits` are new."""
        row_times = self.position.row_times
        messages = []
        for source_id, observations in commits:
            if (index := self._source_indices.get(source_id)) is None:
                continue
            names = [self.sources[index].name] * len(observations)
            objects = ROW_TABLE.build_records(observations, source=names)
            # A backfill adds rows to earlier frames.
            for seconds, frame_rows in groupby(sorted(objects, key=_get_time), _get_time):
                if (row_time := convert_to_microseconds(seconds)) > row_times[index]:
                    row_times[index] = row_time
                    messages.append(self.format_message("rows", list(frame_rows)))
        return b"".join(messages)

    @cached_property
    def _source_indices(self) -> dict[int, int]:
        return {source.id: index for index, source in enumerate(self.sources)}

    def format_message(self, message_type: str, data: Any) -> bytes:
        # `fastapi.sse.format_sse_event` puts `id` after `data`. That would break the page of
        # release 0.2.1, which reads the fields by position and reconnects after an upgrade.
        return f"event: {message_type}\nid: {self.position}\ndata: {json.dumps(data)}\n\n".encode()

    def _format_rows(self, source_index: int, records: Sequence[RowRecord]) -> Iterator[bytes]:
        frames = [list(group) for _, group in groupby(records, lambda record: record.key.time)]
        if len(records) == PAGE_SIZE:
            # A full page may end in the middle of a frame.
            frames.pop()
        for frame_records in frames:
            self.position.row_times[source_index] = frame_records[0].key.time
            yield self.format_message("rows", build_row_objects(frame_records))

    def _format_events(self, records: Sequence[EventRecord]) -> Iterator[bytes]:
        for event_object in build_event_objects(records):
            self.position.event_id = event_object["id"]
            yield self.format_message("event", event_object)


# This is not a FastAPI generator route, because errors must precede the response's status line.
@router.get(
    "/jobs/{id}/stream",
    name="stream",
    response_class=Response,
    responses=describe_content("text/event-stream"),
)
@router.get(
    "/cameras/{id}/stream",
    name="stream_camera",
    response_class=Response,
    responses=describe_content("text/event-stream"),
)
async def stream_job(
    service: ServiceDep,
    job: JobDep,
    request: Request,
    source: NameQuery = None,
    rows: bool = True,
    start: Literal["beginning", "now"] = "beginning",
    last_event_id: Annotated[str | None, Header(alias="Last-Event-ID", max_length=8192)] = None,
) -> EventSourceResponse:
    """Stream three types of message: `rows` for each frame, `event`, and `job` once per second.

    A camera's has `camera` in place of `job`. The stream closes when the job ends or the camera
    is deleted. `Last-Event-ID` resumes it without loss or duplication.
    """
    store = service.store
    # This also rejects an unknown `source` when no rows are requested.
    matching_sources = await store.run_query(list_sources, job.number, source)
    row_sources = matching_sources if rows else []
    if len(row_sources) > MAX_SOURCES_WITH_ROWS:
        raise FieldError(
            f"with over {MAX_SOURCES_WITH_ROWS} sources, name one or set rows=false", "source"
        )
    if last_event_id:
        position = _parse_position(last_event_id, len(row_sources))
    elif start == "now":
        position = await _get_current_position(store, row_sources)
    else:
        position = StreamPosition(event_id=0, row_times=[BEFORE_FIRST_ROW] * len(row_sources))

    registry: StreamRegistry = request.app.state.streams
    if registry.open_count >= MAX_OPEN_STREAMS:
        raise BusyError(f"{MAX_OPEN_STREAMS} streams are already open")
    reader = MessageReader(store, row_sources, EventFilter(job=job.number, source=source), position)
    return EventSourceResponse(
        _generate_messages(service, job, reader, registry), headers={"X-Accel-Buffering": "no"}
    )


def _parse_position(last_event_id: str, source_count: int) -> StreamPosition:
    event_id, *row_times = parse_cursor(last_event_id, [int] * (1 + source_count), "Last-Event-ID")
    return StreamPosition(event_id, row_times)


async def _get_current_position(store: Store, sources: Sequence[SourceRecord]) -> StreamPosition:
    row_times = [
        BEFORE_FIRST_ROW if source.time is None else convert_to_microseconds(source.time)
        for source in sources
    ]
    return StreamPosition(await store.run_query(get_last_event_id), row_times)


async def _generate_messages(
    service: Service, job: JobRecord, reader: MessageReader, registry: StreamRegistry
) -> AsyncIterator[bytes]:
    """Yield messages until the job ends or is deleted, or the server shuts down."""
    status_type = "camera" if job.is_camera else "job"
    get_status = get_camera_status if job.is_camera else get_job_status
    registry.open_count += 1
    try:
        signal = service.find_change_signal(job.id) or ChangeSignal()
        with signal.open_subscription() as subscription:
            next_status_time = 0.0
            has_more = False
            while not registry.is_closing():
                # Both precede the read, or a commit just after the read would be missed.
                is_running = service.find_change_signal(job.id) is not None
                new_rows = subscription.take_rows()
                if new_rows is None or has_more or not is_running:
                    messages, has_more = await service.store.run_in_reader(reader.read_messages)
                else:
                    messages = reader.format_new_rows(new_rows)
                is_finished = not is_running and not has_more
                if is_finished or (is_running and time.monotonic() > next_status_time):
                    status = await get_status(service, job.id)
                    messages += reader.format_message(status_type, status.model_dump())
                    next_status_time = time.monotonic() + STATUS_INTERVAL_SECONDS
                yield messages
                if is_finished:
                    return
                if not has_more:
                    await wait_for_event(subscription.changed, STATUS_INTERVAL_SECONDS)
    except NotFoundError:
        return
    finally:
        registry.open_count -= 1
