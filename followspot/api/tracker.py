"""`Tracker`: tracking in the caller's own frame loop."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from followspot.api.arguments import (
    TrackerOptions,
    create_settings,
    parse_image,
    parse_number,
    parse_operators,
    parse_target_name,
)
from followspot.api.detections import DetectionArrays, DetectionConverter, SuppliedDetections
from followspot.api.result_warnings import WarningEmitter
from followspot.api.results import Events, Observations
from followspot.errors import InputError
from followspot.frame import Frame
from followspot.operators.analytics.shapes import check_unique_names
from followspot.operators.base import Detection, Operator
from followspot.operators.detection.reporting import DUPLICATE_IOU_THRESHOLD
from followspot.pipeline.stream.given_rows import restart_target
from followspot.pipeline.stream.messages import (
    BackfillInput,
    FrameInput,
    IdleInput,
    StreamConfig,
)
from followspot.pipeline.stream.processor import StreamProcessor
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.types import Box, Event, Start


class Tracker:
    """Tracks targets in the BGR images that are passed to `update`.

    tracker = followspot.Tracker(fps=25)
    tracker.add(image, (412, 180, 96, 64))
    observations = tracker.update(next_image)
    """

    def __init__(
        self,
        tracker: str = Settings.type,
        *,
        fps: float = 30,
        operators: Iterable[Operator] = (),
        **options: Unpack[TrackerOptions],
    ) -> None:
        """`fps` sets the interval between images when `update` has no `time` argument."""
        fps = parse_number("fps", fps)
        if not 0 < fps < math.inf:
            raise InputError(f"fps is {fps:g}; allowed: more than 0")
        self._operators = parse_operators(operators)
        check_unique_names(self._operators)
        for operator in self._operators:
            operator.check()
        self._model = load_model(create_settings(tracker, options))
        # The finder reads this list and not `self`, since a cycle would delay freeing the model.
        self._supplied_detections: list[list[Detection] | None] = []
        finder = SuppliedDetections(get_detections=self._supplied_detections.pop)
        operators_by_id: dict[str, Operator] = {"detections": finder}
        operators_by_id |= {str(index): operator for index, operator in enumerate(self._operators)}
        self._processor = StreamProcessor(self._model, StreamConfig(operators=operators_by_id))
        self._scene = self._processor.state.scene
        self._association = self._processor.state.association
        self._given_targets = self._processor.state.given_targets
        self._converter = DetectionConverter()
        self._warning_emitter = WarningEmitter()
        self._frame_interval = 1 / fps
        self._last_frame: Frame | None = None
        self._last_number = 0
        self._corrected_boxes: dict[str, Box] = {}
        self._pending_events: list[Event] = []
        self.events = Events()
        """The events of the last `update`, after those of any `add` or `remove` before it."""

    def add(
        self,
        image: Any,
        box: Sequence[float],
        name: str | int | None = None,
        time: float | None = None,
    ) -> str:
        """Start a target in the first image, or in the one last passed to `update`.

        Returns its name. `time` is that of the first image, if your clock does not start at 0.
        """
        if self._last_frame:
            frame = self._create_frame(image, self._last_frame.index, self._last_frame.time)
        else:
            frame = self._create_frame(image, 0, self._compute_next_time(time))
        number = self._last_number + 1
        while str(number) in self._list_target_names():
            number += 1
        start = Start(parse_target_name(number if name is None else name), Box.of(box), frame.index)
        if start.target in self._given_targets.held_times:
            raise InputError(f"there is already a target named {start.target!r}")
        observations = self._model.add(self._scene, frame, [start])
        self._last_frame = frame
        if name is None:
            self._last_number = number
        # The other targets have been analyzed in this frame already, as in a backfill.
        output = self._processor.process_input(BackfillInput(frame, start), observations)
        self._pending_events += output.events
        return start.target

    def correct(self, name: str | int, box: Sequence[float] | None, image: Any = None) -> None:
        """Move a target to `box` in the last image, and learn its appearance again from there.

        That image is not copied, so if you have drawn on it since, pass the original as `image`.
        With None as `box`, the target is lost until it is corrected again.
        """
        name = self._get_existing_name(name)
        frame = self._last_frame
        assert frame is not None
        if image is not None:
            frame = self._create_frame(image, frame.index, frame.time)
        if box is None:
            self._given_targets.hold_target(self._scene, name, frame.time)
            self._association.tracks.pop(name, None)
            self._corrected_boxes.pop(name, None)
            return
        target = restart_target(
            self._model, self._scene, frame, Start(name, Box.of(box), frame.index)
        )
        self._given_targets.release_target(name)
        self._corrected_boxes[name] = target.box
        if track := self._association.tracks.get(name):
            track.reset_to_box(frame, target.box)

    def remove(self, name: str | int) -> None:
        """Stop tracking the target named `name`."""
        self._end_targets([self._get_existing_name(name)])

    def end_all_targets(self) -> Events:
        """End every target, and return the final events, such as the exits from zones."""
        self._end_targets(self._list_target_names())
        self.events = Events(self._pending_events)
        self._pending_events.clear()
        return self.events

    def update(
        self, image: Any, time: float | None = None, *, detections: DetectionArrays | None = None
    ) -> Observations:
        """Track every target in the next image, which was taken at `time` seconds.

        `detections` start, correct and end automatic targets. Pass None where the detector did not
        run: empty detections mean that it ran and found nothing.
        """
        index = self._last_frame.index + 1 if self._last_frame else 0
        frame = self._create_frame(image, index, self._compute_next_time(time))
        records = None if detections is None else self._converter.convert_detections(detections)
        self._last_frame = frame
        if self._corrected_boxes:
            self._end_superseded_targets()
        self._supplied_detections[:] = [records]
        message = FrameInput(frame)
        model_input = self._processor.prepare_model_input(message)
        assert model_input is not None
        output = self._processor.process_input(message, self._model.step([model_input])[0])
        if self._association.tracks:
            self._last_number = max(self._last_number, self._association.last_target_number)
        events = self._pending_events + output.events
        self._pending_events.clear()
        observations = Observations(output.observations, events, self._converter.class_ids)
        self.events = observations.events
        self._warning_emitter.emit_new_warnings(output.warnings)
        return observations

    def _list_target_names(self) -> list[str]:
        return [*self._scene.targets, *self._given_targets.held_times]

    def _get_existing_name(self, name: str | int) -> str:
        name = parse_target_name(name)
        if name not in self._list_target_names():
            raise InputError(f"there is no target named {name!r}")
        return name

    def _end_targets(self, names: Iterable[str]) -> None:
        """Remove the targets in `names`, and queue their final events."""
        for name in names:
            self._scene.targets.pop(name, None)
            self._given_targets.release_target(name)
            self._association.tracks.pop(name, None)
            self._corrected_boxes.pop(name, None)
        self._pending_events += self._processor.process_input(IdleInput(), []).events

    def _end_superseded_targets(self) -> None:
        """End each automatic target whose object a correction gave to another target.

        This waits for the next frame, so that two calls of `correct` can swap two targets.
        """
        boxes = self._corrected_boxes
        self._corrected_boxes = {}
        superseded_names = [
            name
            for name, target in self._scene.targets.items()
            if name in self._association.tracks
            and name not in boxes
            and any(target.box.iou(box) > DUPLICATE_IOU_THRESHOLD for box in boxes.values())
        ]
        self._end_targets(superseded_names)

    def _compute_next_time(self, time: float | None) -> float:
        """Return the validated `time`, or if it is None, one interval after the last frame's."""
        previous = self._last_frame
        if time is None:
            return previous.time + self._frame_interval if previous else 0.0
        time = parse_number("time", time)
        if not math.isfinite(time) or (previous and time < previous.time):
            raise InputError(
                f"time is {time:g}; allowed: a finite number, not less than the last image's"
            )
        return time

    def _create_frame(self, image: Any, index: int, time: float) -> Frame:
        frame = Frame(index, time, (parse_image(image),))
        previous = self._last_frame
        if previous and (frame.width, frame.height) == (previous.width, previous.height):
            return frame
        if previous and self._scene.targets:
            raise InputError(
                f"the image is {frame.width}x{frame.height}, "
                f"but the targets are in a {previous.width}x{previous.height} image"
            )
        for operator in self._operators:
            operator.check_frame_size(frame.width, frame.height)
        return frame
