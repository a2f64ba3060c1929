"""Builds a job's status from its stored state and, while it runs, its in-memory state."""

from dataclasses import asdict
from typing import cast, get_args

from followspot.dashboards.health import Health
from followspot.dashboards.schemas import (
    Job,
    ReceiverStatus,
    ResultWarning,
    SourceState,
    SourceStatus,
)
from followspot.pipeline.service.health import HealthState
from followspot.pipeline.service.service import Service
from followspot.pipeline.service.source_supervisor import StoredSourceSupervisor
from followspot.pipeline.store import jobs
from followspot.pipeline.store.deliveries import ReceiverRecord
from followspot.pipeline.store.jobs import JobSummary
from followspot.pipeline.store.sources import SourceRecord
from followspot.types import format_utc


async def get_job_status(service: Service, job_id: str) -> Job:
    """Return the job's status with all of its sources, or raise NotFoundError."""
    return build_job_status(service, await service.store.run_query(jobs.get_job_summary, job_id))


def build_job_status(service: Service, summary: JobSummary) -> Job:
    job = summary.job
    running_job = service.job_manager.running_jobs.get(job.id)
    supervisors = running_job.sources if running_job else {}
    active_sources = [source for source in supervisors.values() if source.has_worker]
    lags = [source.lag for source in active_sources if source.lag is not None]
    # On a full disk, a job's failure is known only in memory.
    unstored_error = running_job.error if running_job else None
    healths = {
        name: Health.from_live_health(supervisor.get_health(job.created))
        for name, supervisor in supervisors.items()
        if supervisor.task.source.live and not supervisor.has_ended
    }
    return Job(
        id=job.id,
        name=job.name,
        state="failed" if unstored_error else job.state,
        error=unstored_error or _format_error(service, job.error),
        created=str(format_utc(job.created)),
        finished=format_utc(job.finished),
        health=max(healths.values(), key=_get_severity, default=None),
        fps=round(sum(source.fps for source in active_sources), 1),
        lag_seconds=round(max(lags), 3) if lags else None,
        sources=[
            _build_source_status(
                service, source, supervisors.get(source.name), healths.get(source.name)
            )
            for source in summary.sources
        ],
        warnings=[
            warning
            for source in summary.sources_with_warnings
            for warning in build_warnings(service, source)
        ],
        undelivered_events=sum(receiver.pending_count for receiver in summary.receivers),
        refused_events=sum(receiver.refused_count for receiver in summary.receivers),
        receivers=[build_receiver_status(service, receiver) for receiver in summary.receivers],
        **asdict(summary.totals),
    )


def _get_severity(health: Health) -> int:
    return get_args(HealthState).index(health.state)


def _build_source_status(
    service: Service,
    source: SourceRecord,
    supervisor: StoredSourceSupervisor | None,
    health: Health | None,
) -> SourceStatus:
    state: SourceState = source.state
    fps = 0.0
    lag_seconds = None
    if supervisor and source.state == "running":
        state = cast(SourceState, supervisor.state)
        fps = round(supervisor.fps, 1)
        lag_seconds = None if supervisor.lag is None else round(supervisor.lag, 3)
    return SourceStatus(
        name=source.name,
        live=source.live,
        state=state,
        error=_format_error(service, source.error),
        progress=source.progress,
        frames=source.frames,
        frame=source.frame,
        time=source.time,
        fps=fps,
        lag_seconds=lag_seconds,
        dropped_frames=source.dropped_frames,
        reconnects=source.reconnects,
        width=source.width,
        height=source.height,
        start_utc=format_utc(source.origin),
        health=health,
        warnings=build_warnings(service, source),
    )


def build_warnings(service: Service, source: SourceRecord) -> list[ResultWarning]:
    return [
        ResultWarning(
            source=source.name,
            message=service.workspace.relativize_paths(warning.message),
            incomplete=warning.is_incomplete,
        )
        for warning in source.warnings
    ]


def build_receiver_status(service: Service, receiver: ReceiverRecord) -> ReceiverStatus:
    return ReceiverStatus(
        type=receiver.kind,
        address=receiver.address,
        undelivered_events=receiver.pending_count,
        delivered_events=receiver.delivered_count,
        refused_events=receiver.refused_count,
        error=_format_error(service, receiver.error),
    )


def _format_error(service: Service, error: str | None) -> str | None:
    return error and service.workspace.relativize_paths(error)
