"""The cost of each interface, startup included, as a multiple of decoding alone.

python benchmarks/interfaces.py [start] [long] [grid] [features]

CPU time is the whole machine's, so that all of Ray's processes count. Leave the machine idle.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks import timing_video
from benchmarks.harness import run_cases
from tests.helpers.documents import write_pipeline
from tests.helpers.processes import find_actor_processes
from tests.helpers.server_process import ServerProcess

ROUND_COUNT = 3
LONG_FRAME_COUNT = 3000
DECODE_SCRIPT = """import sys, pathlib
from followspot.operators.sources.video_file import VideoFile
for frame in VideoFile(pathlib.Path(sys.argv[1])): pass"""
API_SCRIPT = """import sys, json, followspot
for observation in followspot.track(sys.argv[1], device="cpu", **json.loads(sys.argv[2])): pass"""


class Cost(NamedTuple):
    """Elapsed time, and the CPU time of the whole machine."""

    wall_seconds: float
    cpu_seconds: float


def read_machine_cpu_seconds() -> float:
    """Return the CPU seconds that all processes have used since boot."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def measure_cost(function: Callable[[], object]) -> Cost:
    """Call `function`, and return its cost."""
    wall_start = time.perf_counter()
    cpu_start = read_machine_cpu_seconds()
    function()
    return Cost(time.perf_counter() - wall_start, read_machine_cpu_seconds() - cpu_start)


def time_python(*arguments: object) -> Cost:
    """Return the cost of running this interpreter with `arguments`."""
    command = [sys.executable, *map(str, arguments)]
    return measure_cost(partial(subprocess.run, command, check=True, capture_output=True))


