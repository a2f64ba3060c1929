"""The settings of a camera resource, and their conversion to a one-source plan."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import Field, StrictBool, ValidationError

from followspot.errors import FieldError
from followspot.io.urls import Address
from followspot.operators.base import Messenger
from followspot.operators.clips.settings import ClipSettings
from followspot.operators.sources.packet_receiver import CAMERA_SCHEMES
from followspot.operators.sources.start_time import load_time_zone
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.paths import PathResolver
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.plan_builder import build_plan
from followspot.pipeline.config.schema import (
    MAX_OPERATORS,
    MAX_SINKS,
    AnyOperator,
    AnySink,
    FrameRate,
    SourceName,
    Spec,
    Text,
    TimeoutSeconds,
)
from followspot.pipeline.config.task import Placement
from followspot.pipeline.config.validation_errors import translate_validation_errors
from followspot.trackers.settings import Settings

_SOURCE_KEYS = (
    "name", "uri", "time_zone", "analysis_fps", "timeout_seconds", "ca_file", "verify_tls",
    "hardware_decoder",
)  # fmt: skip
_PIPELINE_KEYS = ("name", "tracker", "placement", "operators", "sinks")


class CameraSpec(Spec):
    name: SourceName
    """Unique, ignoring case."""
    uri: Text = Field(repr=False)
    """An rtsp, rtsps, http or https URL."""
    enabled: StrictBool = True
    """False pauses the camera."""
    time_zone: Text | None = None
    """The zone of its counts' hours and days, such as Europe/Paris. By default UTC."""
    analysis_fps: FrameRate | None = None
    hardware_decoder: Text | None = None
    timeout_seconds: TimeoutSeconds | None = None
    """How long it may send no video before it is connected again."""
    ca_file: Text | None = None
    verify_tls: bool = True
    tracker: Settings = Settings()
    placement: Placement = "auto"
    operators: list[AnyOperator] = Field(default=[], max_length=MAX_OPERATORS)
    sinks: list[AnySink] = Field(default=[], max_length=MAX_SINKS)
    """Only the sinks that send events, such as `webhook` and `mqtt`."""
    clips: ClipSettings | None = None
    """Which events have their video kept. Null keeps none."""


def validate_camera(settings: Any) -> CameraSpec:
    """Validate a camera's parsed JSON, raising FieldError if it is invalid. This opens no file."""
    try:
        spec = CameraSpec.model_validate(settings)
    except ValidationError as error:
        raise translate_validation_errors(error.errors(), CameraSpec) from None
    with FieldError.prefix_keys("uri"):
        Address.from_url(spec.uri, CAMERA_SCHEMES)
    if spec.time_zone:
        with FieldError.prefix_keys("time_zone"):
            load_time_zone(spec.time_zone)
    for index, operator in enumerate(spec.operators):
        if operator.sources is not None:
            raise FieldError("a camera is one source; omit this key", "operators", index, "sources")
    for index, sink in enumerate(spec.sinks):
        if not isinstance(sink, Messenger):
            message = (
                "a camera has no end, so it writes no files; request its events, counts or "
                "trajectories with format=csv, or set clips"
            )
            raise FieldError(message, "sinks", index, "type")
    return spec


def build_camera_document(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the pipeline document that is equivalent to a camera's valid `settings`."""
    source = {key: settings[key] for key in _SOURCE_KEYS if key in settings}
    return {key: settings[key] for key in _PIPELINE_KEYS if key in settings} | {"sources": [source]}


def build_camera_plan(settings: Mapping[str, Any], resolver: PathResolver) -> Plan:
    """Return the plan of a camera, which has one task. Raise FieldError for invalid `settings`."""
    spec = validate_camera(settings)
    with flatten_source_errors():
        plan = build_plan(validate_pipeline(build_camera_document(settings)), resolver)
    task = replace(plan.tasks[spec.name], clips=spec.clips)
    return replace(plan, tasks={spec.name: task})


@contextmanager
def flatten_source_errors() -> Iterator[None]:
    """Convert the key paths of a camera's document, such as `sources[0].uri`, to its own keys."""
    try:
        yield
    except FieldError as error:
        if error.keys[:1] != ("sources",):
            raise
        raise type(error)(str(error), *error.keys[2:]) from None
