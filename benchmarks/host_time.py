"""`longterm`'s CPU time for each target and step outside the engine, which crops and infers.

python benchmarks/host_time.py

It uses only the public `Model` interface, so it also runs in a checkout of an older release.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from followspot.operators.sources import synthetic
from followspot.trackers.base import Model, Scene
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.types import Box, create_numbered_starts

VANS_PER_SCENE = 4
WARMUP_STEP_COUNT = 2


class Workload(NamedTuple):
    """How many targets are stepped together, how they move, and how many steps are timed."""

    name: str
    target_count: int
    fps: int
    is_moving: bool
    step_count: int
    age_seconds: float = 3.0
    """Of the targets. For its first two seconds, a drawn target is checked for a departure."""


WORKLOADS = (
    Workload("1 target, 10 fps", 1, fps=10, is_moving=True, step_count=18),
    Workload("1 target, 25 fps", 1, fps=25, is_moving=True, step_count=48),
    Workload("256 targets, 4 fps", 256, fps=4, is_moving=True, step_count=4),
    Workload("256 targets, 10 fps", 256, fps=10, is_moving=True, step_count=6),
    Workload("256 targets, 25 fps", 256, fps=25, is_moving=True, step_count=12),
    Workload("256 new targets, 10 fps", 256, fps=10, is_moving=True, step_count=6, age_seconds=0),
    Workload("256 parked targets, 10 fps", 256, fps=10, is_moving=False, step_count=6),
)


class EngineTimer:
    """Accumulates the CPU time of a model's engine."""

    def __init__(self, model: Model) -> None:
        self.seconds = 0.0
        self._run_requests = model.engine.run_requests
        model.engine.run_requests = self.run_requests

    def run_requests(self, requests: list) -> list:
        start_time = time.process_time()
        outputs = self._run_requests(requests)
        self.seconds += time.process_time() - start_time
        return outputs


def measure_step(model: Model, timer: EngineTimer, workload: Workload) -> tuple[float, float]:
    """Return the mean host and engine seconds for one target in one step."""
    frame_count = 1 + WARMUP_STEP_COUNT + workload.step_count
    images = list(synthetic.generate_street(workload.fps, frame_count / workload.fps))
    if not workload.is_moving:
        images = images[:1] * len(images)
    height, width = images[0].shape[:2]
    x, y, w, h = synthetic.get_van_box(0)
    boxes = [Box(x + dx, y + dy, w, h) for dx in (0, width) for dy in (0, height)]
    starts = create_numbered_starts(boxes[: workload.target_count], 0)
    scenes = [Scene.from_starts(starts) for _ in range(0, workload.target_count, VANS_PER_SCENE)]
    tiled_images = (np.tile(image, (2, 2, 1)) for image in images)
    durations = []
    first_frame, *frames = synthetic.convert_to_frames(tiled_images, workload.fps)
    for frame in (replace(first_frame, time=-workload.age_seconds), *frames):
        timer.seconds = 0.0
        start_time = time.process_time()
        model.step([(scene, frame) for scene in scenes])
        durations.append((time.process_time() - start_time - timer.seconds, timer.seconds))
    host_seconds, engine_seconds = np.mean(durations[1 + WARMUP_STEP_COUNT :], 0)
    return host_seconds / workload.target_count, engine_seconds / workload.target_count


def main() -> None:
    cv2.setNumThreads(1)
    model = load_model(Settings(device="cpu"))
    model.engine.prepare()
    timer = EngineTimer(model)
    for workload in WORKLOADS:
        host_seconds, engine_seconds = measure_step(model, timer, workload)
        print(
            f"{workload.name}: host {1e6 * host_seconds:.0f} µs, "
            f"engine {1e6 * engine_seconds:.0f} µs",
            flush=True,
        )


if __name__ == "__main__":
    main()
