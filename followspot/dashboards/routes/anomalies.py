"""The route that lists the intervals in which a job's tracks should be reviewed."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from followspot.dashboards.pagination import CursorQuery, LimitQuery, format_cursor, parse_cursor
from followspot.dashboards.parameters import JobDep, NameQuery, ServiceDep, SourceDep
from followspot.dashboards.schemas import Page, ResponseModel
from followspot.pipeline.service.corrections.anomalies import (
    Anomaly,
    AnomalyType,
    remove_reviewed_anomalies,
    scan_anomalies,
)
from followspot.pipeline.store.filter_validation import check_target_name

router = APIRouter(tags=["corrections"])


class TrackAnomaly(ResponseModel):
    type: AnomalyType
    target: str
    other: str | None
    """The second target of a close pass."""
    frame: int
    """The frame with the highest severity, to which `time` and `box` refer."""
    time: float
    box: list[float]
    since: float
    until: float
    severity: float
    """From 0 to 1."""


@router.get("/jobs/{id}/anomalies")
async def list_anomalies(
    service: ServiceDep,
    job: JobDep,
    source: SourceDep,
    target: NameQuery = None,
    anomaly_type: Annotated[AnomalyType | None, Query(alias="type")] = None,
    limit: LimitQuery = 1000,
    cursor: CursorQuery = None,
) -> Page[TrackAnomaly]:
    """List re-detections, close passes and low scores by `since`, except those with a keyframe.

    Each request scans a bounded number of rows, so a page that is not the last can be short.
    """
    if target is not None:
        await service.store.run_query(check_target_name, [source], target)
    since, skipped_count = parse_cursor(cursor, [float, int]) if cursor else (0.0, 0)
    page = await asyncio.to_thread(scan_anomalies, service.store, source, since)
    keyframes = await service.correction_manager.list_keyframes(job, source, None)
    anomalies = [
        anomaly
        for anomaly in remove_reviewed_anomalies(page.anomalies, keyframes, source.fps or 0)
        if anomaly_type in (None, anomaly.type)
        and target in (None, anomaly.row.target, anomaly.other)
    ]
    start = max(skipped_count, 0)
    end = start + limit
    next_cursor = None if page.next_time is None else format_cursor([page.next_time, 0])
    if end < len(anomalies):
        # Several anomalies can start in one frame, so the cursor counts those already returned.
        next_time = anomalies[end].first_row.time
        tie_count = sum(anomaly.first_row.time == next_time for anomaly in anomalies[:end])
        next_cursor = format_cursor([next_time, tie_count])
    return Page(items=list(map(_describe_anomaly, anomalies[start:end])), next_cursor=next_cursor)


def _describe_anomaly(anomaly: Anomaly) -> TrackAnomaly:
    return TrackAnomaly(
        type=anomaly.type,
        target=anomaly.row.target,
        other=anomaly.other,
        frame=anomaly.row.frame,
        time=anomaly.row.time,
        box=list(anomaly.row.box or ()),
        since=anomaly.first_row.time,
        until=anomaly.last_row.time,
        severity=round(anomaly.severity, 3),
    )
