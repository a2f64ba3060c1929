"""Batch runs with `motion`: false targets, CPU cost, scaling over cores, and memory.

python benchmarks/batch.py [empty] [cost] [cores] [memory]
"""

import json
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# NumPy and OpenCV read these on import.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"

import av
import cv2
import numpy as np
import psutil

from benchmarks.harness import run_cases
from followspot.operators.detection.motion import Motion
from followspot.operators.sources import synthetic
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.loop import SourceLoop
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from tests.helpers import video_factory
from tests.helpers.commands import CLI_COMMAND
from tests.helpers.documents import write_pipeline

NOISE_MARGIN = 64
"""Pixels by which the noise image exceeds the frame. Each frame crops it at a random offset."""


class MotionResult(NamedTuple):
    """The outcome of tracking one video in this process."""

    cpu_seconds: float
    target_count: int


class PipelineCost(NamedTuple):
    """The cost of one `followspot run`. Memory is the peak proportional set size."""

    wall_seconds: float
    total_mib: float
    largest_process_mib: float


def encode_empty_scene(
    size: tuple[int, int],
    fps: int,
    frame_count: int,
    bit_rate: int,
    get_brightness: Callable[[float], float],
) -> bytes:
    """Return H.264 of an empty street with sensor noise, lit by `get_brightness(seconds)`."""
    width, height = size
    background = cv2.resize(synthetic.draw_background(seed=3), size).astype(np.float32)
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 4, (height + NOISE_MARGIN, width + NOISE_MARGIN, 3)).astype(np.float32)

    def generate_images():
        for index in range(frame_count):
            x, y = rng.integers(NOISE_MARGIN, size=2)
            frame_noise = noise[y : y + height, x : x + width]
            brightness = get_brightness(index / fps)
            yield cv2.addWeighted(background, brightness, frame_noise, 1, 0, dtype=cv2.CV_8U)

    return video_factory.encode_h264(generate_images(), fps, g=50, bf=3, b=bit_rate)


def track_motion(path: Path, skip_still: bool = False) -> MotionResult:
    """Run the `motion` operator and the tracker on the video at `path`."""
    backend = create_local_backend(load_model(Settings(device="cpu")))
    start_time = time.process_time()
    task = Task("empty", Recording((path,), skip_still=skip_still), operators=(Motion(),))
    steps = SourceLoop(task).run_steps(backend)
    target_count = sum(event.type == "started" for step, _ in steps for event in step.events)
    return MotionResult(time.process_time() - start_time, target_count)


def run_pipeline(directory: Path, uri: str, cpu_count: int | None = None) -> PipelineCost:
    """Run a pipeline with motion, a line and three sinks on `uri`.

    With `cpu_count`, the run is pinned to that many cores, and memory is not sampled.
    """
    pipeline_path = write_pipeline(
        directory,
        sources=[{"name": "all", "uri": uri}],
        operators=[
            {"type": "motion"},
            {"type": "line", "name": "post", "points": [[300, 0], [300, 360]]},
        ],
        sinks=[
            {"type": "csv", "path": "out/{source}.csv"},
            {"type": "events", "path": "out/{source}.events"},
            {"type": "report", "path": "out/report.html"},
        ],
    )
    command = [*CLI_COMMAND, "run", "--redo", pipeline_path]
    environment = dict(os.environ)
    if cpu_count:
        command = ["taskset", "-c", f"0-{cpu_count - 1}", *command]
        # Ray counts the machine's CPUs, and ignores the affinity mask.
        environment["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": cpu_count})
    total_bytes = 0
    largest_bytes = 0
    start_time = time.monotonic()
    root = psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    while root.poll() is None:
        if not cpu_count:
            with suppress(psutil.Error):
                processes = [root, *root.children(recursive=True)]
                sizes = [process.memory_full_info().pss for process in processes]
                total_bytes = max(total_bytes, sum(sizes))
                largest_bytes = max(largest_bytes, *sizes)
        time.sleep(0.1 if cpu_count else 0.5)
    assert root.returncode == 0
    return PipelineCost(time.monotonic() - start_time, total_bytes / 2**20, largest_bytes / 2**20)


def count_false_targets(directory: Path) -> None:
    """Count the targets in ten minutes of an empty scene whose light flickers and fades."""

    def get_brightness(seconds: float) -> float:
        return (1.1 - 0.7 * seconds / 600) * (1 + 0.04 * np.sin(23 * seconds))

    path = directory / "dusk.mp4"
    path.write_bytes(encode_empty_scene((640, 360), 10, 6000, 1_000_000, get_brightness))
    print(f"ten minutes of noise, flicker and dusk: {track_motion(path).target_count} targets")


def measure_empty_scene_cost(directory: Path) -> None:
    """Compare the CPU time of tracking an empty 1080p scene with that of decoding it."""
    path = directory / "video.mp4"
    video_bytes = encode_empty_scene((1920, 1080), 25, 250, 4_000_000, lambda seconds: 1)
    video_factory.write_looped_video(path, 3000, video_bytes)
    start_time = time.process_time()
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        frame_count = sum(1 for _ in container.decode(video=0))
    decode_seconds = time.process_time() - start_time
    megabits_per_second = path.stat().st_size * 8 * 25 / frame_count / 1e6
    print(f"empty 1080p, {megabits_per_second:.1f} Mbit/s: {decode_seconds:.1f} s to decode")
    for name, skip_still in (("every frame", False), ("skip_still", True)):
        result = track_motion(path, skip_still)
        ratio = result.cpu_seconds / decode_seconds
        print(f"  {name}: {ratio:.2f} times that, {result.target_count} targets")


def measure_core_scaling(directory: Path) -> None:
    """Compare the wall time of 200 short files on one core and on two."""
    (directory / "videos").mkdir()
    video_factory.write_looped_video(directory / "original.mp4", 100)
    for index in range(200):
        os.link(directory / "original.mp4", directory / f"videos/{index}.mp4")
    one_core_seconds = run_pipeline(directory, "videos", cpu_count=1).wall_seconds
    two_core_seconds = run_pipeline(directory, "videos", cpu_count=2).wall_seconds
    print(
        f"200 files: {one_core_seconds:.0f} s on one core and {two_core_seconds:.0f} s on two, "
        f"{one_core_seconds / two_core_seconds:.2f} times as fast"
    )


def measure_memory(directory: Path) -> None:
    """Compare the peak memory of 6 and 60 minutes of video with a new target in each loop."""
    boxes = (video_factory.get_lap_box(0)._replace(x=12 * index - 200) for index in range(200))
    video_bytes = video_factory.encode_h264(
        video_factory.draw_scene((box, synthetic.ORANGE)) for box in boxes
    )
    for minutes in (6, 60):
        frame_count = minutes * 60 * video_factory.FPS
        video_factory.write_looped_video(directory / "video.mp4", frame_count, video_bytes)
        cost = run_pipeline(directory, "video.mp4")
        print(
            f"{minutes} minutes in {cost.wall_seconds:.0f} s: {cost.total_mib:.0f} MiB in total, "
            f"{cost.largest_process_mib:.0f} in the largest process"
        )


if __name__ == "__main__":
    run_cases(
        empty=count_false_targets,
        cost=measure_empty_scene_cost,
        cores=measure_core_scaling,
        memory=measure_memory,
    )
