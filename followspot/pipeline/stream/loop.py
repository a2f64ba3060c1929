"""The path of each frame from a source, through a tracking backend, to the file sinks."""

from collections import deque
from collections.abc import Generator
from contextlib import closing

from followspot.frame import Frame
from followspot.operators.base import Finder, Step, View
from followspot.operators.clips.recorder import ClipRecorder
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.operators.source_warnings import SourceWarnings
from followspot.operators.sources.camera import CameraReader
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.backend import TrackingBackend
from followspot.pipeline.stream.checkpoint_format import (
    StreamCheckpoint,
    StreamCursor,
    decode_checkpoint,
    encode_checkpoint,
)
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.coverage import CoverageMeter
from followspot.pipeline.stream.input_reader import InputReader
from followspot.pipeline.stream.keyframe_schedule import KeyframeSchedule, ModelLoader
from followspot.pipeline.stream.lookahead import read_ahead
from followspot.pipeline.stream.messages import (
    FrameInput,
    OperatorEditInput,
    StreamConfig,
    StreamInput,
)
from followspot.pipeline.stream.outputs import OutputResult, open_outputs
from followspot.pipeline.stream.results import ResumePoint
from followspot.types import Start

STILL_MAX_SIDE = 960
STILL_JPEG_QUALITY = 80


class SourceLoop:
    """One attempt at a task. The constructor opens the source, and can raise `InputError`."""

    def __init__(
        self,
        task: Task,
        resume_point: ResumePoint | None = None,
        load_model: ModelLoader | None = None,
    ) -> None:
        """`load_model` gives the model that tracks the spans beside the task's keyframes."""
        self.task = task
        if resume_point:
            restored = _restore_checkpoint(task, resume_point)
            cursor = restored.cursor
            restored_state = restored.state
            self.reader = task.source.open(task.required_frames, cursor.position)
        else:
            cursor = StreamCursor()
            restored_state = None
            self.reader = task.open_source()
        self.last_tracked_frame: Frame | None = None
        self.output_result = OutputResult()
        self.clip_recorder: ClipRecorder | None = None
        """Records a camera's video for the store, whenever the task has `clips`."""
        if isinstance(self.reader, CameraReader):
            self.clip_recorder = ClipRecorder(self.reader.packet_buffer, self.reader.warnings)
        self._inputs = InputReader(task, self.reader, cursor)
        self._coverage_meter = CoverageMeter(cursor.position.time if cursor.position else None)
        if resume_point and task.source.live:
            # A camera's operators may have been edited since its checkpoint.
            task.check_classes(self.reader.warnings)
        last_frame = cursor.position.frame if cursor.position else -1
        self._keyframe_schedule = KeyframeSchedule(task, load_model, last_frame)
        has_finder = any(isinstance(operator, Finder) for operator in task.operators)
        self._config = StreamConfig(
            operators=task.operators_by_id,
            starts=task.starts,
            restored_state=restored_state,
            commit_policy=task.commit_policy,
            includes_thumbnails=task.needs_thumbnails,
            is_live=task.source.live,
            reads_ahead=has_finder and not task.source.live,
            warns_without_targets=True,
        )
        # A backend may read ahead, so each input's cursor is queued until its output arrives.
        self._cursors_in_flight: deque[StreamCursor] = deque()
        self._output_cursor = self._inputs.cursor
        self._processor_warnings = restored_state.warnings if restored_state else ()

    @property
    def warnings(self) -> SourceWarnings:
        """All of the source's warnings as of the latest step, including those before a resume."""
        return self._output_cursor.reader_warnings + self._processor_warnings

    @property
    def last_command_number(self) -> int:
        """The number of the last command that was applied by the latest step."""
        return self._output_cursor.last_command_number

    @property
    def has_pending_edit(self) -> bool:
        """Whether the step that applies the latest `update_task` is still to come."""
        return self._inputs.pending_edit is not None

    def queue_command(self, command: TargetCommand) -> None:
        """Queue `command`. Repeats are ignored."""
        self._inputs.commands.add_command(command)

    def check_start(self, start: Start) -> None:
        """Raise `InputError` if a command to add a target at `start` would be refused."""
        self._inputs.check_start(start)

    def update_task(self, task: Task) -> None:
        """Continue with the operators of `task`. The next step has their first checkpoint.

        The source stays open, and the backend must be from `support_operator_edits`.
        """
        self.task = task
        task.check_classes(self.reader.warnings)
        self._inputs.pending_edit = OperatorEditInput(operators=task.operators_by_id)

    def request_stop(self) -> None:
        """End the stream after the source's current item."""
        self._inputs.is_stopping = True

    def run_steps(
        self, backend: TrackingBackend, *, reserve_final_names: bool = True
    ) -> Generator[tuple[Step, bytes | None], None, None]:
        """Yield each step after the sinks have written it, with its checkpoint if one is due."""
        with (
            open_outputs(
                self.task, reserve_final_names, self.output_result, self.reader
            ) as write_step,
            closing(self._read_inputs()) as messages,
            closing(read_ahead(messages) if self._config.reads_ahead else messages) as inputs,
            closing(backend(self._config, inputs)) as results,
        ):
            for message, output in results:
                cursor = self._cursors_in_flight.popleft()
                self._output_cursor = cursor
                self._processor_warnings = output.warnings
                if output.earlier_observations:
                    step = Step(None, list(output.earlier_observations), [])
                    write_step(step)
                    yield step, None
                frame = None
                view = None
                if isinstance(message, FrameInput):
                    frame = message.frame
                    if self.last_tracked_frame is None:
                        view = self._create_view(frame, cursor)
                    self.last_tracked_frame = frame
                step = Step(frame, output.observations, output.events, view)
                step = self._coverage_meter.add_coverage(
                    step, self.task, self.reader.fps, output.is_view_lost
                )
                write_step(step)
                if self.clip_recorder:
                    self.clip_recorder.record_step(step, self.task.clips)
                yield step, encode_checkpoint(cursor, output.state) if output.state else None
            if self.clip_recorder:
                self.clip_recorder.finish_segment()
            self.output_result.is_incomplete = any(item.is_incomplete for item in self.warnings)

    def _read_inputs(self) -> Generator[StreamInput, None, None]:
        with closing(self._inputs.read_inputs()) as messages:
            for message in self._keyframe_schedule.attach_rows(
                messages, lambda: self._inputs.is_stopping
            ):
                self._cursors_in_flight.append(self._inputs.cursor)
                yield message

    def _create_view(self, frame: Frame, cursor: StreamCursor) -> View:
        still = encode_jpeg(convert_to_bgr(frame, STILL_MAX_SIDE), STILL_JPEG_QUALITY)
        origin = cursor.position.origin if cursor.position else None
        return View(frame.width, frame.height, self.reader.fps, origin, still)


def _restore_checkpoint(task: Task, resume_point: ResumePoint) -> StreamCheckpoint:
    """Decode the checkpoint, with its position advanced past any rows committed after it."""
    restored = decode_checkpoint(resume_point.checkpoint, task.operators_by_id)
    position = restored.cursor.position
    if position and task.commit_policy.commits_each_frame:
        position = position._replace(frame=resume_point.frame, time=resume_point.time)
    return restored._replace(cursor=restored.cursor._replace(position=position))
