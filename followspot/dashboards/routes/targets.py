"""Routes that add, list and drop a source's targets."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Path

from followspot.dashboards.pagination import (
    CursorQuery,
    LimitQuery,
    parse_integer_cursor,
    split_page,
)
from followspot.dashboards.parameters import JobDep, NameQuery, ServiceDep, SourceDep
from followspot.dashboards.schemas import AddedTarget, NewTarget, Page, TargetLife, TargetLifeState
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import MICROSECONDS_PER_SECOND, UNFINISHED_STATES
from followspot.pipeline.store.targets import StateChange, TargetHistory, list_target_histories
from followspot.types import Box

router = APIRouter()


@router.post("/jobs/{id}/targets", status_code=201, tags=["jobs"])
@router.post("/cameras/{id}/targets", name="add_camera_target", status_code=201, tags=["cameras"])
async def add_target(service: ServiceDep, job: JobDep, body: NewTarget) -> AddedTarget:
    """Add a target at `box` in `frame`. It is tracked from that frame up to the current one."""
    source_name, start = await service.target_commands.add_target(
        job.id, body.source, body.name, Box.of(body.box), body.frame
    )
    return AddedTarget(
        source=source_name, name=start.target, box=list(start.box), frame=start.frame
    )


@router.get("/jobs/{id}/targets", tags=["results"])
@router.get("/cameras/{id}/targets", name="list_camera_targets", tags=["results"])
async def list_targets(
    service: ServiceDep, source: SourceDep, limit: LimitQuery = 1000, cursor: CursorQuery = None
) -> Page[TargetLife]:
    """List a source's targets in order of start, with the intervals in which each was lost."""
    after_number = parse_integer_cursor(cursor, default=0)
    histories = await service.store.run_query(
        list_target_histories, source.id, after_number, limit + 1
    )
    page, next_cursor = split_page(histories, limit, lambda history: [history.target.number])
    items = [_summarize_target(history, source) for history in page]
    return Page(items=items, next_cursor=next_cursor)


@router.delete("/jobs/{id}/targets/{target:path}", status_code=204, tags=["jobs"])
@router.delete(
    "/cameras/{id}/targets/{target:path}",
    name="drop_camera_target",
    status_code=204,
    tags=["cameras"],
)
async def drop_target(
    service: ServiceDep,
    job: JobDep,
    target: Annotated[str, Path(max_length=200)],
    source: NameQuery = None,
) -> None:
    """Stop tracking a target. Its existing rows are kept."""
    await service.target_commands.drop_target(job.id, source, target)


def _summarize_target(history: TargetHistory, source: SourceRecord) -> TargetLife:
    target = history.target
    state: TargetLifeState
    if target.last is not None or source.state not in UNFINISHED_STATES:
        state = "ended"
    elif history.state_changes and history.state_changes[-1].type == "lost":
        state = "lost"
    else:
        state = "tracking"
    end_time = (source.time or 0) if target.last is None else target.last / MICROSECONDS_PER_SECOND
    return TargetLife(
        name=target.name,
        state=state,
        since=target.first / MICROSECONDS_PER_SECOND,
        until=end_time,
        lost=_compute_lost_intervals(history.state_changes, end_time),
    )


def _compute_lost_intervals(
    state_changes: Iterable[StateChange], end_time: float
) -> list[tuple[float, float]]:
    """Return (start, end) from each `lost` event to its `found` event, or else to `end_time`."""
    intervals: list[tuple[float, float]] = []
    for change in state_changes:
        if change.type == "lost":
            intervals.append((change.time, end_time))
        elif intervals:
            lost_time, _ = intervals.pop()
            intervals.append((lost_time, change.time))
    return intervals
