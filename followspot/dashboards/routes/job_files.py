"""Routes for the files that a job's sinks have written."""

import asyncio

from fastapi import APIRouter
from fastapi.responses import FileResponse

from followspot.dashboards.parameters import FileNamePath, JobDep, ServiceDep
from followspot.dashboards.responses import describe_content
from followspot.dashboards.schemas import JobFile
from followspot.errors import FieldError, NotFoundError

router = APIRouter(prefix="/jobs/{id}/files", tags=["files"])


@router.get("")
async def list_files(service: ServiceDep, job: JobDep) -> list[JobFile]:
    """List the files that the job's sinks have written."""
    await service.correction_manager.files.wait_for_files(job.id, None)
    resolver = service.workspace.get_path_resolver(job.id)
    paths = await asyncio.to_thread(resolver.list_output_files)
    return [
        JobFile(
            path=path.relative_to(resolver.output_directory).as_posix(), bytes=path.stat().st_size
        )
        for path in paths
    ]


@router.get(
    "/{path:path}",
    response_class=FileResponse,
    responses=describe_content("application/octet-stream"),
)
async def get_file(service: ServiceDep, job: JobDep, path: FileNamePath) -> FileResponse:
    """Download one of the job's files, once it includes every correction."""
    with FieldError.prefix_keys("path"):
        resolved_path = service.workspace.get_path_resolver(job.id).resolve_output(path)
    await service.correction_manager.files.wait_for_files(job.id, resolved_path)
    if not resolved_path.is_file():
        raise NotFoundError("there is no such file", "path")
    return FileResponse(resolved_path, filename=resolved_path.name)
