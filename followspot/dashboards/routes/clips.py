"""Routes for one event of a camera or a recording, and for the video around it."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from followspot.dashboards.exports import build_event_objects
from followspot.dashboards.parameters import ServiceDep
from followspot.dashboards.responses import describe_content
from followspot.dashboards.schemas import Marking, ResponseModel, StoredEvent
from followspot.errors import ConflictError, NotFoundError
from followspot.operators.clips.rendering import ClipSpec
from followspot.operators.clips.settings import MAX_MARGIN_SECONDS, ClipStyle
from followspot.pipeline.service.event_clips import EventClip, Margins, find_event_clip
from followspot.pipeline.store.event_lookup import EventContext, get_event_context
from followspot.pipeline.store.sql import MAX_KEY
from followspot.types import format_utc

MarginQuery = Annotated[
    float | None,
    Query(ge=0, le=MAX_MARGIN_SECONDS, description="In seconds. By default, the source's setting."),
]
StyleQuery = Annotated[
    ClipStyle,
    Query(
        description="`plain` plays in browsers, and `original` keeps the codec. `annotated` shows "
        "the box, path, line and clock. `blurred` leaves only the event's target sharp."
    ),
]
StreamQuery = Annotated[
    bool, Query(description="Send a clip that needs encoding while it is being encoded.")
]

# The `int` convertor leaves `/events/counts` to its own route.
router = APIRouter(prefix="/events/{id:int}", tags=["results"])


class ClipTrajectoryPoint(ResponseModel):
    time: float
    box: list[float] | None
    """x, y, w, h in pixels. Null while the target is lost."""


class ClipDescription(ResponseModel):
    url: str
    since: float
    """The source time at which the clip starts, in seconds."""
    until: float
    is_complete: bool
    """False while its last seconds are still being recorded or tracked."""
    start_utc: str | None
    """The clock time at which the source's time is 0."""
    width: int
    height: int
    markings: list[Marking]
    """The event's line or zone, or else all of them, as they were at the event."""
    trajectory: list[ClipTrajectoryPoint]
    """The rows of the event's target."""


class EventDetails(StoredEvent):  # type: ignore[misc]
    clip: ClipDescription | None
    no_clip_reason: str | None


async def _get_event(
    service: ServiceDep, event_id: Annotated[int, Path(alias="id", ge=0, le=MAX_KEY)]
) -> EventContext:
    return await service.store.run_query(get_event_context, event_id)


EventDep = Annotated[EventContext, Depends(_get_event)]


@router.get("")
async def get_event(
    service: ServiceDep, context: EventDep, before: MarginQuery = None, after: MarginQuery = None
) -> EventDetails:
    """Return one event, with what a player needs to draw on its clip."""
    (fields,) = build_event_objects([context.record])
    try:
        clip = await find_event_clip(service, context, Margins(before, after))
    except (NotFoundError, ConflictError) as error:
        reason = service.workspace.relativize_paths(str(error))
        return EventDetails(**fields, clip=None, no_clip_reason=reason)
    return EventDetails(**fields, clip=_describe_clip(fields["id"], clip), no_clip_reason=None)


@router.get("/clip", response_class=Response, responses=describe_content("video/mp4"))
async def get_event_clip(
    service: ServiceDep,
    context: EventDep,
    style: StyleQuery = "plain",
    before: MarginQuery = None,
    after: MarginQuery = None,
    stream: StreamQuery = False,
) -> Response:
    """Return the video around an event as MP4, without audio. Range requests are supported.

    `X-Time` is the source time at which the video starts. A streamed response has `X-Fragmented`,
    and ignores `Range`.
    """
    if style == "blurred" and context.record.event.target is None:
        raise ConflictError("this event has no target to leave sharp", "style")
    spec = (await find_event_clip(service, context, Margins(before, after))).spec
    clip = service.clip_cache.request_clip(context.source.id, _apply_style(spec, style))
    if stream and (file := await clip.open_stream()):
        headers = {"X-Time": f"{spec.since:.6f}", "X-Fragmented": "true"}
        return StreamingResponse(clip.follow_stream(file), headers=headers, media_type="video/mp4")
    # Other requests may be waiting for the same clip.
    start_time = await asyncio.shield(clip.task)
    return FileResponse(
        clip.path,
        headers={"X-Time": f"{start_time:.6f}"},
        media_type="video/mp4",
        filename=f"event-{context.record.key.id}-{style}.mp4",
        content_disposition_type="inline",
    )


def _apply_style(spec: ClipSpec, style: ClipStyle) -> ClipSpec:
    """Return `spec` in `style`, without what that ignores, so that more requests share a clip."""
    if style in ("original", "plain"):
        return replace(spec, style=style, observations=(), shapes=())
    return replace(spec, style=style)


def _describe_clip(event_id: int, clip: EventClip) -> ClipDescription:
    spec = clip.spec
    width, height = spec.size
    return ClipDescription(
        url=f"/v1/events/{event_id}/clip",
        since=round(spec.since, 6),
        until=round(spec.until, 6),
        is_complete=clip.is_complete,
        start_utc=format_utc(spec.origin),
        width=width,
        height=height,
        markings=[Marking(**shape._asdict()) for shape in spec.shapes],
        trajectory=[
            ClipTrajectoryPoint(time=row.time, box=list(row.box) if row.box else None)
            for row in spec.observations
        ],
    )
