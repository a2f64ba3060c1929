"""The thread that runs one camera of a `CameraWorker`, and buffers its results."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from followspot.errors import InputError, RunError
from followspot.frame import Frame
from followspot.operators.base import Step
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed.activity import ActivityMarker
from followspot.pipeline.distributed.task_run import TaskAssignment, TaskRun
from followspot.pipeline.distributed.worker_errors import translate_worker_error
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.partial_checkpoints import CheckpointReducer
from followspot.pipeline.stream.results import ResultBatch, Snapshot
from followspot.trackers.base import Model
from followspot.trackers.settings import Settings
from followspot.types import Start

MAX_BUFFER_SECONDS = 1.0
"""A camera pauses when its results are not taken for this long, and then drops frames."""

type BatchReply = ResultBatch | InputError | RunError


class BatchRequest(NamedTuple):
    """A supervisor's request for its next batch."""

    commands: Sequence[TargetCommand] = ()
    is_stopping: bool = False


class CameraThread:
    """Tracks ahead of the supervisor's commits. Calls run in its thread, between two steps.

    Its public methods are for the worker's other threads.
    """

    def __init__(self, marker: ActivityMarker, notify_urgent: Callable[[], object]) -> None:
        """The camera's thread calls `notify_urgent` when a reply should not wait."""
        self.request = BatchRequest()
        self._marker = marker
        self._notify_urgent = notify_urgent
        self._executor = ThreadPoolExecutor(1, "camera-loop")
        self._run: TaskRun | None = None
        self._reducer = CheckpointReducer()
        self._is_tracking = False
        self._lock = threading.Lock()
        """Guards the attributes below."""
        self._batch: ResultBatch | None = None
        self._batch_start_time = 0.0
        self._batch_frame: Frame | None = None
        self._delivered_frame: Frame | None = None
        self._error: InputError | RunError | None = None
        self._is_paused = False

    @property
    def is_hung(self) -> bool:
        """Opening a task is exempt, because it can download a model."""
        return self._run is not None and self._marker.is_hung

    def start_task(
        self, assignment: TaskAssignment, get_model: Callable[[Settings], Model[Any]]
    ) -> Future[None]:
        """Open the task, and then track until it ends or `finish_task` is called."""

        def open_task() -> None:
            run = TaskRun(assignment, get_model, self._marker.exclude_wait)
            self._marker.mark_busy()
            self._run = run
            self._is_tracking = True
            self._submit_call(self._continue_tracking)

        return self._submit_call(open_task)

    def update_task(self, task: Task) -> Future[None]:
        """Continue with the edited `task`. The next batch has its first checkpoint."""

        def apply_edit() -> None:
            assert self._run is not None
            self._run.loop.update_task(task)
            while self._is_tracking and self._run.loop.has_pending_edit:
                self._run_step()

        return self._submit_call(apply_edit)

    def check_start(self, start: Start) -> Future[None]:
        """The future raises `InputError` if a target could not be added at `start`."""
        assert self._run is not None
        return self._submit_call(self._run.loop.check_start, start)

    def take_snapshot(self, max_side: int | None) -> Snapshot | None:
        """Return the last frame whose results were taken. This runs in the caller's thread."""
        return self._run.take_snapshot(self._delivered_frame, max_side) if self._run else None

    def finish_task(self, keep_outputs: bool) -> Future[None]:
        """Release the task and end the thread. Results that were not taken are discarded."""

        def close_task() -> None:
            self._is_tracking = False
            with self._lock:
                self._is_paused = False
            try:
                if self._run:
                    self._run.close(keep_outputs)
            finally:
                self._marker.delete_file()
                self._executor.shutdown(wait=False, cancel_futures=True)

        return self._submit_call(close_task)

    def take_reply(self, *, only_if_urgent: bool) -> BatchReply | None:
        """Remove and return the buffered results, or after them the error that ended the task."""
        with self._lock:
            batch = self._batch
            if batch is None:
                return self._error
            if only_if_urgent and not (self._error or _is_urgent(batch)):
                return None
            self._batch = None
            self._delivered_frame = self._batch_frame
            if self._is_paused:
                self._is_paused = False
                self._submit_call(self._continue_tracking)
            return batch

    def _submit_call(self, function: Callable[..., None], *arguments: Any) -> Future[None]:
        def run_call() -> None:
            self._marker.mark_busy()
            try:
                function(*arguments)
            finally:
                self._marker.mark_idle()

        return self._executor.submit(run_call)

    def _continue_tracking(self) -> None:
        """Run one step, and queue the next behind any other call."""
        if not self._is_tracking:
            return
        self._run_step()
        with self._lock:
            buffer_seconds = time.monotonic() - self._batch_start_time
            self._is_paused = self._batch is not None and buffer_seconds > MAX_BUFFER_SECONDS
            if not self._is_paused:
                self._submit_call(self._continue_tracking)

    def _run_step(self) -> None:
        try:
            is_urgent = self._buffer_step()
        # A plugin's `sys.exit` must also fail only this camera.
        except BaseException as error:
            self._is_tracking = False
            self._error = translate_worker_error(error)
            is_urgent = True
        if is_urgent:
            self._notify_urgent()

    def _buffer_step(self) -> bool:
        """Add the next step to the batch, and return whether the batch is urgent."""
        run = self._run
        assert run is not None
        request = self.request
        for command in request.commands:
            run.loop.queue_command(command)
        if request.is_stopping:
            run.loop.request_stop()
        result = next(run.steps, None)
        self._is_tracking = result is not None
        step, checkpoint = result or (Step(None, [], []), None)
        task = run.loop.task
        partial_checkpoint = None
        if checkpoint:
            operators = task.operators_by_id
            partial_checkpoint = self._reducer.reduce_checkpoint(checkpoint, step, operators)
        with self._lock:
            if self._batch is None:
                self._batch = ResultBatch()
                self._batch_start_time = time.monotonic()
            if partial_checkpoint:
                self._batch.partial_checkpoint = partial_checkpoint
                checkpoint = None
            self._batch.add_step(step, checkpoint, include_rows=task.commit_policy.uses_store)
            run.update_status(self._batch, has_ended=result is None)
            self._batch_frame = run.loop.last_tracked_frame
            return _is_urgent(self._batch)


def _is_urgent(batch: ResultBatch) -> bool:
    return bool(batch.events) or batch.has_ended
