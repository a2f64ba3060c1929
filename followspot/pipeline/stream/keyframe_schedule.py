"""Adding the rows that a task's keyframes determine to its frames.

Each span is tracked when the source reaches it, in the decoder's process. Nothing of it is
checkpointed: a resumed source tracks its current spans again.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from followspot.io.keyframes import Keyframe, group_keyframes
from followspot.operators.sources.frame_access import FrameAccess
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.given_rows import GivenRow
from followspot.pipeline.stream.messages import FrameInput, IdleInput, StreamInput
from followspot.pipeline.stream.span_tracking import IncrementalResult, SpanTracker
from followspot.trackers.base import Model
from followspot.types import Observation

type ModelLoader = Callable[[], Model[Any]]


@dataclass
class _TargetSchedule:
    previous: Keyframe | None
    """The latest keyframe that the source has passed."""
    upcoming: deque[Keyframe]
    has_started: bool
    """Whether the source has passed a keyframe with a box."""
    span_rows: deque[Observation] | None = field(default=None, repr=False)
    """The remaining rows before the next keyframe. None until that span has been tracked."""


class KeyframeSchedule:
    """The keyframes of `task` that follow `last_frame`. Only spans call `load_model`."""

    def __init__(self, task: Task, load_model: ModelLoader | None, last_frame: int) -> None:
        self._task = task
        self._load_model = load_model
        self._schedules: list[_TargetSchedule] = []
        for keyframes in group_keyframes(task.all_keyframes).values():
            passed = [keyframe for keyframe in keyframes if keyframe.frame <= last_frame]
            upcoming = deque(keyframes[len(passed) :])
            if upcoming and (len(keyframes) > 1 or task.tracks_backward):
                has_started = any(keyframe.box for keyframe in passed)
                previous = passed[-1] if passed else None
                self._schedules.append(_TargetSchedule(previous, upcoming, has_started))

    def attach_rows(
        self, messages: Iterable[StreamInput], is_stopping: Callable[[], bool]
    ) -> Generator[StreamInput, None, None]:
        """Yield `messages` with their `given_rows`, and idle inputs while a span is tracked."""
        for message in messages:
            if self._schedules and isinstance(message, FrameInput):
                for _ in self._set_given_rows(message):
                    if is_stopping():
                        break
                    yield IdleInput()
            yield message

    @cached_property
    def _span_tracker(self) -> SpanTracker:
        source = self._task.source
        assert isinstance(source, Recording)
        assert self._load_model
        return SpanTracker(self._load_model(), FrameAccess(source, self._task.required_frames))

    def _set_given_rows(self, message: FrameInput) -> IncrementalResult[None]:
        for schedule in self._schedules:
            if row := (yield from self._get_row(schedule, message.frame.index)):
                message.given_rows += (row,)
        self._schedules = [schedule for schedule in self._schedules if schedule.upcoming]

    def _get_row(
        self, schedule: _TargetSchedule, frame_index: int
    ) -> IncrementalResult[GivenRow | None]:
        """Return the target's row in the frame, or None to leave the target to the processor."""
        due_keyframe = None
        # A camera can drop a keyframe's frame.
        while schedule.upcoming and schedule.upcoming[0].frame <= frame_index:
            due_keyframe = schedule.upcoming.popleft()
            schedule.has_started |= due_keyframe.box is not None
        if due_keyframe:
            schedule.previous = due_keyframe
            schedule.span_rows = None
            target, box, _ = due_keyframe
            row = GivenRow(target, box, 1.0 if box else 0.0, is_keyframe=True)
            return row if schedule.has_started else None
        if schedule.span_rows is None:
            schedule.span_rows = deque((yield from self._track_span(schedule)))
        span_rows = schedule.span_rows
        while span_rows and span_rows[0].frame < frame_index:
            span_rows.popleft()
        if span_rows and span_rows[0].frame == frame_index:
            return GivenRow(span_rows[0].target, span_rows[0].box, span_rows[0].score)
        return None

    def _track_span(self, schedule: _TargetSchedule) -> IncrementalResult[list[Observation]]:
        """Return the rows before the next keyframe, if tracking backward from it adds anything."""
        previous = schedule.previous
        end = schedule.upcoming[0].start
        if end is None or self._task.source.live:
            return []
        if previous and (start := previous.start):
            return (yield from self._span_tracker.track_between(start, end))
        if self._task.tracks_backward and not schedule.has_started:
            first_frame = previous.frame + 1 if previous else 0
            return (yield from self._span_tracker.track_before(end, first_frame))
        return []
