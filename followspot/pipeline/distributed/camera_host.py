"""The server's side of a `CameraWorker`: one call carries the batches of all its cameras."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple
from uuid import uuid4

import ray

from followspot.errors import InputError, RunError, WorkerLostError
from followspot.pipeline.distributed.activity import HANG_SECONDS
from followspot.pipeline.distributed.async_waits import wait_for_event
from followspot.pipeline.distributed.camera_thread import BatchReply, BatchRequest
from followspot.pipeline.distributed.shared_model import SharedStepError
from followspot.pipeline.distributed.task_run import TaskAssignment
from followspot.pipeline.distributed.worker_client import WorkerClient
from followspot.pipeline.distributed.worker_errors import call_actor, translate_ray_errors
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.results import ResultBatch

COMMIT_WAIT_SECONDS = 0.1
"""How long the next exchange waits for the cameras that are committing the previous one."""


class _PendingRequest(NamedTuple):
    request: BatchRequest
    reply: asyncio.Future[BatchReply]


class CameraHost:
    """Multiplexes the requests of one actor's cameras. It cannot be used after a failure."""

    def __init__(
        self, actor: Any, handle_failure: Callable[["CameraHost"], None] | None = None
    ) -> None:
        """`handle_failure` is given only if cameras share the actor, which is then watched."""
        self.id = uuid4().hex
        self.actor = actor
        self.clients: dict[int, CameraClient] = {}
        self.is_closed = False
        self._handle_failure = handle_failure
        self._camera_ids = count()
        self._requests: dict[int, _PendingRequest] = {}
        self._committing_ids: set[int] = set()
        self._has_request = asyncio.Event()
        self._has_committed = asyncio.Event()
        self._exchange_task = asyncio.create_task(self._run_exchanges())

    def add_client(self, key: Hashable) -> "CameraClient":
        """Add the camera that `key` identifies across restarts, and return its client."""
        client = CameraClient(self, next(self._camera_ids), key)
        self.clients[client.camera_id] = client
        return client

    def remove_client(self, client: "CameraClient") -> None:
        del self.clients[client.camera_id]
        self._mark_committed(client.camera_id)

    async def request_batch(self, camera_id: int, request: BatchRequest) -> BatchReply:
        """Return the camera's next reply, which is WorkerLostError if the actor is lost."""
        if self.is_closed:
            return WorkerLostError("a worker process died")
        reply: asyncio.Future[BatchReply] = asyncio.get_running_loop().create_future()
        self._requests[camera_id] = _PendingRequest(request, reply)
        self._has_request.set()
        self._mark_committed(camera_id)
        try:
            return await reply
        finally:
            self._requests.pop(camera_id, None)

    def report_failure(self) -> None:
        """Kill the actor, which is dead or hung, so that all its cameras restart."""
        if not self.is_closed:
            self.close()
            if self._handle_failure:
                self._handle_failure(self)

    def close(self) -> None:
        """Kill the actor, and fail the requests that wait for it."""
        self.is_closed = True
        ray.kill(self.actor)
        self._exchange_task.cancel()
        for camera_id in list(self._requests):
            self._deliver_reply(camera_id, WorkerLostError("a worker process died"))

    async def _run_exchanges(self) -> None:
        is_shared = self._handle_failure is not None
        # Native code that hangs with the GIL also stops the worker's own check for hung cameras.
        timeout_seconds = HANG_SECONDS if is_shared else None
        with suppress(InputError, RunError):
            while True:
                await self._wait_for_requests()
                requests = {key: pending.request for key, pending in self._requests.items()}
                replies = await call_actor(
                    self.actor.exchange_batches,
                    requests,
                    is_shared,
                    timeout_seconds=timeout_seconds,
                )
                for camera_id, reply in replies.items():
                    self._deliver_reply(camera_id, reply)
        self.report_failure()

    async def _wait_for_requests(self) -> None:
        if self._committing_ids:
            self._has_committed.clear()
            await wait_for_event(self._has_committed, COMMIT_WAIT_SECONDS)
            self._committing_ids.clear()
        while not self._requests:
            self._has_request.clear()
            await self._has_request.wait()

    def _deliver_reply(self, camera_id: int, reply: BatchReply) -> None:
        pending = self._requests.pop(camera_id, None)
        if pending and not pending.reply.done():
            pending.reply.set_result(reply)
            self._committing_ids.add(camera_id)

    def _mark_committed(self, camera_id: int) -> None:
        self._committing_ids.discard(camera_id)
        if not self._committing_ids:
            self._has_committed.set()


class CameraClient(WorkerClient):
    """One camera's connection to its host."""

    def __init__(self, host: CameraHost, camera_id: int, key: Hashable) -> None:
        super().__init__(host.actor)
        self.camera_id = camera_id
        self.key = key
        self.has_task = False
        self.has_failed_shared_step = False
        self.host = host

    async def call_method(
        self, method_name: str, *arguments: Any, timeout_seconds: float | None = None
    ) -> Any:
        return await super().call_method(
            method_name, self.camera_id, *arguments, timeout_seconds=timeout_seconds
        )

    async def start_task(self, assignment: TaskAssignment, timeout_seconds: float) -> None:
        self.has_task = True
        await self.call_method(
            "start_task", self.host.id, assignment, timeout_seconds=timeout_seconds
        )

    async def process_batch(
        self, commands: Sequence[TargetCommand], is_stopping: bool, timeout_seconds: float
    ) -> ResultBatch:
        request = BatchRequest(commands, is_stopping)
        with translate_ray_errors():
            async with asyncio.timeout(timeout_seconds):
                reply = await self.host.request_batch(self.camera_id, request)
        if isinstance(reply, ResultBatch):
            return reply
        self.has_failed_shared_step = isinstance(reply, SharedStepError)
        raise reply

    async def finish_task(self, keep_outputs: bool, timeout_seconds: float) -> None:
        try:
            await self.call_method("finish_task", keep_outputs, timeout_seconds=timeout_seconds)
        except WorkerLostError:
            self.host.report_failure()
        except (InputError, RunError):
            # The camera's thread has ended, so the other cameras can continue.
            return
