"""Routes that count events: those of one job, of one camera, or of all of them.

An `interval` with a unit gives the table of counts, and a bare number a histogram of events.
"""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from followspot.dashboards.count_schemas import ClockCounts, CountHistogram
from followspot.dashboards.event_filters import CameraQuery, select_camera_sources
from followspot.dashboards.exports import EXPORT_RESPONSES, ExportFormat, build_counts_response
from followspot.dashboards.parameters import (
    JobDep,
    NameQuery,
    ServiceDep,
    TimeBoundQuery,
    UtcBoundQuery,
    convert_time_bound,
)
from followspot.errors import FieldError
from followspot.io.columns import IntegerColumn, Table, TextColumn
from followspot.operators.counts.intervals import parse_interval, parse_time_zone
from followspot.operators.counts.table import COUNT_TABLE, ExactColumn
from followspot.operators.coverage import OCCUPANCY_TYPE
from followspot.operators.sources.start_time import list_posix_times
from followspot.pipeline.store import counts
from followspot.pipeline.store.counts import CountQuery
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.event_histogram import EventCount
from followspot.pipeline.store.filter_validation import check_event_filter
from followspot.types import format_utc

MIN_HISTOGRAM_SECONDS = 0.1
MAX_HISTOGRAM_SECONDS = 1e9

IntervalQuery = Annotated[
    str,
    Query(
        max_length=32,
        description="`minute`, `hour`, `day`, `week`, `month`, or a duration that divides a day, "
        "such as `15min`. Except for a camera, a bare number of seconds gives a histogram instead.",
    ),
]
type _Bound = float | datetime | None

router = APIRouter(tags=["results"], responses=EXPORT_RESPONSES)


@dataclass(frozen=True)
class _CountParameters:
    """The query parameters that every route has."""

    source: NameQuery = None
    type: NameQuery = None
    name: NameQuery = None
    label: NameQuery = None
    by_label: Annotated[bool, Query(description="Whether each class has its own rows.")] = True
    time_zone: Annotated[
        str | None, Query(max_length=64, description="By default, each source's own.")
    ] = None
    last: Annotated[
        int | None,
        Query(ge=1, le=counts.MAX_COUNT_ROWS, description="List only the last intervals."),
    ] = None
    format: ExportFormat = "json"

    def create_filter(self) -> EventFilter:
        return EventFilter(source=self.source, type=self.type, name=self.name, label=self.label)


_ParametersDep = Annotated[_CountParameters, Depends()]


@router.get(
    "/jobs/{id}/events/counts", name="job_counts", response_model=ClockCounts | CountHistogram
)
async def count_job_events(
    service: ServiceDep,
    job: JobDep,
    parameters: _ParametersDep,
    interval: IntervalQuery = "60",
    target: NameQuery = None,
    since: TimeBoundQuery = None,
    until: TimeBoundQuery = None,
) -> Response:
    """Count a job's events. A histogram has intervals of `time`."""
    event_filter = parameters.create_filter()._replace(job=job.number, target=target)
    export = _export_histogram if _is_number(interval) else _export_table
    return await export(service.store, event_filter, parameters, interval, since, until)


@router.get("/cameras/{id}/events/counts", name="camera_counts", response_model=ClockCounts)
async def count_camera_events(
    service: ServiceDep,
    job: JobDep,
    parameters: _ParametersDep,
    interval: IntervalQuery = "hour",
    since: TimeBoundQuery = None,
    until: TimeBoundQuery = None,
) -> Response:
    """Count a camera's events, across its whole history."""
    event_filter = parameters.create_filter()._replace(job=job.number)
    interval = f"{interval}s" if interval.isdigit() else interval
    return await _export_table(service.store, event_filter, parameters, interval, since, until)


@router.get("/events/counts", name="all_counts", response_model=ClockCounts | CountHistogram)
async def count_all_events(
    service: ServiceDep,
    parameters: _ParametersDep,
    interval: IntervalQuery = "3600",
    camera: CameraQuery = None,
    since: UtcBoundQuery = None,
    until: UtcBoundQuery = None,
) -> Response:
    """Count the events of all jobs and cameras. Video that was analysed twice counts once."""
    source_ids = select_camera_sources(service, camera)
    event_filter = parameters.create_filter()._replace(source_ids=source_ids)
    export = _export_histogram if _is_number(interval) else _export_table
    return await export(service.store, event_filter, parameters, interval, since, until)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


async def _export_table(
    store: Store,
    event_filter: EventFilter,
    parameters: _CountParameters,
    interval: str,
    since: _Bound,
    until: _Bound,
) -> Response:
    if event_filter.target is not None:
        raise FieldError("needs an interval that is a bare number of seconds", "target")
    for parameter_name, bound in (("since", since), ("until", until)):
        if isinstance(bound, datetime):
            with FieldError.prefix_keys(parameter_name):
                list_posix_times(bound, UTC)
    with FieldError.prefix_keys("interval"):
        interval_seconds = parse_interval(interval)
    with FieldError.prefix_keys("time_zone"):
        # An unescaped + arrives as a space.
        zone_name = parameters.time_zone and parameters.time_zone.replace(" ", "+")
        time_zone = parse_time_zone(zone_name) if zone_name else None
    query = CountQuery(
        interval=interval_seconds,
        now=time.time(),
        event_filter=event_filter,
        by_label=parameters.by_label,
        time_zone=time_zone,
        since=since,
        until=until,
        last=parameters.last,
    )

    def render_table() -> Response:
        rows = store.run_query_blocking(counts.list_count_rows, query)
        return build_counts_response(COUNT_TABLE, rows, interval, parameters.format)

    await store.run_query(check_event_filter, event_filter, extra_types={OCCUPANCY_TYPE})
    return await store.run_in_reader(render_table)


async def _export_histogram(
    store: Store,
    event_filter: EventFilter,
    parameters: _CountParameters,
    interval: str,
    since: _Bound,
    until: _Bound,
) -> Response:
    seconds = float(interval)
    if not MIN_HISTOGRAM_SECONDS <= seconds <= MAX_HISTOGRAM_SECONDS:
        allowed = f"{MIN_HISTOGRAM_SECONDS} to {MAX_HISTOGRAM_SECONDS:.0f} seconds"
        raise FieldError(f"got {interval}; allowed: {allowed}", "interval")
    for parameter_name in ("by_label", "time_zone", "last"):
        if getattr(parameters, parameter_name) != getattr(_CountParameters, parameter_name):
            raise FieldError("needs an interval with a unit, such as hour or 15min", parameter_name)
    event_filter = event_filter._replace(
        since=convert_time_bound(since, "since"), until=convert_time_bound(until, "until")
    )
    table: Table[EventCount] = Table(
        ExactColumn(
            "start", getter=lambda item: item.start if event_filter.job else format_utc(item.start)
        ),
        *map(TextColumn, ("source", "type", "name", "direction")),
        IntegerColumn("count"),
        TextColumn("label"),
    )

    def render_histogram() -> Response:
        items = store.run_query_blocking(counts.list_event_counts, event_filter, seconds)
        return build_counts_response(table, items, seconds, parameters.format)

    await store.run_query(check_event_filter, event_filter)
    return await store.run_in_reader(render_histogram)
