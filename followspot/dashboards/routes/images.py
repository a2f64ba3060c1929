"""Routes that render a source: snapshots, clips and heat maps."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response

from followspot.dashboards.parameters import JobDep, JobIdPath, NameQuery, ServiceDep, SourceDep
from followspot.dashboards.responses import (
    JPEG_RESPONSES,
    build_snapshot_response,
    describe_content,
)
from followspot.errors import ConflictError, FieldError
from followspot.frame import Frame
from followspot.io.images import decode_image
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.imaging.heat_map import HeatMap
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.config.schema import MAX_FRAME_INDEX
from followspot.pipeline.service.export import iterate_stored_rows
from followspot.pipeline.store import camera_sessions
from followspot.pipeline.store.filter_validation import check_target_name
from followspot.pipeline.store.rows import RowFilter, sample_anchor_points
from followspot.pipeline.store.sources import get_source_view

MAX_CLIP_SECONDS = 30

MaxSideQuery = Annotated[
    int | None, Query(ge=16, le=8192, description="The maximum width and height, in pixels.")
]

router = APIRouter(tags=["pictures"])


@router.get(
    "/jobs/{id}/snapshot", name="snapshot", response_class=Response, responses=JPEG_RESPONSES
)
async def get_snapshot(
    service: ServiceDep,
    job: JobDep,
    source: SourceDep,
    frame: Annotated[
        int | None, Query(ge=0, le=MAX_FRAME_INDEX, description="A frame index in a recording.")
    ] = None,
    time: Annotated[
        float | None, Query(ge=0, le=1e9, description="A time in a recording, in seconds.")
    ] = None,
    longest: MaxSideQuery = None,
) -> Response:
    """Return one frame: by default, the latest whose rows are stored.

    The headers `X-Frame`, `X-Time` and `X-Utc` identify the frame. `X-Width` and `X-Height` give
    the image size that box coordinates refer to.
    """
    if frame is not None and time is not None:
        raise FieldError("give either frame or time", "time")
    is_latest = frame is None and time is None
    supervisor = service.find_supervisor(job.id, source.name)
    if is_latest and supervisor and (snapshot := await supervisor.take_snapshot(longest)):
        return build_snapshot_response(snapshot)
    if source.live and not is_latest:
        raise FieldError("live video is not recorded, so only the latest frame is shown", "frame")
    if source.live:
        raise ConflictError(f"the camera is not connected: {source.error or source.state}")

    recording = await service.get_tracked_recording(job, source)
    frame_index = source.frame if is_latest else frame
    with FieldError.prefix_keys("time" if time else "frame"):
        preview = await service.media_client.read_preview(
            recording, frame_index or 0, time or 0.0, longest
        )
    return build_snapshot_response(preview.snapshot)


@router.get("/cameras/{id}/snapshot", response_class=Response, responses=JPEG_RESPONSES)
async def get_camera_snapshot(
    service: ServiceDep, camera_id: JobIdPath, longest: MaxSideQuery = None
) -> Response:
    """Return a camera's latest frame, with the headers of a job's snapshot.

    Unless the camera is running, it is the last frame that was stored: see `X-Utc`.
    """
    runner = service.camera_manager.get_runner(camera_id)
    health = runner.get_health()
    supervisor = runner.supervisor if health.state == "running" else None
    if supervisor and (snapshot := await supervisor.take_snapshot(longest)):
        return build_snapshot_response(snapshot)
    snapshot = await service.store.run_query(camera_sessions.find_snapshot, runner.camera.source)
    if snapshot is None:
        raise ConflictError(f"the camera has had no frame yet: {health.reason or health.state}")
    if longest:
        jpeg = await asyncio.to_thread(_downscale_jpeg, snapshot.jpeg, longest)
        snapshot = snapshot._replace(jpeg=jpeg)
    return build_snapshot_response(snapshot)


@router.get(
    "/jobs/{id}/clip", name="clip", response_class=Response, responses=describe_content("video/mp4")
)
async def get_clip(
    service: ServiceDep,
    job: JobDep,
    source: SourceDep,
    since: Annotated[float, Query(ge=0, le=1e9)] = 0,
    seconds: Annotated[float, Query(gt=0, le=MAX_CLIP_SECONDS)] = 5,
    target: NameQuery = None,
) -> Response:
    """Return a segment of a recording as H.264, annotated with all boxes or those of `target`."""
    if source.live:
        raise ConflictError("live video is not recorded; request /v1/events/{id}/clip", "source")
    recording = await service.get_tracked_recording(job, source)
    if target is not None:
        await service.store.run_query(check_target_name, [source], target)
    until = since + seconds
    row_filter = RowFilter(target=target, since=TimeBound(since), until=TimeBound(until))
    observations = await asyncio.to_thread(
        list, iterate_stored_rows(service.store, source, row_filter)
    )
    with FieldError.prefix_keys("since"):
        video = await service.media_client.render_clip(recording, since, until, observations)
    return Response(video, media_type="video/mp4")


@router.get("/jobs/{id}/heat", name="heat", response_class=Response, responses=JPEG_RESPONSES)
@router.get(
    "/cameras/{id}/heat",
    name="get_camera_heat_map",
    response_class=Response,
    responses=JPEG_RESPONSES,
)
async def get_heat_map(service: ServiceDep, source: SourceDep) -> Response:
    """Return a heat map of target positions, from a sample of rows, over the first frame."""
    view = await service.store.run_query(get_source_view, source.id)
    if view is None:
        raise ConflictError("this source has had no frame yet")
    heat_map = HeatMap(view.width, view.height)
    heat_map.add_points(await service.store.run_query(sample_anchor_points, source))
    jpeg = await asyncio.to_thread(heat_map.render_overlay, view.still)
    return Response(jpeg, media_type="image/jpeg")


def _downscale_jpeg(jpeg: bytes, max_side: int) -> bytes:
    """Return `jpeg` with neither side over `max_side` pixels."""
    frame = Frame(0, 0.0, (decode_image(jpeg, "snapshot"),))
    return encode_jpeg(convert_to_bgr(frame, max_side))
