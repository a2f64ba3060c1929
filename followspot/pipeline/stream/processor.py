"""How each input changes a source's state, and the rows and events that it gives."""

from dataclasses import replace
from typing import Any

from followspot import checkpoint
from followspot.frame import Frame
from followspot.operators.base import Analytic, Finder, State
from followspot.operators.detection.bound_finder import BoundFinder
from followspot.operators.detection.detect import Detect
from followspot.operators.detection.matching import preload_assignment_solver
from followspot.operators.detection.motion import Motion
from followspot.operators.detection.reporting import report_tracks
from followspot.operators.source_warnings import WarningLog
from followspot.pipeline.stream.automatic_targets import create_automatic_targets
from followspot.pipeline.stream.command_effects import apply_command
from followspot.pipeline.stream.final_events import end_targets
from followspot.pipeline.stream.gaps import GapDetector
from followspot.pipeline.stream.messages import (
    BackfillInput,
    CommandInput,
    EncodedState,
    EndInput,
    FrameInput,
    IdleInput,
    StreamConfig,
    StreamInput,
    StreamOutput,
)
from followspot.pipeline.stream.setup_warnings import (
    update_frame_size_warnings,
    update_no_targets_warning,
)
from followspot.pipeline.stream.state import StreamState
from followspot.pipeline.stream.thumbnails import attach_thumbnail
from followspot.trackers.base import Model, Scene
from followspot.types import Event, Observation


