"""Routes that list and preview videos before a job exists."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import ConfigDict, Field

from followspot.dashboards.job_documents import FromJobQuery, read_job_document
from followspot.dashboards.media_entries import MediaEntry, list_media_entries
from followspot.dashboards.pagination import CursorQuery, LimitQuery, parse_integer_cursor
from followspot.dashboards.parameters import ServiceDep
from followspot.dashboards.responses import JPEG_RESPONSES, build_snapshot_response
from followspot.dashboards.schemas import Page, ResponseModel
from followspot.errors import FieldError
from followspot.io.urls import is_url
from followspot.operators.sources.base import Source
from followspot.pipeline.config.redaction import redact_secrets
from followspot.pipeline.config.schema import FrameIndex, SourceSpec, Spec, Text
from followspot.pipeline.config.sources import expand_source
from followspot.pipeline.service.service import Service

_READER_KEYS = ("uri", "join", "fps", "name_pattern", "time_zone", "ca_file", "verify_tls")
"""The keys of a job's source that determine how it is opened, and how its frames are numbered."""

router = APIRouter(tags=["files"])


class PreviewRequest(Spec):
    model_config = ConfigDict(json_schema_extra={"examples": [{"uri": "gate.mp4", "time": 2.5}]})
    uri: Text = Field(repr=False)
    time: float = Field(0, ge=0, le=1e9)
    frame: FrameIndex | None = None
    """A frame index in a recording, instead of `time`."""
    longest: int | None = Field(None, ge=16, le=8192)
    verify_tls: bool = True


class MediaDuration(ResponseModel):
    seconds: float
    """The time of the last frame."""


@router.get("/media")
async def list_media(
    service: ServiceDep,
    directory: Annotated[
        str, Query(alias="folder", max_length=4096, description="`upload:` lists the uploads.")
    ] = "",
    limit: LimitQuery = 1000,
    cursor: CursorQuery = None,
) -> Page[MediaEntry]:
    """List the subdirectories and videos in one directory of the media root, or the uploads."""
    start = max(parse_integer_cursor(cursor, default=0), 0)
    end = start + limit
    resolver = service.workspace.get_path_resolver()
    with FieldError.prefix_keys("folder"):
        entries = await asyncio.to_thread(list_media_entries, resolver, directory)
    return Page(items=entries[start:end], next_cursor=str(end) if len(entries) > end else None)


@router.get("/media/duration")
async def get_media_duration(
    service: ServiceDep,
    uri: Annotated[Text, Query(examples=["gate.mp4"])],
    from_job: FromJobQuery = None,
) -> MediaDuration:
    """Measure a recording from its packets, whatever its headers declare."""
    if is_url(uri):
        raise FieldError("a camera has no duration; give a recording", "uri")
    source = await _resolve_source(service, SourceSpec(name="preview", uri=uri), from_job)
    with FieldError.prefix_keys("uri"):
        return MediaDuration(seconds=round(await service.media_client.measure_duration(source), 6))


@router.post("/preview", name="preview", response_class=Response, responses=JPEG_RESPONSES)
async def preview_source(
    service: ServiceDep, body: PreviewRequest, from_job: FromJobQuery = None
) -> Response:
    """Return a recording's frame at `time`, or a camera's next frame, without creating a job.

    The response has a snapshot's headers, `X-Fps`, and for a recording an estimated `X-Frames`.
    """
    if body.frame is not None and body.time:
        raise FieldError("give either frame or time", "time")
    if body.frame and is_url(body.uri):
        raise FieldError("applies only to a recording", "frame")
    spec = SourceSpec(name="preview", uri=body.uri, verify_tls=body.verify_tls)
    source = await _resolve_source(service, spec, from_job)
    with FieldError.prefix_keys("uri"):
        preview = await service.media_client.read_preview(
            source, body.frame or 0, body.time, body.longest
        )
    return build_snapshot_response(
        preview.snapshot, {"X-Fps": preview.fps, "X-Frames": preview.frame_count}
    )


async def _resolve_source(service: Service, spec: SourceSpec, job_id: str | None) -> Source:
    """Return the first source of `spec`, opened as in the job `job_id` if that has the same URI."""
    if job_id is not None:
        document = await read_job_document(service, job_id)
        redacted = await asyncio.to_thread(redact_secrets, document)
        uris = [source["uri"] for source in redacted["sources"]]
        if spec.uri in uris:
            settings = document["sources"][uris.index(spec.uri)]
            reader_settings = {key: settings[key] for key in _READER_KEYS if key in settings}
            spec = SourceSpec(name=spec.name, **reader_settings)
    resolver = service.workspace.get_path_resolver()
    sources = await asyncio.to_thread(expand_source, spec, resolver, set())
    return next(iter(sources.values()))
