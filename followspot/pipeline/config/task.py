"""The work on one source, as plain data that can be sent to an actor."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from followspot.errors import FieldError, InputError
from followspot.io.keyframes import Keyframe
from followspot.io.paths import check_writable
from followspot.operators.analytics.shapes import ShapeAnalytic, check_unique_names
from followspot.operators.base import FileSink, Finder, Operator
from followspot.operators.clips.settings import ClipSettings
from followspot.operators.imaging.conversion import Size
from followspot.operators.source_warnings import WarningLog
from followspot.operators.sources.base import Source, SourceReader
from followspot.operators.sources.recording import RecordingReader
from followspot.pipeline.config.commit_policy import CommitPolicy
from followspot.types import Start

Placement = Literal["auto", "chained", "split"]

MAX_FRAME_SIZE = (2**16, 2**16)
"""Boxes are validated against this while a camera's frame size is unknown."""


class Output(NamedTuple):
    """A file sink, with the resolved path that it writes."""

    sink: FileSink
    path: Path


@dataclass(frozen=True)
class Task:
    """One source, with its initial targets, its operators and its output files."""

    name: str
    source: Source
    starts: tuple[Start, ...] = ()
    operators: tuple[Operator, ...] = ()
    outputs: tuple[Output, ...] = ()
    commit_policy: CommitPolicy = field(default_factory=CommitPolicy)
    operator_ids: tuple[str, ...] = ()
    """The key of each operator's state in a checkpoint. A task without checkpoints needs none."""
    clips: ClipSettings | None = None
    """If given, the video around a camera's events is sent to the store."""
    time_zone: str = "UTC"
    """The zone of its counts' hours and days: an IANA name, or a fixed offset such as +05:30."""
    keyframes: tuple[Keyframe, ...] = ()
    """If given, all keyframes in the user's order. `starts` must be their `select_starts`."""
    tracks_backward: bool = False
    """Whether each of `starts` is also tracked back from its frame."""

    @property
    def all_keyframes(self) -> tuple[Keyframe, ...]:
        """`keyframes`, or else `starts` as keyframes."""
        return self.keyframes or tuple(Keyframe(*start) for start in self.starts)

    @property
    def operators_by_id(self) -> dict[str, Operator]:
        operator_ids = self.operator_ids or map(str, range(len(self.operators)))
        return dict(zip(operator_ids, self.operators, strict=True))

    @property
    def required_frames(self) -> frozenset[int]:
        """The frames of the keyframes, which the source must not skip."""
        return frozenset(keyframe.frame for keyframe in self.all_keyframes)

    @property
    def needs_thumbnails(self) -> bool:
        """Whether the store or a sink uses the thumbnails of events."""
        sinks = (output.sink for output in self.outputs)
        return self.commit_policy.uses_store or any(sink.needs_pictures for sink in sinks)

    def check_has_work(self) -> None:
        """Raise `InputError` if the task has neither a target nor a finder."""
        if not self.starts and not any(isinstance(operator, Finder) for operator in self.operators):
            raise InputError(
                "there is nothing to follow; give a box, or detect, motion or detections"
            )

    def open_source(self) -> SourceReader:
        """Open the source, after every check that needs no full decode and no connection."""
        for name, count in Counter(start.target for start in self.starts).most_common(1):
            if count > 1:
                raise InputError(f"two targets are named {name!r}")
        if self.tracks_backward and self.source.live:
            raise FieldError("a camera cannot be tracked backward", "backward")
        with FieldError.prefix_keys("uri"):
            reader = self.source.open(self.required_frames)
        self.check_starts(reader.size or MAX_FRAME_SIZE)
        if isinstance(reader, RecordingReader) and self.starts:
            frame_count = reader.count_frames_if_below(max(self.required_frames) + 1)
            if frame_count is not None:
                self.check_last_frame(frame_count - 1)
        for operator in self.operators:
            operator.check()
            if reader.size:
                operator.check_frame_size(*reader.size)
        check_unique_names(self.operators)
        self.check_classes(reader.warnings)
        for output in self.outputs:
            check_writable(output.path)
        return reader

    def check_classes(self, warnings: WarningLog) -> None:
        """Reject `classes` if no target can have a label, and warn of a class that none has."""
        for warning in warnings.items:
            if warning.key.startswith("class:"):
                warnings.discard_warning(warning.key)
        shapes = [
            operator
            for operator in self.operators
            if isinstance(operator, ShapeAnalytic) and operator.classes
        ]
        if not shapes:
            return
        known_labels: set[str] = set()
        for finder in (operator for operator in self.operators if isinstance(operator, Finder)):
            if (labels := finder.get_labels()) is None:
                return
            known_labels.update(label.casefold() for label in labels)
        if not known_labels:
            raise InputError(
                f"{shapes[0].description} has classes, but no operator of source {self.name!r} "
                "gives labels; add a detector, or remove classes"
            )
        for shape in shapes:
            for label in shape.classes or ():
                if label.casefold() not in known_labels:
                    message = f"{shape.description}: no detection can have the class {label!r}"
                    warnings.add_warning(f"class:{shape.description}:{label}", message)

    def check_starts(self, frame_size: Size) -> None:
        """Raise `FieldError` for a keyframe's negative frame, or a box invalid in `frame_size`."""
        for index, keyframe in enumerate(self.all_keyframes):
            with FieldError.prefix_keys("targets", index):
                if start := keyframe.start:
                    start.get_validated_box(*frame_size)
                if keyframe.frame < 0:
                    raise InputError(
                        f"target {keyframe.target!r}: frames count from 0, not {keyframe.frame}"
                    )

    def check_first_frame(self, first_frame: int) -> None:
        """Raise `InputError` if a keyframe is before `first_frame`."""
        for keyframe in self.all_keyframes:
            if keyframe.frame < first_frame:
                raise InputError(
                    f"{self._describe_keyframe(keyframe)}, "
                    f"before the time range, which begins at frame {first_frame}"
                )

    def check_last_frame(self, last_frame: int) -> None:
        """Raise `FieldError` if a keyframe is after `last_frame`."""
        for index, keyframe in enumerate(self.all_keyframes):
            if keyframe.frame > last_frame:
                raise FieldError(
                    f"{self._describe_keyframe(keyframe)}, "
                    f"past the end of {self.source}, whose last frame is {last_frame}",
                    "targets",
                    index,
                )

    def _describe_keyframe(self, keyframe: Keyframe) -> str:
        verb = "starts" if keyframe.start in self.starts else "has a keyframe"
        return f"target {keyframe.target!r} {verb} at frame {keyframe.frame}"