class StreamProcessor:
    """Turns one source's inputs into outputs, in the process that has loaded `model`.

    For each input, call `prepare_model_input`, then `Model.step`, then `process_input`. The caller
    runs the model, so that it can batch the frames of several sources.
    """

    def __init__(self, model: Model[Any], config: StreamConfig) -> None:
        self.model = model
        self._operators = config.operators
        self._warns_without_targets = config.warns_without_targets
        self._is_live = config.is_live
        self._has_checked_frame_size = False
        self._gap_events: list[Event] = []
        self._policy = config.commit_policy
        self._includes_thumbnails = config.includes_thumbnails
        restored = config.restored_state
        self._warnings = WarningLog(restored.warnings if restored else ())
        encoded_states = restored.operators if restored else {}
        self._operator_states: dict[str, State] = {}
        self._analytics: list[tuple[Analytic, State]] = []
        self._finders: list[BoundFinder] = []
        for operator_id, operator in config.operators.items():
            encoded_state = encoded_states.get(operator_id)
            state = checkpoint.loads(encoded_state) if encoded_state else {}
            self._operator_states[operator_id] = state
            if isinstance(operator, Analytic):
                self._analytics.append((operator, state))
            if isinstance(operator, Finder):
                self._finders.append(BoundFinder(operator_id, operator, state, config.is_live))
        if restored:
            self._state: StreamState = checkpoint.loads(restored.tracking)
        else:
            self._state = StreamState(Scene.from_starts(config.starts), has_started_target=False)
        # An edit may have removed the finder that would report `view_restored`.
        self._state.is_view_lost &= any(
            isinstance(finder.operator, Motion | Detect) and finder.id in encoded_states
            for finder in self._finders
        )
        self._automatic_targets = create_automatic_targets(
            model,
            self._finders,
            self._state.association,
            self._state.scene,
            self._state.lookahead if config.reads_ahead else None,
        )
        if config.is_live and self._finders:
            preload_assignment_solver()
            # A restored camera may be streaming already, and would drop frames while it waits.
            if not restored:
                for finder in self._finders:
                    finder.wait_for_detector()

    @property
    def state(self) -> StreamState:
        """The source's targets. The caller may change them between inputs."""
        return self._state

    def prepare_model_input(self, message: StreamInput) -> tuple[Scene[Any], Frame] | None:
        """Return this source's item of a `Model.step` batch, or None if `message` has no frame."""
        match message:
            case FrameInput():
                follows_gap = self._handle_gap(message)
                if self._automatic_targets:
                    self._automatic_targets.begin_frame(message.frame, follows_gap=follows_gap)
                return self._state.scene, message.frame
            case BackfillInput():
                if message.start:
                    self._state.backfill_scene.schedule_start(message.start)
                    self._state.backfill_gap_detector = GapDetector()
                if self._state.backfill_gap_detector.measure_gap(message.frame, is_live=False):
                    self._state.backfill_scene.mark_gap(message.frame)
                return self._state.backfill_scene, message.frame
            case _:
                return None

    def process_input(self, message: StreamInput, observations: list[Observation]) -> StreamOutput:
        """Apply `message`. `observations` are the model's for its frame, or else empty."""
        with self._warnings.capture_reports():
            return self._apply_input(message, observations)

    def _apply_input(self, message: StreamInput, observations: list[Observation]) -> StreamOutput:
        is_checkpoint_due = False
        earlier_observations: list[Observation] = []
        match message:
            case FrameInput(frame=frame):
                if not self._has_checked_frame_size:
                    self._has_checked_frame_size = True
                    update_frame_size_warnings(self._warnings, self._operators, frame)
                observations, earlier_observations, events = self._process_frame(
                    message, observations
                )
                is_checkpoint_due = message.is_checkpoint_due
            case BackfillInput(is_reported=False):
                observations = []
                events = []
            case BackfillInput(frame=frame):
                events = self._attach_thumbnails(self._analyze_frame(frame, observations), frame)
                is_checkpoint_due = message.is_checkpoint_due
            case CommandInput():
                automatic_scene = self._automatic_targets.scene if self._automatic_targets else None
                events = apply_command(
                    self._state, message, automatic_scene, self.model.max_targets
                )
                is_checkpoint_due = self._policy.commits_each_frame
            case IdleInput():
                events = list(message.events)
                is_checkpoint_due = message.is_checkpoint_due
            case EndInput(last_frame_index=last_frame_index):
                if last_frame_index is not None:
                    self._finish_operators(last_frame_index)
                events = []
        if self._warns_without_targets:
            update_no_targets_warning(self._warnings, self._state, message, bool(self._finders))
        events += self._end_targets(has_source_ended=isinstance(message, EndInput))
        if events and self._policy.commits_each_frame:
            is_checkpoint_due = True
        state = self._encode_state() if is_checkpoint_due else None
        return StreamOutput(
            observations,
            events,
            state,
            self._warnings.items,
            earlier_observations,
            self._state.is_view_lost,
        )

    def _handle_gap(self, message: FrameInput) -> bool:
        """Return whether the source or the frame's time shows a gap, which makes targets lost."""
        state = self._state
        frame = message.frame
        gap_seconds = state.gap_detector.measure_gap(frame, is_live=self._is_live)
        is_reported = any(event.type == "gap" for event in message.events)
        self._gap_events = []
        if not (gap_seconds or is_reported):
            return False
        state.scene.mark_gap(frame)
        # A camera's `gap` means an outage, and it counts its dropped frames instead.
        if not is_reported and not self._is_live:
            detail = "the timestamps jump"
            self._gap_events = [
                Event("gap", frame.index, frame.time, frame.utc, detail=detail, seconds=gap_seconds)
            ]
        return True

    def _finish_operators(self, last_frame_index: int) -> None:
        for operator_id, operator in self._operators.items():
            operator.finish_recording(self._operator_states[operator_id], last_frame_index)

    def _encode_state(self) -> EncodedState:
        operator_states = {
            operator_id: checkpoint.dumps(state)
            for operator_id, state in self._operator_states.items()
        }
        return EncodedState(checkpoint.dumps(self._state), operator_states, self._warnings.items)

    def _process_frame(
        self, message: FrameInput, observations: list[Observation]
    ) -> tuple[list[Observation], list[Observation], list[Event]]:
        """Return the frame's rows, the earlier rows of targets confirmed in it, and all events."""
        state = self._state
        frame = message.frame
        given_targets = state.given_targets
        events = [*message.events, *self._gap_events]
        observations = given_targets.update_scene(
            self.model, state.scene, frame, message.given_rows, observations
        )
        earlier_observations: list[Observation] = []
        if automatic_targets := self._automatic_targets:
            user_rows = automatic_targets.select_user_rows(observations)
            events += automatic_targets.finish_frame(message, observations)
            for event in events:
                if event.type in ("view_lost", "view_restored"):
                    state.is_view_lost = event.type == "view_lost"
            user_boxes = given_targets.get_held_boxes(message.given_rows)
            user_boxes |= {row.target: row.box for row in user_rows}
            report = report_tracks(
                state.association, automatic_targets.scene, state.scene, frame, user_boxes
            )
            observations = user_rows + report.observations
            earlier_observations = report.earlier_observations
        observations = given_targets.add_held_rows(
            frame,
            message.given_rows,
            observations,
            state.lifecycle.targets,
            self.model.settings.max_lost_seconds,
        )
        for row in earlier_observations:
            earlier_frame = replace(frame, index=row.frame, time=row.time, utc=row.utc)
            events += self._analyze_frame(earlier_frame, [row])
        events += self._analyze_frame(frame, observations)
        # A recording's rows stay in the order of its frames.
        earlier_observations = earlier_observations if self._is_live else []
        return observations, earlier_observations, self._attach_thumbnails(events, frame)

    def _analyze_frame(self, frame: Frame, observations: list[Observation]) -> list[Event]:
        """Return the frame's lifecycle and analytic events."""
        events = list(self._state.lifecycle.observe(observations))
        for analytic, state in self._analytics:
            events += analytic.observe(state, frame, observations)
        return events

    def _attach_thumbnails(self, events: list[Event], frame: Frame) -> list[Event]:
        if not self._includes_thumbnails:
            return events
        return [attach_thumbnail(event, self._state.lifecycle, frame) for event in events]

    def _end_targets(self, *, has_source_ended: bool) -> list[Event]:
        """Return the final events of the targets that are no longer in a scene."""
        state = self._state
        active_names: set[str] = set()
        if not has_source_ended:
            active_names = state.scene.targets.keys() | state.backfill_scene.targets.keys()
            active_names |= state.given_targets.held_times.keys() | state.association.tracks.keys()
        return end_targets(state.lifecycle, self._analytics, active_names)
