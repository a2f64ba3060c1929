"""Request and response bodies. The class names are public: they name the OpenAPI schemas."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, create_model

from followspot.dashboards.health import Health
from followspot.io.columns import EVENT_TABLE, ROW_TABLE, Table
from followspot.pipeline.config.schema import BoxValues, FrameIndex, Spec, Text
from followspot.pipeline.store.jobs import JobState

SourceState = Literal[
    "queued", "connecting", "running", "reconnecting", "writing", "succeeded", "failed", "stopped"
]
TargetLifeState = Literal["tracking", "lost", "ended"]


def _create_config(**example: Any) -> ConfigDict:
    """Return a model configuration that shows `example` in the OpenAPI document."""
    return ConfigDict(use_attribute_docstrings=True, json_schema_extra={"examples": [example]})


def _get_column_fields(table: Table[Any]) -> dict[str, Any]:
    return {column.name: column.annotation for column in table.columns}


class ResponseModel(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(ResponseModel):
    code: str
    message: str
    field: str | None
    """The key, parameter or header that caused the error."""


class Error(ResponseModel):
    model_config = _create_config(
        error={"code": "invalid", "message": "this key is required", "field": "sources[0].uri"}
    )
    error: Problem


class Page[T](ResponseModel):
    items: list[T]
    next_cursor: str | None
    """The `cursor` of the next page. Null on the last page."""


class ResultWarning(ResponseModel):
    source: str
    message: str
    incomplete: bool
    """Whether frames or targets are missing from the result. If not, it is informational."""


class ReceiverStatus(ResponseModel):
    type: str
    address: str
    """Without credentials."""
    undelivered_events: int
    """Events that are still to be sent."""
    delivered_events: int
    refused_events: int
    """Events that the receiver rejected as invalid, which are not sent again."""
    error: str | None


class SourceStatus(ResponseModel):
    name: str
    live: bool
    state: SourceState
    error: str | None
    progress: float | None
    frames: int
    """The number of frames tracked."""
    frame: int | None
    """The index of the last frame tracked."""
    time: float | None
    """The time of the last frame tracked, in seconds."""
    fps: float
    """Frames tracked per second, over the last 3 seconds."""
    lag_seconds: float | None
    """The time from the latest live frame's arrival to the commit of its rows."""
    dropped_frames: int
    reconnects: int
    width: int | None
    height: int | None
    start_utc: str | None
    health: Health | None
    """Null for a recording, and once the source has ended."""
    warnings: list[ResultWarning]


class Job(ResponseModel):
    id: str
    name: str
    state: JobState
    error: str | None
    created: str
    finished: str | None
    live: bool
    health: Health | None
    """That of its least healthy live source. Null if it has none that is unfinished."""
    progress: float | None
    """The mean over the job's recordings, from 0 to 1."""
    frames: int
    fps: float
    lag_seconds: float | None
    dropped_frames: int
    source_count: int
    sources: list[SourceStatus]
    """In a list of jobs, only the first 20."""
    warnings: list[ResultWarning]
    """Those of the first 20 sources that have any."""
    undelivered_events: int
    """The sum over `receivers`, as is `refused_events`."""
    refused_events: int
    receivers: list[ReceiverStatus]


class NewTarget(Spec):
    model_config = _create_config(source="gate", name="cyclist", box=[30, 200, 28, 60], frame=250)
    source: Text | None = None
    """Required if the job has several sources."""
    name: Text | None = None
    box: BoxValues
    frame: FrameIndex | None = None
    """The frame that `box` refers to, from a snapshot's `X-Frame`. By default, the latest."""


class AddedTarget(ResponseModel):
    source: str
    name: str
    box: list[float]
    frame: int


class TargetLife(ResponseModel):
    name: str
    state: TargetLifeState
    since: float
    until: float
    lost: list[tuple[float, float]]
    """The intervals of `time` in which the target was lost."""


Row = create_model(
    "Row",
    __config__=_create_config(
        source="gate", frame=3, time=0.12, utc=None, target="van", state="tracking",
        x=27.7, y=206.2, w=84.0, h=44.0, score=0.93, label="car",
    ),
    source=str,
    **_get_column_fields(ROW_TABLE),
)  # fmt: skip

StoredEvent = create_model(
    "StoredEvent",
    __config__=_create_config(
        id=7, job="5f0c1e2d3b4a", source="gate", type="crossed", frame=168, time=6.72,
        utc="2027-01-31T08:00:06.720Z", target="van", x=492.1, y=263.4, name="entrance",
        detail="rightward", seconds=None, picture="/v1/events/7/picture", label="car",
    ),
    id=int,
    job=str,
    source=str,
    **_get_column_fields(EVENT_TABLE),
    picture=str | None,
)  # fmt: skip

RowPage: Any = Page[Row]  # type: ignore[valid-type]
EventPage: Any = Page[StoredEvent]  # type: ignore[valid-type]


class Marking(ResponseModel):
    type: Literal["line", "zone"]
    name: str
    points: tuple[tuple[float, float], ...]


class JobFile(ResponseModel):
    path: str
    bytes: int
