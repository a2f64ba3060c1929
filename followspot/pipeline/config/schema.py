"""The schema of a pipeline, shared by files and requests."""

import re
from dataclasses import dataclass, fields
from datetime import datetime
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal
from unicodedata import category

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from followspot import plugins
from followspot.errors import FieldError
from followspot.operators.base import FileSink, Messenger, Operator
from followspot.pipeline.config.task import Placement
from followspot.trackers.settings import MAX_TARGETS, Settings

MAX_SOURCES = 10_000
MAX_OPERATORS = 1000
MAX_SINKS = 16
MAX_FRAME_INDEX = 2**40


def _validate_source_name(name: object) -> object:
    """Accept only names that are safe as part of a file name."""
    if not isinstance(name, str):
        return name
    # `\w` excludes combining marks: the vowels of Hindi and Thai, and decomposed accents.
    letters = "".join("_" if category(char)[0] == "M" else char for char in name[:101])
    if not re.fullmatch(r"\w([\w .-]{0,98}[\w-])?", letters):
        raise ValueError("up to 100 letters, digits, spaces and . _ -, starting with no . or -")
    return name


def _validate_box_length(box: object) -> object:
    if not isinstance(box, list | tuple) or len(box) != 4:
        raise ValueError("four numbers, [x, y, w, h]")
    return box


def _parse_seconds_or_date(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        if re.fullmatch(r"\d{1,4}(:[0-5]\d){2}(\.\d+)?|\d{1,9}(\.\d+)?", value):
            return reduce(lambda total, part: 60 * total + float(part), value.split(":"), 0.0)
        return datetime.fromisoformat(value)
    except ValueError:
        raise ValueError("seconds, H:MM:SS, or a date such as 2027-01-31T08:00:00Z") from None


def _parse_date(value: object) -> object:
    if not isinstance(parsed := _parse_seconds_or_date(value), datetime):
        raise ValueError("a date and time, such as 2027-01-31T08:00:00Z")
    return parsed


Text = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
SourceName = Annotated[str, BeforeValidator(_validate_source_name)]
BoxValues = Annotated[
    list[float], Field(min_length=4, max_length=4), BeforeValidator(_validate_box_length)
]
FrameIndex = Annotated[int, Field(ge=0, le=MAX_FRAME_INDEX)]
Date = Annotated[datetime, BeforeValidator(_parse_date)]
SecondsOrDate = Annotated[
    Annotated[float, Field(ge=0, le=1e9)] | datetime, BeforeValidator(_parse_seconds_or_date)
]
FrameRate = Annotated[float, Field(ge=0.001, le=1000)]
TimeoutSeconds = Annotated[float, Field(ge=0.2, le=120)]


def _build_plugin_union(kind: plugins.PluginKind) -> Any:
    """Return the union of the installed plugins, discriminated by their registered name."""
    choices: list[Any] = []
    for name in plugins.list_plugins(kind):
        base = plugins.load_plugin(kind, name)
        tagged = type(
            base.__name__,
            (base,),
            {"__annotations__": {"type": Literal[name]}, "__doc__": base.__doc__},
        )
        choices.append(dataclass(frozen=True, kw_only=True)(tagged))
    return Annotated[reduce(or_, choices), Field(discriminator="type")]


def remove_type_tag(tagged: Any, **changes: Any) -> Any:
    """Convert a validated plugin to its original class, which an actor can import."""
    base = type(tagged).__base__
    assert base is not None
    return base(**{field.name: getattr(tagged, field.name) for field in fields(base)} | changes)


if TYPE_CHECKING:
    AnyOperator = Operator
    AnySink = FileSink | Messenger
else:
    AnyOperator, AnySink = _build_plugin_union("operators"), _build_plugin_union("sinks")


class Spec(BaseModel):
    """The base of every strictly validated input."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        str_max_length=4096,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )


class TargetSpec(Spec):
    name: Text | None = None
    """By default, its number in the list. Entries with one name are that target's keyframes."""
    box: BoxValues | None
    """x, y, w, h in pixels. Null means that the target is absent until its next keyframe."""
    frame: FrameIndex = 0


class SourceSpec(Spec):
    name: SourceName
    uri: Text = Field(repr=False)
    """A file, a directory, a glob, or a camera's rtsp, rtsps, http or https URL."""
    targets: list[TargetSpec] = Field(default=[], max_length=100 * MAX_TARGETS)
    targets_file: Text | None = None
    backward: bool = False
    """Also track each target back from its first keyframe."""
    join: bool = False
    """Treat the files as consecutive segments of one recording."""
    fps: FrameRate | None = None
    """The frame rate of a directory of images."""
    start_time: Date | None = None
    name_pattern: Text | None = None
    """Where a file's name has its start, such as %Y%m%d-%H%M%S."""
    time_zone: Text | None = None
    since: SecondsOrDate | None = None
    until: SecondsOrDate | None = None
    analysis_fps: FrameRate | None = None
    hardware_decoder: Text | None = None
    """An FFmpeg device type, such as cuda. By default, video is decoded in software."""
    skip_still: bool = False
    """Decode only key frames while nothing moves."""
    timeout_seconds: TimeoutSeconds | None = None
    """How long a camera may send no video before it is connected again."""
    ca_file: Text | None = None
    verify_tls: bool = True

    @model_validator(mode="after")
    def _check_single_start_time(self) -> "SourceSpec":
        if self.start_time and self.name_pattern:
            raise FieldError("give either start_time or name_pattern", "start_time")
        return self

    def get_time_zone(self) -> str:
        """Return `time_zone`, or else the UTC offset of `start_time`, or else UTC."""
        offset = f"{self.start_time:%:z}"[:6] if self.start_time else ""
        return self.time_zone or offset or "UTC"


class PipelineSpec(Spec):
    name: Text = "pipeline"
    sources: list[SourceSpec] = Field(min_length=1, max_length=MAX_SOURCES)
    tracker: Settings = Settings()
    placement: Placement = "auto"
    operators: list[AnyOperator] = Field(default=[], max_length=MAX_OPERATORS)
    sinks: list[AnySink] = Field(default=[], max_length=MAX_SINKS)

    def get_source_entry(self, source_name: str) -> SourceSpec:
        """Return the entry of a source. A file of a directory or glob is named ENTRY_NAME/PATH."""
        entry_name = source_name.partition("/")[0]
        return next(entry for entry in self.sources if entry.name == entry_name)

    def select_operators(self, source_name: str) -> dict[int, AnyOperator]:
        """Return the operators that apply to a source, by their index in `operators`."""
        entry_name = source_name.partition("/")[0]
        return {
            index: operator
            for index, operator in enumerate(self.operators)
            if operator.sources is None or entry_name in operator.sources
        }
