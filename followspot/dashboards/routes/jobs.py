"""Routes that create, list, stop and delete jobs."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from followspot.dashboards.job_documents import FromJobQuery, restore_job_secrets
from followspot.dashboards.job_status import build_job_status, get_job_status
from followspot.dashboards.pagination import CursorQuery, parse_integer_cursor, split_page
from followspot.dashboards.parameters import JobIdPath, ServiceDep
from followspot.dashboards.pipeline_body import PIPELINE_BODY_OPENAPI, parse_pipeline_body
from followspot.dashboards.schemas import Job, Page
from followspot.pipeline.store import jobs
from followspot.pipeline.store.sql import MAX_KEY

MAX_SOURCES_PER_LISTED_JOB = 20

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.post(
    "",
    status_code=201,
    openapi_extra=PIPELINE_BODY_OPENAPI,
    responses={200: {"model": Job, "description": "The job that this key already created"}},
)
async def create_job(
    service: ServiceDep,
    request: Request,
    response: Response,
    idempotency_key: Annotated[str | None, Header(alias="Idempotency-Key", max_length=255)] = None,
    from_job: FromJobQuery = None,
) -> Job:
    """Start a job. A repeated request with the same `Idempotency-Key` returns the same job."""
    async with parse_pipeline_body(request) as body:
        document = await restore_job_secrets(service, body, from_job)
        job, is_new = await service.job_manager.create_job(document, idempotency_key or None)
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return await get_job_status(service, job.id)


@router.get("")
async def list_jobs(
    service: ServiceDep,
    state: jobs.JobState | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    cursor: CursorQuery = None,
) -> Page[Job]:
    """List jobs, newest first."""
    summaries = await service.store.run_query(
        jobs.list_job_summaries,
        state=state,
        before_number=parse_integer_cursor(cursor, default=MAX_KEY),
        limit=limit + 1,
        source_limit=MAX_SOURCES_PER_LISTED_JOB,
    )
    page, next_cursor = split_page(summaries, limit, lambda summary: [summary.job.number])
    items = [build_job_status(service, summary) for summary in page]
    return Page(items=items, next_cursor=next_cursor)


@router.get("/{id}")
async def get_job(service: ServiceDep, job_id: JobIdPath) -> Job:
    """Return the status of a job and of all its sources."""
    return await get_job_status(service, job_id)


@router.post("/{id}/stop")
async def stop_job(service: ServiceDep, job_id: JobIdPath) -> Job:
    """Stop a job and keep its rows. A job that has already ended is unchanged."""
    await service.job_manager.stop_job(job_id)
    return await get_job_status(service, job_id)


@router.delete("/{id}", status_code=204)
async def delete_job(service: ServiceDep, job_id: JobIdPath) -> None:
    """Stop a job, and delete its rows, events and files."""
    await service.job_manager.delete_job(job_id)
