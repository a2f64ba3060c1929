"""One attempt at a task inside an actor: its loop, connected to a local or a remote tracker."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from followspot.frame import Frame
from followspot.operators.sources.camera import CameraReader, WaitContext
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed.remote_backend import create_remote_backend
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.loop import SourceLoop
from followspot.pipeline.stream.operator_edits import support_operator_edits
from followspot.pipeline.stream.results import ResultBatch, ResumePoint, Snapshot
from followspot.trackers.base import Model
from followspot.trackers.settings import Settings


class TaskAssignment(NamedTuple):
    """What a worker needs to start a task."""

    task: Task
    settings: Settings
    tracker: Any
    """The handle of a `TrackerWorker`, or None to track in the worker's process."""
    resume_point: ResumePoint | None


class TaskRun:
    """An open task. The constructor can raise `InputError`."""

    def __init__(
        self,
        assignment: TaskAssignment,
        get_model: Callable[[Settings], Model[Any]],
        wait_context: WaitContext = nullcontext,
    ) -> None:
        """`wait_context` is entered for each wait for a camera's packet or for a tracker actor."""
        task, settings, tracker, resume_point = assignment
        if tracker:
            backend = create_remote_backend(tracker, settings, wait_context)
            # Spans between keyframes are tracked in this process, which has no GPU.
            settings = replace(settings, device="cpu")
        else:
            backend = create_local_backend(get_model(settings))
        self.loop = SourceLoop(task, resume_point, lambda: get_model(settings))
        if isinstance(self.loop.reader, CameraReader):
            self.loop.reader.wait_context = wait_context
        self.steps = self.loop.run_steps(support_operator_edits(backend))

    def update_status(self, batch: ResultBatch, *, has_ended: bool) -> None:
        """Copy the source's status after its latest step, and its new clip chunks, to `batch`."""
        loop = self.loop
        if loop.clip_recorder:
            batch.clip_chunks += loop.clip_recorder.pop_chunks()
        batch.health = copy(loop.reader.health)
        batch.warnings = loop.warnings
        batch.last_command_number = loop.last_command_number
        batch.has_ended = has_ended
        if has_ended:
            batch.output_result = loop.output_result

    def take_snapshot(self, frame: Frame | None, max_side: int | None) -> Snapshot | None:
        """Encode `frame`, if there is one, and keep its packets for a later backfill."""
        if frame is None:
            return None
        self.loop.reader.retain_packets()
        return Snapshot.from_frame(frame, max_side)

    def close(self, keep_outputs: bool) -> None:
        """Release the source. If it has not ended, keep or discard its partial output files."""
        if keep_outputs:
            self.steps.close()
        else:
            with suppress(InterruptedError):
                self.steps.throw(InterruptedError())