def read_peak_memory_bytes(process: psutil.Process) -> int:
    """Return the peak resident set size of `process`."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


class Workload:
    """A generated video and its targets. Each `time_*` method processes it by one interface."""

    def __init__(self, directory: Path, target_count: int, height: int, frame_count: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.video_path = directory / "in.mp4"
        self.boxes = timing_video.write_video(self.video_path, target_count, height, frame_count)
        targets = [{"box": box} for box in self.boxes]
        self.source = {"name": "a", "uri": self.video_path.name, "targets": targets}
        self.operators = []
        self.api_arguments = {"boxes": self.boxes}
        self.cli_options = [f"--box={box}" for box in self.boxes]

    def use_automatic_targets(self, operator_type: str) -> None:
        """Replace the drawn targets with those of `motion` or `detect`."""
        self.source = {"name": "a", "uri": self.video_path.name}
        self.operators = [{"type": operator_type}]
        self.api_arguments = {"auto": operator_type}
        self.cli_options = ["--auto", operator_type]

    def use_keyframes(self, frame_indices: list[int]) -> None:
        """Give each target its first box at `frame_indices` instead, and track backward too."""
        path = self.directory / "targets.csv"
        rows = [f"{index},{n},{box}" for index in frame_indices for n, box in enumerate(self.boxes)]
        path.write_text("\n".join(["frame,target,x,y,w,h", *rows]))
        self.source = {"name": "a", "uri": self.video_path.name}
        self.source |= {"targets_file": path.name, "backward": True}
        self.operators = []
        self.api_arguments = {"targets": str(path), "backward": True}
        self.cli_options = ["--targets", path, "--backward"]

    def time_decoding(self) -> Cost:
        return time_python("-c", DECODE_SCRIPT, self.video_path)

    def time_python_api(self) -> Cost:
        return time_python("-c", API_SCRIPT, self.video_path, json.dumps(self.api_arguments))

    def time_track_command(self, *extra_options: object) -> Cost:
        options = [
            "-o",
            self.directory / "out.csv",
            "--device=cpu",
            *self.cli_options,
            *extra_options,
        ]
        return time_python("-m", "followspot", "track", self.video_path, *options)

    def time_run_command(self, placement: str = "chained") -> Cost:
        pipeline_path = write_pipeline(
            self.directory,
            sources=[self.source],
            operators=self.operators,
            sinks=[{"type": "csv", "path": "out.csv"}],
            placement=placement,
            tracker={"device": "cpu"},
        )
        return time_python("-m", "followspot", "run", "--redo", pipeline_path)

    def time_rest_job(self, server: ServerProcess) -> Cost:
        def run_job() -> None:
            job_id = server.create_job(
                self.source, operators=self.operators, tracker={"device": "cpu"}
            )
            # The stream ends with the job. Polling would add to the measured CPU time.
            list(server.stream_messages(job_id, rows="false"))
            assert server.wait_for_job(job_id)["state"] == "succeeded"

        return measure_cost(run_job)


def measure_grid(directory: Path) -> None:
    """Print a Markdown row of wall time ratios for each resolution and target count."""
    print("wall time. video, targets, frames: decoding; Python, track, run, split, REST, --video")
    with ServerProcess(directory) as server:
        for height in (360, 1080, 2160):
            for target_count in (1, 8, 64):
                frame_count = 50 if target_count == 64 or height == 2160 else 250
                workload = Workload(server.media_directory, target_count, height, frame_count)
                decode_seconds = workload.time_decoding().wall_seconds
                costs = [
                    workload.time_python_api(),
                    workload.time_track_command(),
                    workload.time_run_command(),
                    workload.time_run_command("split"),
                    workload.time_rest_job(server),
                    workload.time_track_command("--video", directory / "out.mp4"),
                ]
                cells = [f"{height}p", str(target_count), str(frame_count)]
                cells.append(f"{decode_seconds:.2f} s")
                cells += [f"{cost.wall_seconds / decode_seconds:.1f}" for cost in costs]
                print(f"| {' | '.join(cells)} |", flush=True)


def measure_features(directory: Path) -> None:
    """Print a Markdown row of wall times for each way to start targets, at two video sizes."""
    print("wall seconds. feature, video, frames: decoding, Python, track, run, REST")
    loop_length = timing_video.LOOP_FRAME_COUNT
    frame_count = 3 * loop_length
    with ServerProcess(directory) as server:
        for height in (360, 1080):
            workload = Workload(server.media_directory, 2, height, frame_count)
            features = {
                "keyframes": partial(workload.use_keyframes, [loop_length, 2 * loop_length]),
                "motion": partial(workload.use_automatic_targets, "motion"),
                "detect": partial(workload.use_automatic_targets, "detect"),
            }
            for name, use_feature in features.items():
                use_feature()
                costs = [
                    workload.time_decoding(),
                    workload.time_python_api(),
                    workload.time_track_command(),
                    workload.time_run_command(),
                    workload.time_rest_job(server),
                ]
                cells = [name, f"{height}p", str(frame_count)]
                cells += [f"{cost.wall_seconds:.1f}" for cost in costs]
                print(f"| {' | '.join(cells)} |", flush=True)


def measure_long_video(directory: Path) -> None:
    """Print CPU time ratios on two minutes of 1080p.

    The measurements are interleaved over several rounds, since a shared machine's speed drifts.
    """
    one_target = Workload(directory / "1/media", 1, 1080, LONG_FRAME_COUNT)
    eight_targets = Workload(directory / "8/media", 8, 1080, LONG_FRAME_COUNT)
    peak_memory_bytes = []

    def time_server() -> Cost:
        with ServerProcess(eight_targets.directory.parent) as server:
            cost = eight_targets.time_rest_job(server)
            workers = find_actor_processes(server.process)
            peak_memory_bytes.extend(map(read_peak_memory_bytes, workers))
        return cost

    measurements = {
        "decode_one": one_target.time_decoding,
        "track_one": one_target.time_track_command,
        "decode_eight": eight_targets.time_decoding,
        "run_eight": eight_targets.time_run_command,
        "track_eight": eight_targets.time_track_command,
        "serve_eight": time_server,
    }
    cpu_seconds = {name: np.zeros(ROUND_COUNT) for name in measurements}
    for round_index in range(ROUND_COUNT):
        for name, measure in measurements.items():
            cpu_seconds[name][round_index] = measure().cpu_seconds

    duration_seconds = LONG_FRAME_COUNT / timing_video.FPS
    megabits_per_second = eight_targets.video_path.stat().st_size * 8e-6 / duration_seconds
    decode_ms = 1000 * cpu_seconds["decode_eight"].mean() / LONG_FRAME_COUNT
    print(f"1080p, {megabits_per_second:.1f} Mbit/s: {decode_ms:.1f} ms a frame to decode")
    for label, name, baseline_name in [
        ("track, 1 target, over decoding", "track_one", "decode_one"),
        ("track, 8 targets, over decoding", "track_eight", "decode_eight"),
        ("run over track", "run_eight", "track_eight"),
        ("serve over track", "serve_eight", "track_eight"),
    ]:
        ratios = cpu_seconds[name] / cpu_seconds[baseline_name]
        total_ratio = cpu_seconds[name].sum() / cpu_seconds[baseline_name].sum()
        print(f"{label}: {total_ratio:.2f}x the CPU time ({min(ratios):.2f} to {max(ratios):.2f})")
    print(f"a worker's peak memory: {max(peak_memory_bytes) / 1e6:.0f} MB")


def measure_startup(directory: Path) -> None:
    """Print the median wall time of `--help`, and of tracking a video of one frame."""
    workload = Workload(directory, target_count=1, height=1080, frame_count=1)
    measurements = {
        "--help": partial(time_python, "-m", "followspot", "--help"),
        "one row": workload.time_track_command,
    }
    for name, measure in measurements.items():
        print(f"{name}: {statistics.median(measure().wall_seconds for _ in range(5)):.2f} s")


if __name__ == "__main__":
    run_cases(
        start=measure_startup, long=measure_long_video, grid=measure_grid, features=measure_features
    )
