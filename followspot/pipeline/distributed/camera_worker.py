"""The actor that runs several cameras, each in a thread, with one copy of each model."""

import asyncio
import gc
import threading
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import ray

from followspot.operators.detection.matching import preload_assignment_solver
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed.activity import ActivityMarker, pop_suspects
from followspot.pipeline.distributed.async_waits import wait_for_event
from followspot.pipeline.distributed.camera_thread import BatchReply, BatchRequest, CameraThread
from followspot.pipeline.distributed.shared_model import ModelBatcher
from followspot.pipeline.distributed.task_run import TaskAssignment
from followspot.pipeline.distributed.worker_setup import get_cached_model, prepare_process
from followspot.pipeline.stream.results import Snapshot
from followspot.trackers.base import Model
from followspot.trackers.settings import Settings
from followspot.types import Start

FLUSH_INTERVAL_SECONDS = 0.125
"""How long rows wait for a reply. The server's cost is mostly per batch, not per row."""


class CameraWorker:
    """Serves one `CameraHost`, which chooses each `camera_id`. See `CameraThread` for the calls."""

    def __init__(self, home: str | None) -> None:
        prepare_process(home)
        # Otherwise the first edit that adds a finder would stall its camera for this import.
        preload_assignment_solver()
        gc.freeze()
        self._cameras: dict[int, CameraThread] = {}
        self._batchers: WeakValueDictionary[int, ModelBatcher] = WeakValueDictionary()
        """By the `id` of the model."""
        self._model_lock = threading.Lock()
        self._has_urgent_reply = asyncio.Event()
        self._flush_time = 0.0

    async def confirm_ready(self) -> None:
        """Return at once, to show that the actor has started."""

    async def pop_suspects(self, host_id: str) -> list[int]:
        """Return the ids of the cameras that may have killed another worker on this node."""
        return pop_suspects(_get_marker_directory(host_id))

    async def start_task(self, camera_id: int, host_id: str, assignment: TaskAssignment) -> None:
        marker = ActivityMarker(_get_marker_directory(host_id), camera_id)
        event_loop = asyncio.get_running_loop()
        notify_urgent = partial(event_loop.call_soon_threadsafe, self._has_urgent_reply.set)
        camera = CameraThread(marker, notify_urgent)
        self._cameras[camera_id] = camera
        await asyncio.wrap_future(camera.start_task(assignment, partial(self._get_model, marker)))

    async def update_task(self, camera_id: int, task: Task) -> None:
        await asyncio.wrap_future(self._cameras[camera_id].update_task(task))

    async def check_start(self, camera_id: int, start: Start) -> None:
        if camera := self._cameras.get(camera_id):
            await asyncio.wrap_future(camera.check_start(start))

    async def take_snapshot(self, camera_id: int, max_side: int | None) -> Snapshot | None:
        camera = self._cameras.get(camera_id)
        return await asyncio.to_thread(camera.take_snapshot, max_side) if camera else None

    async def finish_task(self, camera_id: int, keep_outputs: bool) -> None:
        if camera := self._cameras.pop(camera_id, None):
            await asyncio.wrap_future(camera.finish_task(keep_outputs))

    async def exchange_batches(
        self, requests: Mapping[int, BatchRequest], is_shared: bool
    ) -> dict[int, BatchReply]:
        """Return the requested cameras' events at once, or else their rows at the next flush.

        A camera with nothing to report is omitted. If `is_shared` and a camera is hung, raise
        TimeoutError, since a thread can be stopped only with its process.
        """
        cameras = {key: self._cameras[key] for key in requests if key in self._cameras}
        for camera_id, camera in cameras.items():
            camera.request = requests[camera_id]
        if is_shared and any(camera.is_hung for camera in self._cameras.values()):
            raise TimeoutError
        while True:
            self._has_urgent_reply.clear()
            remaining_seconds = self._flush_time - time.monotonic()
            is_flush_due = remaining_seconds <= 0
            if is_flush_due:
                self._flush_time = time.monotonic() + FLUSH_INTERVAL_SECONDS
            replies = {
                camera_id: reply
                for camera_id, camera in cameras.items()
                if (reply := camera.take_reply(only_if_urgent=not is_flush_due))
            }
            if replies or is_flush_due:
                return replies
            await wait_for_event(self._has_urgent_reply, remaining_seconds)

    def _get_model(self, marker: ActivityMarker, settings: Settings) -> Model[Any]:
        with self._model_lock:
            model = get_cached_model(settings)
            batcher = self._batchers.setdefault(id(model), ModelBatcher(model))
        return batcher.create_proxy(marker)


def _get_marker_directory(host_id: str) -> Path:
    return Path(ray.get_runtime_context().get_temp_dir(), "followspot-activity", host_id)
