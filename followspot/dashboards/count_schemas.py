"""The JSON schemas of counts."""

from typing import get_type_hints

from pydantic import create_model

from followspot.dashboards.schemas import ResponseModel
from followspot.operators.counts.table import CountRow

_CountFields = create_model("CountFields", __base__=ResponseModel, **get_type_hints(CountRow))


class ClockCount(_CountFields):  # type: ignore[valid-type, misc]
    """One series of one source, in one interval of the clock.

    `start` and `end` are local times with their UTC offset, or seconds if the video has no date.
    `count` is null without video. For the type `occupancy` it is the maximum number of targets
    inside at once. `coverage` is the fraction of the interval in which the series was counted.
    """


class ClockCounts(ResponseModel):
    """The table of counts. Every series has a row in every interval."""

    interval: str
    items: list[ClockCount]


class Count(ResponseModel):
    start: float | str
    """The start of the interval: a source's `time` within a job, and UTC across jobs."""
    source: str
    type: str
    name: str | None
    direction: str | None
    count: int
    label: str | None


class CountHistogram(ResponseModel):
    """A histogram of events, for an `interval` in seconds. Empty intervals are omitted."""

    interval: float
    items: list[Count]
