"""The route that reads the rows of a job or a camera."""

from fastapi import APIRouter, Response

from followspot.dashboards.exports import EXPORT_RESPONSES, ROW_EXPORTER, ExportFormat
from followspot.dashboards.pagination import CursorQuery, LimitQuery, parse_cursor
from followspot.dashboards.parameters import (
    JobDep,
    NameQuery,
    ServiceDep,
    TimeBoundQuery,
    convert_time_bound,
)
from followspot.dashboards.schemas import RowPage
from followspot.pipeline.store.filter_validation import check_target_name
from followspot.pipeline.store.rows import RowFilter, RowKey, RowRecord, list_rows
from followspot.pipeline.store.sources import list_sources

router = APIRouter(tags=["results"])


@router.get(
    "/jobs/{id}/trajectories",
    name="trajectories",
    response_model=RowPage,
    responses=EXPORT_RESPONSES,
)
@router.get(
    "/cameras/{id}/trajectories",
    name="list_camera_trajectories",
    response_model=RowPage,
    responses=EXPORT_RESPONSES,
)
async def list_trajectories(
    service: ServiceDep,
    job: JobDep,
    source: NameQuery = None,
    target: NameQuery = None,
    since: TimeBoundQuery = None,
    until: TimeBoundQuery = None,
    limit: LimitQuery = 1000,
    cursor: CursorQuery = None,
    format: ExportFormat = "json",
) -> Response:
    """List rows by source and then time: one page as JSON, or all of them as CSV or JSON Lines."""
    store = service.store
    sources = await store.run_query(list_sources, job.number, source)
    if target is not None:
        await store.run_query(check_target_name, sources, target)
    row_filter = RowFilter(
        target=target,
        since=convert_time_bound(since, "since"),
        until=convert_time_bound(until, "until"),
    )
    after = RowKey(*parse_cursor(cursor, [int, int, int, int])) if cursor else None

    def read_page(after_key: RowKey | None, page_size: int) -> list[RowRecord]:
        return store.run_query_blocking(list_rows, sources, row_filter, after_key, page_size)

    return await ROW_EXPORTER.build_response(store, read_page, after, limit, format)
