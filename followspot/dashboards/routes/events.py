"""Routes that list events, of one job or camera, or of all."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response

from followspot.dashboards.event_filters import GlobalFilterDep, JobFilterDep
from followspot.dashboards.exports import (
    EVENT_EXPORTER,
    EXPORT_RESPONSES,
    ExportFormat,
)
from followspot.dashboards.pagination import CursorQuery, LimitQuery, parse_cursor
from followspot.dashboards.parameters import (
    ServiceDep,
)
from followspot.dashboards.responses import JPEG_RESPONSES
from followspot.dashboards.schemas import EventPage
from followspot.pipeline.store import events
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.events import EventKey, EventRecord
from followspot.pipeline.store.filter_validation import check_event_filter
from followspot.pipeline.store.sql import MAX_KEY

SortOrder = Literal["oldest", "newest"]

router = APIRouter(tags=["results"])


@router.get(
    "/jobs/{id}/events", name="job_events", response_model=EventPage, responses=EXPORT_RESPONSES
)
async def list_job_events(
    service: ServiceDep,
    event_filter: JobFilterDep,
    first: SortOrder = "oldest",
    limit: LimitQuery = 1000,
    cursor: CursorQuery = None,
    format: ExportFormat = "json",
) -> Response:
    """List a job's events in the order in which they were stored."""
    return await _export_events(service.store, event_filter, first, limit, cursor, format)


@router.get("/cameras/{id}/events", response_model=EventPage, responses=EXPORT_RESPONSES)
async def list_camera_events(
    service: ServiceDep,
    event_filter: JobFilterDep,
    first: SortOrder = "oldest",
    limit: LimitQuery = 1000,
    cursor: CursorQuery = None,
    format: ExportFormat = "json",
) -> Response:
    """List a camera's events by `utc`, or those of one `target` in the order of storing."""
    await service.store.run_query(check_event_filter, event_filter)
    if event_filter.target is None:
        # This selects the index on `utc`, which finds a time range in months of events.
        event_filter = event_filter._replace(job=None)
    return await _export_events(service.store, event_filter, first, limit, cursor, format)


@router.get("/events", name="all_events", response_model=EventPage, responses=EXPORT_RESPONSES)
async def list_all_events(
    service: ServiceDep,
    event_filter: GlobalFilterDep,
    first: SortOrder = "oldest",
    limit: LimitQuery = 1000,
    cursor: CursorQuery = None,
    format: ExportFormat = "json",
) -> Response:
    """List the events of all jobs and cameras by `utc`. Events without `utc` sort as the oldest."""
    return await _export_events(service.store, event_filter, first, limit, cursor, format)


@router.get(
    "/events/{id}/picture", name="event_picture", response_class=Response, responses=JPEG_RESPONSES
)
async def get_event_picture(
    service: ServiceDep, event_id: Annotated[int, Path(alias="id", ge=0, le=MAX_KEY)]
) -> Response:
    """Return the event's thumbnail."""
    jpeg = await service.store.run_query(events.get_event_picture, event_id)
    return Response(jpeg, media_type="image/jpeg")


async def _export_events(
    store: Store,
    event_filter: EventFilter,
    sort_order: SortOrder,
    limit: int,
    cursor: str | None,
    export_format: ExportFormat,
) -> Response:
    await store.run_query(check_event_filter, event_filter)
    after = EventKey(*parse_cursor(cursor, [float, int])) if cursor else None
    newest_first = sort_order == "newest"

    def read_page(after_key: EventKey | None, page_size: int) -> list[EventRecord]:
        return store.run_query_blocking(
            events.list_events, event_filter, after_key, page_size, newest_first
        )

    return await EVENT_EXPORTER.build_response(store, read_page, after, limit, export_format)
