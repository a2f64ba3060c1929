"""The server's client of the media worker, which replaces the actor if it crashes or hangs."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from followspot.errors import InputError, RunError, WorkerLostError
from followspot.operators.base import View
from followspot.operators.clips.rendering import ClipSpec
from followspot.operators.sources.base import Source
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed.pool import ActorPool
from followspot.pipeline.distributed.worker_errors import call_actor
from followspot.pipeline.service.media_worker import MediaWorker, Preview
from followspot.types import Observation

MAX_CONCURRENT_CALLS = 4
CALL_TIMEOUT_SECONDS = 120.0
CLIP_TIMEOUT_SECONDS = 600.0
MAX_CALL_ATTEMPTS = 2
"""The first crash may be caused by a concurrent call's file, or by an earlier kill."""


class MediaClient:
    """Runs short decoding tasks on a MediaWorker. Every failure raises InputError."""

    def __init__(self, pool: ActorPool) -> None:
        self._pool = pool
        # Calls queue here and not in the actor, so that queueing does not count toward the timeout.
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_CALLS)
        self._actor = self._start_actor()

    async def wait_until_ready(self) -> None:
        await self._call_worker("confirm_ready")

    async def check_plan(self, plan: Plan) -> None:
        """Open the weights and the explicitly named sources of `plan`."""
        await self._call_worker("check_plan", plan)

    async def check_task(self, task: Task) -> None:
        """Open the source of `task`, and check its targets against it."""
        await self._call_worker("check_task", task)

    async def measure_duration(self, recording: Source) -> float:
        """Return the seconds from the first frame of `recording` to its last."""
        return cast(float, await self._call_worker("measure_duration", recording))

    async def matches_first_frame(self, recording: Source, view: View) -> bool:
        """Return whether the first frame of `recording` is the one in `view`."""
        return cast(bool, await self._call_worker("matches_first_frame", recording, view))

    async def read_preview(
        self, source: Source, frame_index: int, start_seconds: float, max_side: int | None
    ) -> Preview:
        """Return a camera's next frame, or a recording's at a nonzero index or else at a time.

        With `analysis_fps`, a time selects the next analyzed frame.
        """
        arguments = (source, frame_index, start_seconds, max_side)
        return cast(Preview, await self._call_worker("read_preview", *arguments))

    async def render_clip(
        self,
        recording: Source,
        start_seconds: float,
        end_seconds: float,
        observations: Sequence[Observation],
    ) -> bytes:
        """Return a time range of a recording as H.264 in MP4, with `observations` drawn on it."""
        arguments = (recording, start_seconds, end_seconds, observations)
        return cast(bytes, await self._call_worker("render_clip", *arguments))

    async def write_clip(self, spec: ClipSpec, path: Path, stream_path: Path) -> float:
        """Write an event's clip as `rendering.write_clip` does, and return its start time."""
        arguments = (spec, path, stream_path)
        return cast(float, await self._call_worker("write_clip", *arguments))

    async def _call_worker(self, method_name: str, *arguments: Any) -> Any:
        async with self._semaphore:
            try:
                return await self._call_with_restart(method_name, *arguments)
            except WorkerLostError:
                raise InputError("this video crashes or hangs the decoder") from None
            except RunError as error:
                raise InputError(str(error)) from None

    @retry(
        retry=retry_if_exception_type(WorkerLostError),
        stop=stop_after_attempt(MAX_CALL_ATTEMPTS),
        reraise=True,
    )
    async def _call_with_restart(self, method_name: str, *arguments: Any) -> Any:
        actor = self._actor
        method = getattr(actor, method_name)
        is_clip = method_name == "write_clip"
        timeout_seconds = CLIP_TIMEOUT_SECONDS if is_clip else CALL_TIMEOUT_SECONDS
        try:
            return await call_actor(method, *arguments, timeout_seconds=timeout_seconds)
        except WorkerLostError:
            # A concurrent call may have replaced the actor already.
            if actor is self._actor:
                ray.kill(actor)
                self._actor = self._start_actor()
            raise

    def _start_actor(self) -> Any:
        # It runs on the server's node, which is the only one that has the data directory.
        node_id = ray.get_runtime_context().get_node_id()
        return self._pool.start_actor(
            MediaWorker,
            max_concurrency=MAX_CONCURRENT_CALLS,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False),
        )
