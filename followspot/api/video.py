"""`track`: tracking a recording or a camera in the calling process."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Literal, Unpack

from followspot.api.arguments import (
    PathArgument,
    TrackerOptions,
    create_settings,
    parse_integer,
    parse_keyframes,
    parse_list,
    parse_number,
    parse_operators,
    parse_path,
    require_type,
)
from followspot.api.detections import (
    DetectionConverter,
    DetectorFunction,
    FunctionDetections,
    parse_label,
)
from followspot.api.result_warnings import WarningEmitter
from followspot.api.results import ObservationArrays, Observations
from followspot.errors import InputError
from followspot.io.keyframes import Keyframe, select_starts
from followspot.io.targets import read_keyframes
from followspot.operators.base import Finder, Operator
from followspot.operators.detection.detections import Detections as NamedDetections
from followspot.operators.detection.factory import create_finders
from followspot.operators.sources.factory import create_source
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.local_run import LocalRun
from followspot.trackers.settings import Settings
from followspot.types import Box, Observation, Start, create_numbered_starts


class TrackingRun(Iterator[Observation]):
    """An iterator that tracks a source as it is read, once. It keeps no earlier frame's results."""

    def __init__(self, task: Task, settings: Settings, class_ids: Mapping[str, int]) -> None:
        self._is_live = task.source.live
        self._class_ids = class_ids
        self._frames = _generate_frames(LocalRun(task, settings), self._is_live, class_ids)
        self._pending_observations: Iterator[Observation] = iter(())
        self._has_started = False

    def __next__(self) -> Observation:
        self._has_started = True
        while (observation := next(self._pending_observations, None)) is None:
            self._pending_observations = iter(next(self._frames))
        return observation

    def close(self) -> None:
        """Stop tracking, and close the source."""
        self._has_started = True
        self._pending_observations = iter(())
        self._frames.close()

    def iterate_frames(self) -> Iterator[Observations]:
        """Yield each frame's observations, with its `events`.

        Events that have no frame, such as the final `ended`, come in an item with no observations.
        """
        if self._has_started:
            raise InputError(
                "this run has been read already; to reuse its rows, call collect_results() once"
            )
        self._has_started = True
        return self._frames

    def collect_results(self) -> Observations:
        """Track the whole recording, and return all of its observations, with its `events`."""
        if self._is_live:
            raise InputError("a live source is unbounded; use iterate_frames()")
        results = Observations(class_ids=self._class_ids)
        for observations in self.iterate_frames():
            results.extend(observations)
            results.events.extend(observations.events)
        return results

    def to_arrays(self) -> ObservationArrays:
        """Return `collect_results().to_arrays()`."""
        return self.collect_results().to_arrays()

    def to_arrow(self) -> Any:
        """Return `collect_results().to_arrow()`."""
        return self.collect_results().to_arrow()

    def to_pandas(self) -> Any:
        """Return `collect_results().to_pandas()`."""
        return self.collect_results().to_pandas()

    def to_supervision(self) -> Any:
        """Return `collect_results().to_supervision()`."""
        return self.collect_results().to_supervision()


def _generate_frames(
    run: LocalRun, is_live: bool, class_ids: Mapping[str, int]
) -> Generator[Observations, None, None]:
    """Yield the results of each step. A recording warns last, when its counts are final."""
    emitter = WarningEmitter()
    with closing(run.steps) as steps:
        try:
            for step in steps:
                if is_live:
                    emitter.emit_new_warnings(run.warnings)
                if step.frame or step.events or step.observations:
                    yield Observations(step.observations, step.events, class_ids)
        finally:
            emitter.emit_new_warnings(run.warnings)


def track(
    video: PathArgument,
    boxes: Iterable[Sequence[float]] = (),
    *,
    frame: int = 0,
    targets: PathArgument | Iterable[Keyframe | Start] = (),
    backward: bool = False,
    auto: Literal["motion", "detect"] | None = None,
    detections: PathArgument | None = None,
    detector: str | DetectorFunction | None = None,
    every_seconds: float | None = None,
    classes: str | Iterable[str | int] | None = None,
    model: PathArgument | None = None,
    operators: Iterable[Operator] = (),
    tracker: str = Settings.type,
    **options: Unpack[TrackerOptions],
) -> TrackingRun:
    """Track `boxes` from `frame` on, naming them 1, 2, ..., or `targets`: keyframes or a file.

    `video` is a file, a directory of images or a camera's URL. Targets also start by themselves
    with `auto`, a MOTChallenge file of `detections`, or a `detector`: the name of one, or a
    function from a BGR image to its `Detections`, which runs once in `every_seconds`.
    With `backward`, each target is also tracked back from its first keyframe.

    for observation in followspot.track("gate.mp4", boxes=[(412, 180, 96, 64)]):
        print(observation.frame, observation.state, observation.box)
    """
    require_type("video", video, str | os.PathLike, "a path or a URL")
    require_type("auto", auto, str | None, "a string or None")
    require_type("backward", backward, bool, "True or False")
    settings = create_settings(tracker, options)
    parsed_boxes = map(Box.of, parse_list("boxes", boxes, "a list of boxes"))
    starts = create_numbered_starts(parsed_boxes, parse_integer("frame", frame))
    keyframes = [Keyframe(*start) for start in starts]
    if isinstance(targets, str | os.PathLike):
        keyframes += read_keyframes(parse_path("targets", targets))
    else:
        keyframes += parse_keyframes(targets)

    if backward and not keyframes:
        raise InputError("backward needs boxes or targets")

    detector_fields = _parse_detector_fields(every_seconds, classes)
    require_type("model", model, str | os.PathLike | None, "a path or a model's name")
    detections_path = None if detections is None else parse_path("detections", detections)
    converter = DetectionConverter()
    finders = create_finders(auto, detections_path, model=model)
    if auto == "detect":
        if detector is not None:
            raise InputError('give either auto="detect" or detector')
        finders = (replace(finders[0], **detector_fields), *finders[1:])
    elif detector is not None:
        finders += (_create_detector_finder(detector, detector_fields, converter),)
    elif detector_fields:
        raise InputError(f'{min(detector_fields)} needs a detector; give detector or auto="detect"')

    task = Task(
        "video",
        create_source(video),
        select_starts(keyframes),
        finders + parse_operators(operators),
        keyframes=tuple(keyframes),
        tracks_backward=backward,
    )
    task.check_has_work()
    return TrackingRun(task, settings, converter.class_ids)


def _parse_detector_fields(
    every_seconds: float | None, classes: str | Iterable[str | int] | None
) -> dict[str, Any]:
    """Return the fields that are given. Each kind of detector has its own defaults."""
    fields: dict[str, Any] = {}
    if every_seconds is not None:
        fields["every_seconds"] = parse_number("every_seconds", every_seconds)
    if isinstance(classes, str):
        classes = [label.strip() for label in classes.split(",")]
    if classes is not None:
        labels = parse_list("classes", classes, "a list of labels")
        fields["classes"] = tuple(filter(None, map(parse_label, labels)))
    return fields


def _create_detector_finder(
    detector: str | DetectorFunction, fields: dict[str, Any], converter: DetectionConverter
) -> Finder:
    if callable(detector):
        return FunctionDetections(detect=detector, converter=converter, **fields)
    require_type("detector", detector, str, "a detector's name or a function")
    return NamedDetections(detector=detector, **fields)
