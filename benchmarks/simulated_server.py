"""`followspot serve` with simulated cameras, which cost their workers almost nothing.

Everything in the server's process is real: Ray's calls, the supervisors, the store and the routes.
"""

import math
import time
from contextlib import contextmanager

from followspot.cli import main
from followspot.dashboards import server
from followspot.operators.base import Step, View
from followspot.operators.coverage import CountSetup, CoverageSpan
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from followspot.types import Box, Observation

FPS = 10
TARGET_COUNT = 4
CHECKPOINT_INTERVAL_FRAMES = 10 * FPS
CHECKPOINT = bytes(range(256)) * 465 * TARGET_COUNT
"""119 kB for each target, as `longterm` has."""


class SimulatedCamera:
    """Stands in for a `CameraThread`, with the frames that are due by the clock."""

    is_hung = False

    def __init__(self, camera_id: int) -> None:
        self._origin = round(time.time(), 3)
        self._frame_count = 0
        self._checkpoint_phase = 7 * camera_id % CHECKPOINT_INTERVAL_FRAMES

    def take_reply(self, *, only_if_urgent: bool) -> ResultBatch | None:
        due_count = math.floor((time.time() - self._origin) * FPS) + 1
        if only_if_urgent or due_count == self._frame_count:
            return None
        batch = ResultBatch()
        for index in range(self._frame_count, due_count):
            self._add_frame(batch, index)
        self._frame_count = due_count
        return batch

    def _add_frame(self, batch: ResultBatch, index: int) -> None:
        seconds = index / FPS
        utc = self._origin + seconds
        boxes = [Box(index % 600 / 0.97, 62.1 * lane, 84.3, 44.7) for lane in range(TARGET_COUNT)]
        rows = [
            Observation(index, seconds, f"van{lane}", box, 0.9, utc)
            for lane, box in enumerate(boxes)
        ]
        view = None if index else View(768, 576, FPS, self._origin, b"")
        span = CoverageSpan(max(index - 1, 0) / FPS, seconds, self._origin, CountSetup())
        is_checkpoint_due = index % CHECKPOINT_INTERVAL_FRAMES == self._checkpoint_phase
        step = Step(None, rows, [], view, (span,))
        batch.add_step(step, CHECKPOINT if is_checkpoint_due else None, include_rows=True)
        batch.frame_count += 1
        batch.last_frame = FrameStamp(index, seconds)
        batch.health.arrival_time = utc


@contextmanager
def start_ray_with_simulated_workers(address, ray_session=server.ray_session):
    """Enter `ray_session`, which must precede the import of Ray, and replace the worker class."""
    with ray_session(address):
        from followspot.pipeline.distributed import pool
        from followspot.pipeline.distributed.camera_worker import CameraWorker

        class SimulatedWorker(CameraWorker):
            async def start_task(self, camera_id, host_id, assignment):
                self._cameras[camera_id] = SimulatedCamera(camera_id)

            async def take_snapshot(self, camera_id, max_side):
                return None

            async def finish_task(self, camera_id, keep_outputs):
                self._cameras.pop(camera_id, None)

        pool.CameraWorker = SimulatedWorker
        yield


if __name__ == "__main__":
    server.ray_session = start_ray_with_simulated_workers
    main()
