"""Routes that correct a job's tracks, list the corrections and keyframes, and undo them."""

import time
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Path, Query, Response
from pydantic import model_validator

from followspot.dashboards.pagination import (
    CursorQuery,
    LimitQuery,
    format_cursor,
    parse_integer_cursor,
    split_page,
)
from followspot.dashboards.parameters import JobDep, NameQuery, ServiceDep, SourceDep
from followspot.dashboards.schemas import Page, ResponseModel
from followspot.errors import FieldError
from followspot.io.keyframes import Keyframe
from followspot.pipeline.config.schema import BoxValues, FrameIndex, Spec, Text
from followspot.pipeline.service.service import Service
from followspot.pipeline.store import corrections, sources
from followspot.pipeline.store.corrections import (
    CorrectionRecord,
    CorrectionRequest,
    CorrectionState,
    CorrectionType,
)
from followspot.pipeline.store.filter_validation import check_target_name
from followspot.pipeline.store.jobs import JobRecord
from followspot.pipeline.store.sql import MAX_KEY, UNFINISHED_STATES
from followspot.types import Box, format_utc

DEFAULT_WAIT_SECONDS = 30
_REQUIRED_KEYS = {"rename": {"name"}, "merge": {"other"}, "split": {"frame"}, "delete": set()}

router = APIRouter(tags=["corrections"])

CorrectionIdPath = Annotated[int, Path(alias="correction", ge=1, le=MAX_KEY)]
WaitQuery = Annotated[
    float, Query(ge=0, le=600, description="Seconds to wait for the correction to be applied.")
]


class NewKeyframe(Spec):
    source: Text | None = None
    """Required if the job has several sources."""
    frame: FrameIndex
    box: BoxValues | None
    """Null means that the target is absent until its next keyframe."""
    backward: bool = False
    """Also track before the target's first row."""
    create: bool = False
    """Start a new target with this name."""


class NewCorrection(Spec):
    source: Text | None = None
    """Required if the job has several sources."""
    type: Literal["rename", "merge", "split", "delete"]
    target: Text
    name: Text | None = None
    """The new name. That of a split is by default the target's, with a suffix."""
    other: Text | None = None
    """The target that a merge absorbs."""
    frame: FrameIndex | None = None
    """The first frame that a split gives to the new target."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for key in ("name", "other", "frame"):
            is_required = key in _REQUIRED_KEYS[self.type]
            is_allowed = is_required or (self.type, key) == ("split", "name")
            if is_required and getattr(self, key) is None:
                raise FieldError(f"this key is required for a {self.type}", key)
            if not is_allowed and getattr(self, key) is not None:
                raise FieldError(f"this key does not apply to a {self.type}", key)
        return self


class Correction(ResponseModel):
    id: int | None
    """Null for a running camera's keyframe, which is not listed and cannot be undone."""
    source: str
    type: CorrectionType
    state: CorrectionState
    target: str
    frame: int | None
    box: list[float] | None
    name: str | None
    other: str | None
    since: float | None
    """With `until`, the span of `time` in which rows were replaced."""
    until: float | None
    tracked_frames: int
    error: str | None
    can_undo: bool
    """False while a later correction involves one of its targets."""
    created: str


class TargetKeyframe(ResponseModel):
    target: str
    frame: int
    box: list[float] | None


_PENDING_RESPONSE: dict[int | str, dict[str, object]] = {
    202: {"model": Correction, "description": "The correction is still pending"}
}


@router.post(
    "/jobs/{id}/targets/{target:path}/keyframes", status_code=201, responses=_PENDING_RESPONSE
)
@router.post(
    "/cameras/{id}/targets/{target:path}/keyframes", status_code=201, name="add_camera_keyframe"
)
async def add_keyframe(
    service: ServiceDep,
    job: JobDep,
    target: Annotated[str, Path(max_length=200)],
    body: NewKeyframe,
    response: Response,
    wait: WaitQuery = DEFAULT_WAIT_SECONDS,
) -> Correction:
    """Put a target at `box` in `frame`, and track it in both directions until it rejoins its rows.

    On a running camera, the target continues from the keyframe, and its earlier rows stay.
    """
    request = CorrectionRequest(
        "keyframe",
        target,
        body.frame,
        Box.of(body.box) if body.box else None,
        tracks_backward=body.backward,
        creates_target=body.create,
    )
    return await _submit_correction(service, job, body.source, request, wait, response)


