"""The route that lists a source's lines and zones."""

from typing import Literal

from fastapi import APIRouter

from followspot.dashboards.parameters import JobDep, ServiceDep, SourceDep
from followspot.dashboards.schemas import Marking
from followspot.operators.analytics.line import Direction, Line
from followspot.operators.analytics.zone import Zone

router = APIRouter(tags=["pictures"])


class SourceMarking(Marking):
    anchor: Literal["bottom", "centre"]
    """The point of each box that is compared with the shape."""
    classes: tuple[str, ...] | None
    direction_names: dict[Direction, str] | None
    """Null for a zone."""


@router.get("/jobs/{id}/markings", name="markings")
@router.get("/cameras/{id}/markings", name="list_camera_markings")
async def list_markings(service: ServiceDep, job: JobDep, source: SourceDep) -> list[SourceMarking]:
    """List the lines and zones that apply to a source."""
    spec = await service.get_job_spec(job)
    return [
        SourceMarking(
            type="line" if isinstance(operator, Line) else "zone",
            name=operator.name,
            points=operator.points,
            anchor=operator.anchor,
            classes=operator.classes,
            direction_names=operator.direction_names if isinstance(operator, Line) else None,
        )
        for operator in spec.select_operators(source.name).values()
        if isinstance(operator, Line | Zone)
    ]
