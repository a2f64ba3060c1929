"""The health of a camera, or of a job's live source, as the API reports it."""

from typing import Self

from pydantic import BaseModel, ConfigDict

from followspot.pipeline.service.health import HealthState, LiveHealth
from followspot.types import format_utc


class Health(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)
    state: HealthState
    """Only `running` means that frames are being tracked."""
    reason: str | None
    since: str
    """When its video began or ended, or when it was paused."""
    retry_at: str | None
    """When a failed camera is next started."""

    @classmethod
    def from_live_health(cls, health: LiveHealth) -> Self:
        return cls(
            state=health.state,
            reason=health.reason,
            since=str(format_utc(health.since)),
            retry_at=format_utc(health.retry_time),
        )
