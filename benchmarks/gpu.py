"""Target steps per second on a GPU, and on as many CPU cores alone. Needs no PyAV or Ray.

python benchmarks/gpu.py

There are 64 streams of 1080p with four vans each, and each is at a different frame. They are
divided between processes, as between tracker actors. Uploads and crops are timed; decoding is not.
Before it times the GPU, it checks that the GPU's boxes agree with the CPU's, and exits if not.
`longterm` is checked and timed with its table on the host, and with it on the GPU.
"""

import math
import multiprocessing
import statistics
import sys
import time
from functools import cache
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier
from typing import NamedTuple

import cv2

from followspot.frame import Frame
from followspot.operators.sources import synthetic
from followspot.trackers.base import Scene
from followspot.trackers.loading import load_model
from followspot.trackers.longterm import batch
from followspot.trackers.settings import Settings
from followspot.types import Box, create_numbered_starts

STREAM_COUNT = 64
TARGETS_PER_STREAM = 4
SOURCE_FPS = 50
WARMUP_STEP_COUNT = 2
"""The first step initializes the targets, and the second uses the wide search region."""
MIN_AGREEMENT_IOU = 0.9
TABLE_PLACEMENTS = {"host": math.inf, "GPU": 1}
"""The value of `batch.MIN_DEVICE_TARGET_COUNT` that puts the table there."""


class Workload(NamedTuple):
    """A frame rate, and how many steps and repeats are timed at it."""

    name: str
    fps: int
    step_count: int
    repeat_count: int


VISIBLE = Workload("in view, 25 fps", fps=25, step_count=24, repeat_count=3)
ALL_SEARCHED = Workload("in view, 4 fps", fps=4, step_count=3, repeat_count=3)
"""Template matching cannot bridge this frame interval, so each step runs the network."""
OCCLUDED = Workload("passing behind the kiosk, 25 fps", fps=25, step_count=150, repeat_count=1)


@cache
def generate_frames() -> list[Frame]:
    """Return 1080p frames that tile the synthetic street 2 by 2. Forked workers share them."""
    images = (
        cv2.vconcat([cv2.hconcat([cv2.resize(image, (960, 540))] * 2)] * 2)
        for image in synthetic.generate_street(SOURCE_FPS)
    )
    return list(synthetic.convert_to_frames(images, SOURCE_FPS))


def create_scene(frame: Frame) -> Scene:
    """Return a scene that starts a target on the van in each tile of `frame`."""
    x, y, w, h = (1.5 * value for value in synthetic.get_van_box(frame.time))
    boxes = [Box(x + dx, y + dy, w, h) for dx in (0, 960) for dy in (0, 540)]
    return Scene.from_starts(create_numbered_starts(boxes, 0))


def track_vans(device: str) -> list[Box | None]:
    """Return the boxes of one scene's vans at 25 fps, until they reach the kiosk."""
    model = load_model(Settings(device=device))
    frames = generate_frames()[: 2 * SOURCE_FPS : 2]
    scene = create_scene(frames[0])
    return [row.box for frame in frames for row in model.step([(scene, frame)])[0]]


def check_agreement() -> None:
    """Print the mean IoU of the GPU's boxes with the CPU's, and exit if it is too low."""
    # In a child, since a process that has used CUDA cannot fork workers that do.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        cpu_boxes, gpu_boxes = pool.map(track_vans, ["cpu", "cuda"])
    mean_iou = statistics.mean(
        cpu_box.iou(gpu_box) if cpu_box and gpu_box else float(cpu_box == gpu_box)
        for cpu_box, gpu_box in zip(cpu_boxes, gpu_boxes, strict=True)
    )
    print(f"mean IoU with the CPU's boxes: {mean_iou:.3f}", flush=True)
    if mean_iou < MIN_AGREEMENT_IOU:
        sys.exit(f"the GPU disagrees with the CPU; expected at least {MIN_AGREEMENT_IOU}")


def count_rounds(workload: Workload, settings: Settings) -> int:
    """Return the repeats, plus one on a GPU, in which it captures its CUDA graphs."""
    return workload.repeat_count + 1 if settings.device == "cuda" else workload.repeat_count


