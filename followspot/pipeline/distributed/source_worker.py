"""The actor that decodes a recording and writes its output files."""

import gc
import time
from collections.abc import Callable, Generator, Sequence
from itertools import islice
from typing import Any

from followspot.pipeline.distributed.task_run import TaskAssignment, TaskRun
from followspot.pipeline.distributed.worker_setup import get_cached_model, prepare_process
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.results import ResultBatch, Snapshot
from followspot.trackers.settings import Settings

BATCH_SECONDS = 0.25
"""How long one `process_batch` call runs, and so how long a command can wait."""
BUFFERED_BATCH_SECONDS = 1.0
"""The same while results are buffered. A checkpoint usually ends the call sooner."""
GENERATOR_BATCH_SECONDS = 0.03
"""Short, because the items after the last one that the caller needs are wasted work."""
MAX_GENERATOR_BATCH_ITEMS = 16


class SourceWorker:
    """Runs one task at a time. It also tracks, unless it is given a tracker actor."""

    def __init__(self, home: str | None) -> None:
        prepare_process(home)
        self._run: TaskRun | None = None
        self._batch = ResultBatch()
        self._generator: Generator[Any, None, None] | None = None

    def confirm_ready(self) -> None:
        """Return at once, to show that the actor has started."""

    def preload_model(self) -> None:
        """Load the default model before there is a task."""
        get_cached_model(Settings(device="cpu"))
        gc.freeze()

    def start_task(self, assignment: TaskAssignment) -> None:
        """Open the task, or raise `InputError`."""
        self._run = TaskRun(assignment, get_cached_model)
        self._batch = ResultBatch()

    def process_batch(self, commands: Sequence[TargetCommand], is_stopping: bool) -> ResultBatch:
        """Queue `commands`, then track until a checkpoint or a time limit ends the batch."""
        run = self._run
        assert run is not None
        loop = run.loop
        for command in commands:
            loop.queue_command(command)
        if is_stopping:
            loop.request_stop()
        policy = loop.task.commit_policy
        is_buffered = policy.commits_only_at_checkpoints
        deadline = time.monotonic() + (BUFFERED_BATCH_SECONDS if is_buffered else BATCH_SECONDS)
        batch = self._batch
        has_ended = False
        for step, checkpoint in run.steps:
            batch.add_step(step, checkpoint, include_rows=policy.uses_store)
            if checkpoint:
                break
            if time.monotonic() > deadline:
                if is_buffered:
                    return ResultBatch(health=loop.reader.health, warnings=loop.warnings)
                break
        else:
            has_ended = True
        run.update_status(batch, has_ended=has_ended)
        self._batch = ResultBatch()
        return batch

    def take_snapshot(self, max_side: int | None) -> Snapshot | None:
        """Return the latest tracked frame."""
        run = self._run
        return run.take_snapshot(run.loop.last_tracked_frame, max_side) if run else None

    def start_generator(
        self, function: Callable[..., Generator[Any, None, None]], *arguments: Any
    ) -> None:
        """Replace the generator that `read_generator` reads. This is instead of a task."""
        self.close_generator()
        self._generator = function(*arguments)

    def read_generator(self) -> list[Any]:
        """Return the generator's next few items, or none at its end."""
        assert self._generator is not None
        deadline = time.monotonic() + GENERATOR_BATCH_SECONDS
        items = []
        for item in islice(self._generator, MAX_GENERATOR_BATCH_ITEMS):
            items.append(item)
            if time.monotonic() > deadline:
                break
        return items

    def close_generator(self) -> None:
        if self._generator:
            self._generator.close()
        self._generator = None

    def finish_task(self, keep_outputs: bool) -> None:
        """Release the task. If it has not ended, keep or discard its partial output files."""
        run = self._run
        self._run = None
        self._batch = ResultBatch()
        if run:
            run.close(keep_outputs)
