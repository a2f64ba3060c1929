"""Builds a camera's status from its stored state and its runner's in-memory state."""

from typing import Any

from pydantic import Field

from followspot.dashboards.count_schemas import ClockCount
from followspot.dashboards.health import Health
from followspot.dashboards.job_status import build_receiver_status, build_warnings
from followspot.dashboards.schemas import ReceiverStatus, ResponseModel, ResultWarning
from followspot.operators.clips.settings import ClipSettings
from followspot.pipeline.config.camera_secrets import mask_secrets
from followspot.pipeline.config.task import Placement
from followspot.pipeline.service.camera_runner import CameraRunner
from followspot.pipeline.service.health import get_last_frame_utc
from followspot.pipeline.service.service import Service
from followspot.pipeline.store.camera_summaries import CameraSummary, list_camera_summaries
from followspot.types import format_utc


class Camera(ResponseModel):
    id: str
    name: str
    uri: str
    """With `***` for its password, and for its path and query. An edit can echo these."""
    enabled: bool = True
    time_zone: str | None = None
    analysis_fps: float | None = None
    hardware_decoder: str | None = None
    timeout_seconds: float | None = None
    ca_file: str | None = None
    verify_tls: bool = True
    tracker: dict[str, Any] = Field(default_factory=dict)
    placement: Placement = "auto"
    operators: list[dict[str, Any]] = Field(default_factory=list)
    sinks: list[dict[str, Any]] = Field(default_factory=list)
    """With their secrets masked, as in `uri`."""
    clips: ClipSettings | None = None
    health: Health
    created: str
    revision: int
    """Increases with each edit."""
    applied_revision: int
    """Equals `revision` once the latest edit has taken effect."""
    width: int | None
    """The size of its first frame, which all coordinates refer to."""
    height: int | None
    frame: int | None
    """The index of the last frame tracked."""
    time: float | None
    """The time of the last frame tracked, in seconds from `start_utc`."""
    start_utc: str | None
    last_frame_utc: str | None
    frames: int
    """The number of frames tracked."""
    fps: float
    """Frames tracked per second, over the last 3 seconds."""
    lag_seconds: float | None
    dropped_frames: int
    reconnects: int
    warnings: list[ResultWarning]
    receivers: list[ReceiverStatus]
    recent_counts: list[ClockCount]
    """The counts of the current day in its time zone, for all classes together."""


class CameraList(ResponseModel):
    items: list[Camera]


async def get_camera_status(service: Service, camera_id: str) -> Camera:
    """Return the camera's status, or raise NotFoundError."""
    (summary,) = await service.store.run_query(list_camera_summaries, camera_id)
    return _build_status(service, summary, service.camera_manager.get_runner(camera_id))


async def list_camera_statuses(service: Service) -> list[Camera]:
    """Return the status of every camera, by name."""
    runners = service.camera_manager.runners
    return [
        _build_status(service, summary, runners[summary.camera.id])
        for summary in await service.store.run_query(list_camera_summaries, None)
        if summary.camera.id in runners
    ]


def _build_status(service: Service, summary: CameraSummary, runner: CameraRunner) -> Camera:
    camera = summary.camera
    source = summary.source
    supervisor = runner.supervisor
    health = runner.get_health()
    lag = supervisor.lag if supervisor and health.state == "running" else None
    return Camera(
        **mask_secrets(camera.settings),
        id=camera.id,
        health=Health.from_live_health(health),
        created=str(format_utc(camera.created)),
        revision=camera.revision,
        applied_revision=min(runner.applied_revision, camera.revision),
        width=source.width,
        height=source.height,
        frame=source.frame,
        time=source.time,
        start_utc=format_utc(source.origin),
        last_frame_utc=format_utc(get_last_frame_utc(source)),
        frames=source.frames,
        fps=round(supervisor.fps, 1) if supervisor else 0.0,
        lag_seconds=None if lag is None else round(lag, 3),
        dropped_frames=source.dropped_frames,
        reconnects=source.reconnects,
        warnings=build_warnings(service, source),
        receivers=[build_receiver_status(service, receiver) for receiver in summary.receivers],
        recent_counts=[ClockCount(**row._asdict()) for row in summary.daily_counts],
    )
