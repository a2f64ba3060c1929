"""Running a source's finders and association, in step with its frames or ahead of them."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from followspot.checkpoint import saved
from followspot.frame import Frame
from followspot.operators.detection.association import FrameAssociator
from followspot.operators.detection.association_state import Association
from followspot.operators.detection.backtracking import extend_backward
from followspot.operators.detection.bound_finder import BoundFinder
from followspot.operators.detection.track_review import TrackReviewer
from followspot.operators.detection.track_step import TrackStep
from followspot.pipeline.stream.gaps import (
    GapDetector,
    remove_unrecognized_targets,
    suspend_automatic_targets,
)
from followspot.pipeline.stream.messages import FrameInput, UpcomingFrame
from followspot.trackers.base import Model, Scene, Target
from followspot.types import Box, Event, Observation

MAX_STEP_DISPLACEMENT = 0.4
"""A frame is not skipped if a target would move by more than this fraction of its size."""

saved("event")(Event)


@saved("stream.lookahead")
@dataclass
class LookaheadState:
    """The automatic targets of a recording, as of a frame that is ahead of the reported one."""

    scene: Scene[Any] = field(default_factory=Scene)
    gap_detector: GapDetector = field(default_factory=GapDetector)
    last_step_frame: int = -1
    last_step_time: float = -math.inf
    pending_events: list[Event] = field(default_factory=list)
    """The finders' events, until their frames are reported."""


class AutomaticTargets:
    """Tracks automatic targets in `scene`, beside the user's, in the frame that is reported."""

    def __init__(
        self,
        model: Model[Any],
        finders: Sequence[BoundFinder],
        association: Association,
        scene: Scene[Any],
    ) -> None:
        self.scene = scene
        self._model = model
        self._finders = finders
        self._association = association
        self._step: TrackStep | None = None
        self._interval_seconds = min(item.operator.tracking_interval_seconds for item in finders)

    def begin_frame(self, frame: Frame, *, follows_gap: bool) -> None:
        """Prepare for the caller's `Model.step` of the user's scene."""
        self._begin_step(frame, follows_gap)

    def select_user_rows(self, observations: Sequence[Observation]) -> list[Observation]:
        """Return those of that step's `observations` that are not of automatic targets."""
        return [row for row in observations if row.target not in self._association.tracks]

    def finish_frame(self, message: FrameInput, observations: Sequence[Observation]) -> list[Event]:
        """Associate detections, given that step's `observations`. Return the finders' events."""
        user_boxes = [row.box for row in self.select_user_rows(observations) if row.box]
        return self._finish_step(UpcomingFrame(message.frame), observations, user_boxes, ())

    def _is_step_due(self, frame: Frame, last_frame_index: int, last_time: float) -> bool:
        """Return whether to track in `frame`, given the frame of the last step."""
        seconds = frame.time - last_time
        if seconds >= self._interval_seconds or last_frame_index == self.scene.gap_frame_index:
            return True
        return any(
            math.hypot(*velocity) * 2 * seconds > MAX_STEP_DISPLACEMENT * math.sqrt(box.w * box.h)
            for track in self._association.active_tracks.values()
            if track.is_visible
            for _, box, velocity in [track.last_seen]
            if velocity
        )

    def _begin_step(self, frame: Frame, follows_gap: bool) -> None:
        if follows_gap:
            suspend_automatic_targets(self._association, self.scene, frame)
        self._step = TrackStep(self._association, self.scene, frame)

    def _finish_step(
        self,
        upcoming: UpcomingFrame,
        observations: Sequence[Observation],
        user_boxes: Sequence[Box],
        earlier_frames: Sequence[Frame],
    ) -> list[Event]:
        assert self._step is not None
        self._step.record_positions(observations)
        self._step = None
        frame = upcoming.frame
        association = self._association
        scene = self.scene
        model = self._model
        if scene.gap_frame_index == frame.index:
            # The tracker recognizes targets in the next frame, before any detection is matched.
            return []
        if scene.gap_frame_index is not None:
            remove_unrecognized_targets(association, scene)
        for finder in self._finders:
            for batch in finder.find_batches(
                association, model, frame, user_boxes, upcoming.is_last
            ):
                associator = FrameAssociator(association, model, scene, frame, finder, batch)
                associator.apply_batch(user_boxes)
                reviewer = TrackReviewer(association, scene, frame, finder)
                for track in reviewer.review_tracks(is_last_frame=upcoming.is_last):
                    # Motion finds an object as soon as it appears, unless it is part of a group.
                    if not track.is_motion_only:
                        extend_backward(track, association.tracks.values(), model, earlier_frames)
        return [event for finder in self._finders for event in finder.pop_events()]