def run_worker(
    settings: Settings,
    workloads: list[Workload],
    stream_indices: range,
    barrier: Barrier,
    durations: Queue,
) -> None:
    """Track the streams in `stream_indices`, and put each round's wall seconds in `durations`."""
    model = load_model(settings)
    frames = generate_frames()
    for workload in workloads:
        for _ in range(count_rounds(workload, settings)):
            scenes = [create_scene(frames[index]) for index in stream_indices]
            for step_index in range(WARMUP_STEP_COUNT + workload.step_count):
                if step_index == WARMUP_STEP_COUNT:
                    barrier.wait()
                    start_time = time.perf_counter()
                frame_offset = step_index * SOURCE_FPS // workload.fps
                current_frames = [frames[index + frame_offset] for index in stream_indices]
                model.step(list(zip(scenes, current_frames, strict=True)))
            durations.put(time.perf_counter() - start_time)
            barrier.wait()


def measure_throughput(
    settings: Settings, process_count: int, workloads: list[Workload], stream_count: int
) -> list[float]:
    """Return each workload's target steps per second, from the median over its repeats.

    A repeat lasts as long as its slowest process.
    """
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(process_count)
    durations = context.Queue()
    for process_index in range(process_count):
        stream_indices = range(process_index, stream_count, process_count)
        arguments = (settings, workloads, stream_indices, barrier, durations)
        context.Process(target=run_worker, args=arguments, daemon=True).start()
    rates = []
    for workload in workloads:
        round_seconds = [
            max(durations.get(timeout=120) for _ in range(process_count))
            for _ in range(count_rounds(workload, settings))
        ]
        median_seconds = statistics.median(round_seconds[-workload.repeat_count :])
        rates.append(TARGETS_PER_STREAM * stream_count * workload.step_count / median_seconds)
    for process in context.active_children():
        process.join()
    return rates


def measure_core_rates(
    tracker: str, workloads: list[Workload], core_count: int, stream_count: int
) -> dict[Workload, float]:
    """Print the throughput of `core_count` cores on each workload, and return it for one core."""
    rates = measure_throughput(Settings(tracker, "cpu"), core_count, workloads, stream_count)
    core_rates = {}
    for workload, rate in zip(workloads, rates, strict=True):
        print(f"{tracker}, {workload.name}: {core_count} cores: {rate:,.0f} steps/s", flush=True)
        core_rates[workload] = rate / core_count
    return core_rates


def compare_gpu_rates(
    tracker: str, core_rates: dict[Workload, float], process_counts: list[int]
) -> None:
    """Print the GPU's throughput with each of `process_counts`, relative to `core_rates`."""
    workloads = list(core_rates)
    gpu_settings = Settings(tracker, "cuda")
    for process_count in process_counts:
        gpu_rates = measure_throughput(gpu_settings, process_count, workloads, STREAM_COUNT)
        for workload, gpu_rate in zip(workloads, gpu_rates, strict=True):
            speedup = gpu_rate / process_count / core_rates[workload]
            print(
                f"{tracker}, {workload.name}: GPU and {process_count}: {gpu_rate:,.0f} steps/s, "
                f"{speedup:.1f}x as many cores alone",
                flush=True,
            )


def main() -> None:
    cv2.setNumThreads(1)
    generate_frames()
    core_rates = measure_core_rates("longterm", [VISIBLE, ALL_SEARCHED, OCCLUDED], 8, STREAM_COUNT)
    for placement, target_count in TABLE_PLACEMENTS.items():
        batch.MIN_DEVICE_TARGET_COUNT = target_count
        print(f"with longterm's table on the {placement}:", flush=True)
        check_agreement()
        compare_gpu_rates("longterm", core_rates, [1, 4, 8])
    core_rates = measure_core_rates("siamrpn", [ALL_SEARCHED._replace(repeat_count=1)], 4, 4)
    compare_gpu_rates("siamrpn", core_rates, [1, 4])


if __name__ == "__main__":
    main()
