"""Routes that store and delete uploaded files."""

import errno
import os
import secrets
import shutil
import unicodedata
from pathlib import Path
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request

from followspot.dashboards.media_entries import MediaEntry, describe_file
from followspot.dashboards.middleware.body_limit import MAX_UPLOAD_BYTES
from followspot.dashboards.parameters import FileNamePath, ServiceDep
from followspot.dashboards.schemas import ResponseModel
from followspot.errors import ConflictError, DiskFullError, FieldError, InputError, NotFoundError
from followspot.io.atomic import sync_file, write_atomically
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.paths import UPLOAD_PREFIX
from followspot.pipeline.service.service import Service

MIN_FREE_BYTES = 256 * 2**20
"""The disk space that an upload must leave for running jobs."""
MAX_NAME_BYTES = 150
MIN_PREVIEW_SIDE = 16

router = APIRouter(prefix="/uploads", tags=["files"])


class UploadLimit(ResponseModel):
    max_bytes: int
    """The size of the largest file that would be accepted now."""


@router.get("")
async def get_upload_limit(service: ServiceDep) -> UploadLimit:
    """Return the limit on the next upload. A rejection during one can look like a network error."""
    return UploadLimit(max_bytes=min(_get_available_bytes(service), MAX_UPLOAD_BYTES))


@router.post(
    "/{name}",
    name="upload",
    status_code=201,
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}},
)
async def create_upload(
    service: ServiceDep,
    name: FileNamePath,
    request: Request,
    require_video: Annotated[
        bool, Query(description="Reject and discard a file that cannot be decoded as video.")
    ] = False,
) -> MediaEntry:
    """Store the body as a new file, never replacing one. Use the returned `uri` in a pipeline."""
    safe_name = _sanitize_file_name(name)
    path = service.workspace.data_directory / "uploads" / f"{secrets.token_hex(3)}-{safe_name}"
    max_bytes = _get_available_bytes(service)
    try:
        with write_atomically(path) as temporary_path:
            await _save_body(request, temporary_path, max_bytes)
            # Otherwise `write_atomically` would block the event loop while it flushes the file.
            await anyio.to_thread.run_sync(sync_file, temporary_path)
    except OSError as error:
        raise DiskFullError(f"the upload cannot be stored: {error.strerror}") from None
    if require_video:
        # The file must have its final name, because FFmpeg detects some formats by their suffix.
        await _delete_unless_video(service, path, safe_name)
    return describe_file(path, UPLOAD_PREFIX + path.name)


@router.delete("/{name}", status_code=204)
async def delete_upload(service: ServiceDep, name: FileNamePath) -> None:
    """Delete an uploaded file, unless a queued or running job reads it."""
    with FieldError.prefix_keys("name"):
        path = service.workspace.get_path_resolver().resolve_input(UPLOAD_PREFIX + name)
    if not path.is_file():
        raise NotFoundError("there is no such file", "name")
    for job in service.job_manager.running_jobs.values():
        if any(path in task.source.files for task in job.plan.tasks.values()):
            message = f"the job {job.plan.name!r:.80} is reading this file; stop it first"
            raise ConflictError(message, "name")
    path.unlink()


def _get_available_bytes(service: Service) -> int:
    return max(shutil.disk_usage(service.workspace.data_directory).free - MIN_FREE_BYTES, 0)


async def _delete_unless_video(service: Service, path: Path, name: str) -> None:
    """Delete `path`, and raise an InputError that calls it `name`, if it has no decodable frame."""
    recording = Recording((path,), allow_playlists=False)
    try:
        await service.media_client.read_preview(recording, 0, 0.0, MIN_PREVIEW_SIDE)
    except InputError as error:
        path.unlink(missing_ok=True)
        raise InputError(str(error).replace(str(path), name)) from None


def _sanitize_file_name(name: str) -> str:
    """Replace unsafe characters, and truncate from the start, which preserves the suffix."""
    # macOS decomposes accents. Other combining marks, such as Hindi vowels, have no composed form.
    safe_name = "".join(
        char if unicodedata.category(char)[0] in "LMN" or char in " .()-" else "_"
        for char in unicodedata.normalize("NFC", name)
    ).strip(" .")
    return safe_name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore")


async def _save_body(request: Request, path: Path, max_bytes: int) -> None:
    """Write the body to `path`. Raise ENOSPC if its declared or written size is over the limit."""
    declared_bytes = int(request.headers.get("content-length", 0))
    async with await anyio.open_file(path, "wb") as file:
        async for chunk in request.stream():
            if max(declared_bytes, await file.tell()) > max_bytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            await file.write(chunk)