@router.get("/jobs/{id}/keyframes")
async def list_keyframes(
    service: ServiceDep,
    job: JobDep,
    source: SourceDep,
    target: NameQuery = None,
    limit: LimitQuery = 1000,
    cursor: CursorQuery = None,
) -> Page[TargetKeyframe]:
    """List a source's keyframes by target and frame, including those of its pipeline."""
    if target is not None:
        await service.store.run_query(check_target_name, [source], target)
    start = max(parse_integer_cursor(cursor, default=0), 0)
    end = start + limit
    keyframes = await service.correction_manager.list_keyframes(job, source, target)
    items = [
        TargetKeyframe(target=name, frame=frame, box=list(box) if box else None)
        for name, box, frame in keyframes[start:end]
    ]
    return Page(items=items, next_cursor=format_cursor([end]) if end < len(keyframes) else None)


@router.post("/jobs/{id}/corrections", status_code=201, responses=_PENDING_RESPONSE)
async def add_correction(
    service: ServiceDep,
    job: JobDep,
    body: NewCorrection,
    response: Response,
    wait: WaitQuery = DEFAULT_WAIT_SECONDS,
) -> Correction:
    """Rename, merge, split or delete a target."""
    request = CorrectionRequest(
        body.type, body.target, body.frame, name=body.name, other=body.other
    )
    return await _submit_correction(service, job, body.source, request, wait, response)


@router.get("/jobs/{id}/corrections")
async def list_corrections(
    service: ServiceDep,
    job: JobDep,
    source: NameQuery = None,
    limit: LimitQuery = 1000,
    cursor: CursorQuery = None,
) -> Page[Correction]:
    """List the corrections of a job or of one source, the newest first."""
    store = service.store
    source_id = None
    if source is not None:
        source_id = (await store.run_query(sources.get_source, job.number, source)).id
    before_id = parse_integer_cursor(cursor, default=MAX_KEY)
    records = await store.run_query(
        corrections.list_corrections, job.number, source_id, before_id, limit + 1
    )
    page, next_cursor = split_page(records, limit, lambda record: [record.id])
    items = [_describe_correction(service, record) for record in page]
    return Page(items=items, next_cursor=next_cursor)


@router.get("/jobs/{id}/corrections/{correction}")
async def get_correction(
    service: ServiceDep, job: JobDep, correction_id: CorrectionIdPath
) -> Correction:
    """Return one correction."""
    record = await service.store.run_query(corrections.get_correction, job.number, correction_id)
    return _describe_correction(service, record)


@router.delete("/jobs/{id}/corrections/{correction}", status_code=204)
async def undo_correction(
    service: ServiceDep, job: JobDep, correction_id: CorrectionIdPath
) -> None:
    """Undo a correction, or cancel a pending one, and remove it from the list."""
    await service.correction_manager.undo_correction(job, correction_id)


async def _submit_correction(
    service: Service,
    job: JobRecord,
    source_name: str | None,
    request: CorrectionRequest,
    wait_seconds: float,
    response: Response,
) -> Correction:
    source = await service.store.run_query(sources.get_source, job.number, source_name)
    is_running_camera = source.live and (job.is_camera or source.state in UNFINISHED_STATES)
    if is_running_camera and request.type == "keyframe":
        return await _move_camera_target(service, job, source.name, request)
    record = await service.correction_manager.submit_correction(job, source, request, wait_seconds)
    if record.state != "applied":
        response.status_code = 202
    return _describe_correction(service, record)


async def _move_camera_target(
    service: Service, job: JobRecord, source_name: str, request: CorrectionRequest
) -> Correction:
    if request.tracks_backward:
        raise FieldError("a camera cannot be tracked backward", "backward")
    if request.creates_target:
        raise FieldError("add a camera's target with POST .../targets", "create")
    keyframe = Keyframe(request.target, request.box, request.frame or 0)
    await service.target_commands.add_keyframe(job.id, source_name, keyframe)
    return Correction(
        id=None,
        source=source_name,
        type="keyframe",
        state="applied",
        target=keyframe.target,
        frame=keyframe.frame,
        box=list(keyframe.box) if keyframe.box else None,
        name=None,
        other=None,
        since=None,
        until=None,
        tracked_frames=0,
        error=None,
        can_undo=False,
        created=str(format_utc(time.time())),
    )


def _describe_correction(service: Service, record: CorrectionRecord) -> Correction:
    request = record.request
    return Correction(
        id=record.id,
        source=record.source_name,
        type=request.type,
        state=record.state,
        target=request.target,
        frame=request.frame,
        box=list(request.box) if request.box else None,
        name=request.name,
        other=request.other,
        since=record.since,
        until=record.until,
        tracked_frames=service.correction_manager.get_tracked_frame_count(record),
        error=record.error and service.workspace.relativize_paths(record.error),
        can_undo=record.can_undo,
        created=str(format_utc(record.created)),
    )