class CameraTargets(AutomaticTargets):
    """Tracks them at the finders' `tracking_interval_seconds`, and extrapolates them in between."""

    def __init__(
        self,
        model: Model[Any],
        finders: Sequence[BoundFinder],
        association: Association,
        scene: Scene[Any],
    ) -> None:
        super().__init__(model, finders, association, scene)
        self._last_step_frame = -1
        self._last_step_time = -math.inf
        self._skipped_targets: dict[str, Target] = {}

    def begin_frame(self, frame: Frame, *, follows_gap: bool) -> None:
        if follows_gap or self._is_step_due(frame, self._last_step_frame, self._last_step_time):
            self._last_step_frame = frame.index
            self._last_step_time = frame.time
            self._begin_step(frame, follows_gap)
            return
        self._association.sync_with_scene(self.scene)
        targets = self.scene.targets
        self._skipped_targets = {
            name: targets.pop(name) for name in self._association.active_tracks
        }

    def finish_frame(self, message: FrameInput, observations: Sequence[Observation]) -> list[Event]:
        if self._step:
            return super().finish_frame(message, observations)
        self.scene.targets |= self._skipped_targets
        return []


class LookaheadTargets(AutomaticTargets):
    """Tracks them in a scene of their own, through each input's `upcoming_frames`.

    A trajectory is then corrected, extended backward or retracted before it is reported.
    """

    def __init__(
        self,
        model: Model[Any],
        finders: Sequence[BoundFinder],
        association: Association,
        state: LookaheadState,
    ) -> None:
        super().__init__(model, finders, association, state.scene)
        self._state = state
        self._frames: deque[Frame] = deque()
        """From the reported frame to the latest upcoming one."""

    def begin_frame(self, frame: Frame, *, follows_gap: bool) -> None:
        while self._frames and self._frames[0].index < frame.index:
            self._frames.popleft()

    def select_user_rows(self, observations: Sequence[Observation]) -> list[Observation]:
        return list(observations)

    def finish_frame(self, message: FrameInput, observations: Sequence[Observation]) -> list[Event]:
        state = self._state
        for upcoming in message.upcoming_frames:
            self._frames.append(_detach_frame(upcoming.frame))
            last_index = state.gap_detector.last_index
            # After a resume, the first frames have been tracked already.
            if last_index is None or upcoming.frame.index > last_index:
                self._track_frame(upcoming)
        events = [event for event in state.pending_events if event.frame <= message.frame.index]
        state.pending_events = state.pending_events[len(events) :]
        return events

    def _track_frame(self, upcoming: UpcomingFrame) -> None:
        state = self._state
        frame = upcoming.frame
        gap_seconds = state.gap_detector.measure_gap(frame, is_live=False)
        follows_gap = upcoming.follows_gap or gap_seconds > 0
        if follows_gap:
            self.scene.mark_gap(frame)
        elif not (
            upcoming.is_last
            or self._is_step_due(frame, state.last_step_frame, state.last_step_time)
        ):
            return
        state.last_step_frame = frame.index
        state.last_step_time = frame.time
        self._begin_step(frame, follows_gap)
        (observations,) = self._model.step([(self.scene, frame)])
        state.pending_events += self._finish_step(upcoming, observations, (), self._frames)


def _detach_frame(frame: Frame) -> Frame:
    """Return `frame`, or a copy if it is read-only: keeping it would pin Ray's shared memory."""
    if frame.planes[0].flags.writeable:
        return frame
    return replace(frame, planes=tuple(plane.copy() for plane in frame.planes))


def create_automatic_targets(
    model: Model[Any],
    finders: Sequence[BoundFinder],
    association: Association,
    user_scene: Scene[Any],
    lookahead: LookaheadState | None,
) -> AutomaticTargets | None:
    """Return what runs `finders`, if there are any. Give `lookahead` if frames are read ahead."""
    if lookahead:
        # Release 0.2.1 kept all targets in one scene.
        for name in association.active_tracks:
            if name not in lookahead.scene.targets and name in user_scene.targets:
                lookahead.scene.targets[name] = user_scene.targets.pop(name)
    scene = lookahead.scene if lookahead else user_scene
    association.remove_orphaned_targets(scene, {finder.id for finder in finders})
    if not finders:
        return None
    if lookahead:
        return LookaheadTargets(model, finders, association, lookahead)
    if finders[0].is_live:
        return CameraTargets(model, finders, association, scene)
    return AutomaticTargets(model, finders, association, scene)
