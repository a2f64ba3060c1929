"""The dependencies that build an event filter from query parameters."""

from typing import Annotated

from fastapi import Depends, Query

from followspot.dashboards.parameters import (
    JobDep,
    NameQuery,
    ServiceDep,
    TimeBoundQuery,
    UtcBoundQuery,
    convert_time_bound,
)
from followspot.errors import NotFoundError
from followspot.pipeline.service.service import Service
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.sources import get_source

ALL_CAMERAS = "all"

CameraQuery = Annotated[
    str | None,
    Query(
        max_length=64, description=f"A camera's id, or `{ALL_CAMERAS}` for every camera and no job."
    ),
]


async def _build_job_filter(
    service: ServiceDep,
    job: JobDep,
    source: NameQuery = None,
    type: NameQuery = None,
    name: NameQuery = None,
    target: NameQuery = None,
    label: NameQuery = None,
    since: TimeBoundQuery = None,
    until: TimeBoundQuery = None,
) -> EventFilter:
    source_ids = None
    if job.is_camera:
        source_ids = ((await service.store.run_query(get_source, job.number, source)).id,)
    return EventFilter(
        job=job.number,
        source_ids=source_ids,
        source=source,
        type=type,
        name=name,
        target=target,
        label=label,
        since=convert_time_bound(since, "since"),
        until=convert_time_bound(until, "until"),
    )


async def _build_global_filter(
    service: ServiceDep,
    camera: CameraQuery = None,
    source: NameQuery = None,
    type: NameQuery = None,
    name: NameQuery = None,
    label: NameQuery = None,
    since: UtcBoundQuery = None,
    until: UtcBoundQuery = None,
) -> EventFilter:
    return EventFilter(
        source_ids=select_camera_sources(service, camera),
        source=source,
        type=type,
        name=name,
        label=label,
        since=convert_time_bound(since, "since"),
        until=convert_time_bound(until, "until"),
    )


def select_camera_sources(service: Service, camera: str | None) -> tuple[int, ...] | None:
    """Return the source ids that the parameter `camera` selects, or None if it is omitted."""
    manager = service.camera_manager
    if camera is None:
        return None
    if camera == ALL_CAMERAS:
        return tuple(runner.camera.source for runner in manager.runners.values())
    if camera not in manager.runners:
        raise NotFoundError(f"there is no camera with the id {camera!r:.60}", "camera")
    return (manager.runners[camera].camera.source,)


JobFilterDep = Annotated[EventFilter, Depends(_build_job_filter)]
GlobalFilterDep = Annotated[EventFilter, Depends(_build_global_filter)]
