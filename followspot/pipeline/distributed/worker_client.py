"""A supervisor's connection to the actor that runs its source."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from followspot.errors import InputError, RunError
from followspot.pipeline.distributed.task_run import TaskAssignment
from followspot.pipeline.distributed.worker_errors import call_actor
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.results import ResultBatch
from followspot.trackers.settings import Settings


class WorkerClient:
    """Calls a `SourceWorker`. See `translate_ray_errors` for the exceptions."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor
        self.is_healthy = True
        """False if the actor is dead or hung, so that the pool does not reuse it."""

    async def call_method(
        self, method_name: str, *arguments: Any, timeout_seconds: float | None = None
    ) -> Any:
        """Return the result of the worker's method for this source."""
        method = getattr(self.actor, method_name)
        return await call_actor(method, *arguments, timeout_seconds=timeout_seconds)

    async def start_task(self, assignment: TaskAssignment, timeout_seconds: float) -> None:
        await self.call_method("start_task", assignment, timeout_seconds=timeout_seconds)

    async def process_batch(
        self, commands: Sequence[TargetCommand], is_stopping: bool, timeout_seconds: float
    ) -> ResultBatch:
        """Queue `commands`, and return the source's next results."""
        batch: ResultBatch = await self.call_method(
            "process_batch", commands, is_stopping, timeout_seconds=timeout_seconds
        )
        return batch

    async def finish_task(self, keep_outputs: bool, timeout_seconds: float) -> None:
        """Release the task. A failure is not raised."""
        try:
            await self.call_method("finish_task", keep_outputs, timeout_seconds=timeout_seconds)
        except (InputError, RunError):
            self.is_healthy = False


class Lease(NamedTuple):
    """The actors assigned to one attempt at one source."""

    client: WorkerClient
    tracker: Any
    """The handle of a TrackerWorker in the split placement, otherwise None."""
    settings: Settings
    """The requested settings, with the device `auto` resolved."""
