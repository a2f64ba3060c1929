"""Parameter types and dependencies that several routes share."""

from datetime import datetime
from typing import Annotated

from fastapi import Depends, Path, Query, Request
from pydantic import BeforeValidator

from followspot.errors import FieldError
from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.config.schema import Date, SecondsOrDate
from followspot.pipeline.service.service import Service
from followspot.pipeline.store import jobs, sources
from followspot.pipeline.store.jobs import JobRecord
from followspot.pipeline.store.sources import SourceRecord

JobIdPath = Annotated[str, Path(alias="id", max_length=64, examples=["5f0c1e2d3b4a"])]
FileNamePath = Annotated[str, Path(max_length=4096, examples=["gate.mp4"])]
NameQuery = Annotated[str | None, Query(max_length=4096)]


def _restore_plus_sign(value: object) -> object:
    """Restore the "+" of a UTC offset, which arrives as a space unless it was percent-encoded."""
    if isinstance(value, str) and value[-6:-5] == " " and value.count(":") > 1:
        return f"{value[:-6]}+{value[-5:]}"
    return value


TimeBoundQuery = Annotated[
    SecondsOrDate | None,
    BeforeValidator(_restore_plus_sign),
    Query(description="Seconds of the source's `time`, or a date with a UTC offset. Inclusive."),
]
UtcBoundQuery = Annotated[
    Date | None,
    BeforeValidator(_restore_plus_sign),
    Query(description="A date with a UTC offset. Inclusive."),
]


def convert_time_bound(value: float | datetime | None, parameter_name: str) -> TimeBound | None:
    """Convert the value of a query parameter. An error names `parameter_name` as its field."""
    with FieldError.prefix_keys(parameter_name):
        return None if value is None else TimeBound.from_value(value)


# The dependencies are coroutines because FastAPI would run plain functions in a thread pool.
async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_get_service)]


async def _get_job(service: ServiceDep, request: Request, job_id: JobIdPath) -> JobRecord:
    """Return the job, or under `/cameras` the one that holds the camera's history."""
    is_camera = "/cameras/{id}" in request.scope["route"].path
    return await service.store.run_query(jobs.get_job, job_id, is_camera=is_camera)


JobDep = Annotated[JobRecord, Depends(_get_job)]


async def _get_source(service: ServiceDep, job: JobDep, source: NameQuery = None) -> SourceRecord:
    return await service.store.run_query(sources.get_source, job.number, source)


SourceDep = Annotated[SourceRecord, Depends(_get_source)]
