"""The server under load: live cameras, first-row latency, query latency and crash recovery.

python benchmarks/service.py [live] [simulated] [first] [pages] [kills] [--cameras N] [--minutes M]

The options are for `live`, which needs MediaMTX, and for `simulated`, which measures only the
server's process.
"""

import argparse
import math
import random
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import cv2
import httpx
import numpy as np
import psutil

from benchmarks.harness import run_cases
from followspot.operators.sources import synthetic
from followspot.types import Box
from tests.helpers import cameras, video_factory
from tests.helpers.processes import wait_until
from tests.helpers.receivers import DROP_CONNECTION, WebhookReceiver
from tests.helpers.server_process import ServerProcess, is_job_finished
from tests.helpers.store_factory import create_finished_job

WIDTH = 768
HEIGHT = 576
MEMORY_SAMPLE_COUNT = 5
SIMULATED_CAMERAS_PER_WORKER = 12
VAN_COLORS = [synthetic.ORANGE, synthetic.BLUE, (60, 170, 60), (170, 60, 190)]


def get_van_boxes(frame_index: int) -> list[Box]:
    """Return the box of the van in each lane at `frame_index`."""
    return [
        Box(
            video_factory.get_lap_box(frame_index + 17 * lane).x + 50 * lane,
            320 + 62 * lane,
            84,
            44,
        )
        for lane in range(len(VAN_COLORS))
    ]


def generate_images() -> Iterator[np.ndarray]:
    """Yield one lap of four vans that drive back and forth, with sensor noise."""
    background = cv2.resize(synthetic.draw_background(seed=2), (WIDTH, HEIGHT))
    rng = np.random.default_rng(0)
    for index in range(video_factory.LAP_FRAME_COUNT):
        image = background.copy()
        for box, color in zip(get_van_boxes(index), VAN_COLORS, strict=True):
            synthetic.draw_van(image, box, color)
        yield np.clip(image + rng.normal(0, 3, (HEIGHT, WIDTH, 1)), 0, 255).astype(np.uint8)


def create_recording_source(server: ServerProcess, lap_count: int) -> dict:
    """Write a video of `lap_count` laps to the media root, and return a source that tracks it."""
    video_bytes = video_factory.encode_h264(generate_images())
    frame_count = lap_count * video_factory.LAP_FRAME_COUNT
    video_factory.write_looped_video(server.media_directory / "vans.mp4", frame_count, video_bytes)
    targets = [{"box": box} for box in get_van_boxes(0)]
    return {"name": "vans", "uri": "vans.mp4", "targets": targets}


def format_latencies(seconds: list[float]) -> str:
    """Return the median, 95th percentile, maximum and count of `seconds`, as text."""
    median, p95, maximum = np.percentile(seconds, [50, 95, 100]) * 1000
    return f"median {median:.0f} ms, p95 {p95:.0f} ms, max {maximum:.0f} ms, of {len(seconds)}"


def start_camera_job(server: ServerProcess, url: str, images: list[np.ndarray]) -> str:
    """Start a job on a camera that loops `images`, add a target for each van, and return its id."""
    job_id = server.create_job({"name": "cam", "uri": url})
    server.wait_for_job(job_id, lambda job: job["frames"])
    response = server.get(f"/v1/jobs/{job_id}/snapshot")
    snapshot = video_factory.decode_jpeg_response(response)
    image_index = int(np.argmin([cv2.norm(snapshot, image) for image in images]))
    for box in get_van_boxes(image_index):
        target = {"box": box, "frame": int(response.headers["x-frame"])}
        server.request("POST", f"/v1/jobs/{job_id}/targets", 201, json=target)
    return job_id


def record_row_latencies(server: ServerProcess, job_id: str, latencies: list[float]) -> None:
    """Append the seconds from each frame's `utc` to the arrival of its rows, until the job ends."""
    with suppress(httpx.TransportError):
        for message_type, _, data in server.stream_messages(job_id, start="now"):
            if message_type == "rows":
                # A frame's utc is never later than its arrival, so this is an upper bound.
                latencies.append(time.time() - datetime.fromisoformat(data[0]["utc"]).timestamp())


def read_memory_mib(server: ServerProcess) -> int:
    """Return the proportional set size of the server and its descendants."""
    processes = [psutil.Process(server.process.pid), *server.list_descendants()]
    return round(sum(process.memory_full_info().pss for process in processes) / 2**20)


def read_cpu_seconds(server: ServerProcess) -> dict[str, float]:
    """Return the cumulative CPU seconds of each group of processes."""
    benchmark = psutil.Process()
    other_children = [child for child in benchmark.children() if child.pid != server.process.pid]
    groups = {
        "server": [psutil.Process(server.process.pid)],
        "actors and Ray": server.list_descendants(),
        "cameras and clients": [benchmark, *other_children],
    }
    return {
        name: sum(times.user + times.system for times in map(psutil.Process.cpu_times, processes))
        for name, processes in groups.items()
    }


def count_stored_frames(server: ServerProcess) -> int:
    """Return the frame count of all sources, without a request that would cost the server time."""
    with closing(sqlite3.connect(server.data_directory / "followspot.db")) as connection:
        return connection.execute("SELECT sum(frames) FROM sources").fetchone()[0]


def measure_live_cameras(directory: Path, camera_count: int = 24, minutes: float = 10) -> None:
    """Measure dropped frames, latency, memory and CPU time with `camera_count` RTSP streams."""
    images = list(generate_images())
    video_bytes = video_factory.encode_h264(images)
    latencies = []
    memory_samples = []
    with ExitStack() as stack:
        mediamtx = stack.enter_context(closing(cameras.Mediamtx(directory)))
        server = stack.enter_context(ServerProcess(directory, "--cameras-per-cpu=1000"))
        urls = []
        for index in range(camera_count):
            path = f"c{index}"
            stack.enter_context(mediamtx.publish_stream(path, cameras.VideoPublisher(video_bytes)))
            urls.append(mediamtx.build_url(path))
        # The first camera of each CPU starts a process, which the further ones share.
        first_count = min(psutil.cpu_count(), camera_count)
        start_job = partial(start_camera_job, server, images=images)
        with ThreadPoolExecutor(4) as executor:
            job_ids = list(executor.map(start_job, urls[:first_count]))
            time.sleep(1)
            first_memory = read_memory_mib(server)
            job_ids += executor.map(start_job, urls[first_count:])
        time.sleep(3)
        startup_dropped_count = sum(
            server.get(f"/v1/jobs/{job_id}")["dropped_frames"] for job_id in job_ids
        )
        for job_id in job_ids:
            arguments = (server, job_id, latencies)
            threading.Thread(target=record_row_latencies, args=arguments, daemon=True).start()
        psutil.cpu_percent()  # Starts the interval that the next call reports.
        cpu_start = read_cpu_seconds(server)
        start_frame_count = count_stored_frames(server)
        for _ in range(MEMORY_SAMPLE_COUNT):
            time.sleep(60 * minutes / MEMORY_SAMPLE_COUNT)
            memory_samples.append(read_memory_mib(server))
        machine_cpu_percent = psutil.cpu_percent()
        latency_summary = format_latencies(list(latencies))
        cpu_end = read_cpu_seconds(server)
        measured_frame_count = count_stored_frames(server) - start_frame_count
        jobs = [server.stop_job(job_id) for job_id in job_ids]
        rows = [row for job_id in job_ids for row in server.get_rows(job_id)]

    frame_count = sum(job["frames"] for job in jobs)
    dropped_count = sum(job["dropped_frames"] for job in jobs)
    lap_seconds = video_factory.LAP_FRAME_COUNT / video_factory.FPS
    megabits_per_second = len(video_bytes) * 8e-6 / lap_seconds
    cpu_summary = ", ".join(
        f"{name} {100 * (cpu_end[name] - cpu_start[name]) / (60 * minutes):.0f}" for name in cpu_end
    )
    print(f"live: {camera_count} streams at {megabits_per_second:.1f} Mbit/s, {minutes} minutes")
    print(f"  frames {frame_count}, dropped {dropped_count}, at startup {startup_dropped_count}")
    print(f"  rows {len(rows)}, tracking {np.mean([bool(row['x']) for row in rows]):.1%}")
    print(f"  arrival to client: {latency_summary}")
    print(f"  MiB, all processes: {first_memory} with {first_count} cameras, then {memory_samples}")
    if further_count := camera_count - first_count:
        further_memory = (max(memory_samples) - first_memory) / further_count
        print(f"  MiB for each further camera: {further_memory:.1f}")
    print(f"  machine busy {machine_cpu_percent:.0f}%; % of a core: {cpu_summary}")
    for name, cpu_seconds in cpu_end.items():
        frame_seconds = (cpu_seconds - cpu_start[name]) / measured_frame_count
        print(f"  {name}: {1000 * frame_seconds:.2f} ms a frame")


def measure_simulated_cameras(
    directory: Path, camera_count: int = 200, minutes: float = 0.2
) -> None:
    """Measure the server's CPU time for each frame, without and with a client for each camera."""
    cpu_count = math.ceil(camera_count / SIMULATED_CAMERAS_PER_WORKER)
    environment = {"RAY_OVERRIDE_RESOURCES": f'{{"CPU": {cpu_count}}}'}
    command = [sys.executable, "-m", "benchmarks.simulated_server", "serve", "--port=0"]
    command += [f"--data-dir={directory / 'data'}", "--cameras-per-cpu=1000"]
    latencies = []
    print(f"simulated: {camera_count} cameras in {cpu_count} workers, at 10 fps with 4 targets")
    with ServerProcess(directory, environment=environment, command=command) as server:
        # The simulated worker never connects to this address.
        source = {"name": "cam", "uri": "rtsp://127.0.0.1/simulated"}
        job_ids = [server.create_job(source) for _ in range(camera_count)]
        for job_id in job_ids:
            server.wait_for_job(job_id, lambda job: job["frames"], timeout_seconds=300)
        print(f"  no clients: {measure_frame_cost(server, 60 * minutes)}")
        server.http = httpx.Client(
            base_url=server.url,
            headers=server.http.headers,
            timeout=60,
            trust_env=False,
            limits=httpx.Limits(max_connections=None),
        )
        for job_id in job_ids:
            arguments = (server, job_id, latencies)
            threading.Thread(target=record_row_latencies, args=arguments, daemon=True).start()
        time.sleep(3)
        latencies.clear()
        print(f"  a client for each camera: {measure_frame_cost(server, 60 * minutes)}")
        print(f"  frame to client: {format_latencies(list(latencies))}")


def measure_frame_cost(server: ServerProcess, seconds: float) -> str:
    """Return the frame rate and the server's CPU time per stored frame over `seconds`, as text."""

    def read_counters() -> np.ndarray:
        return np.array([count_stored_frames(server), read_cpu_seconds(server)["server"]])

    start_counters = read_counters()
    time.sleep(seconds)
    frame_count, cpu_seconds = read_counters() - start_counters
    return f"{frame_count / seconds:.0f} fps, {1000 * cpu_seconds / frame_count:.2f} ms a frame"


def measure_first_row_latency(directory: Path) -> None:
    """Measure the time from creating a job to its first rows at a client of the stream."""
    latencies = []
    with ServerProcess(directory) as server:
        source = create_recording_source(server, lap_count=10)
        for _ in range(12):
            start_time = time.monotonic()
            job_id = server.create_job(source)
            next(
                data
                for message_type, _, data in server.stream_messages(job_id)
                if message_type == "rows"
            )
            latencies.append(time.monotonic() - start_time)
            server.stop_job(job_id)
            time.sleep(0.5)
    print(f"first rows after a POST: {format_latencies(latencies)}")


def measure_page_latency(
    directory: Path, row_count: int = 10_000_000, source_count: int = 10, target_count: int = 10
) -> None:
    """Measure queries for random pages of a large job, while other jobs write on every core."""
    frame_count = row_count // source_count // target_count
    job_id = create_finished_job(directory / "data", source_count, target_count, frame_count)
    database_bytes = (directory / "data/followspot.db").stat().st_size
    rng = random.Random(0)
    latencies = {"all targets": [], "one target": []}
    with ServerProcess(directory) as server:
        source = create_recording_source(server, lap_count=500)
        writer_job_ids = [server.create_job(source) for _ in range(psutil.cpu_count())]
        for writer_job_id in writer_job_ids:
            server.wait_for_job(writer_job_id, lambda job: job["frames"])
        for _ in range(200):
            for query_type, samples in latencies.items():
                # The rows are at 10 fps, so one target's page spans 100 seconds.
                parameters = {
                    "source": f"s{rng.randrange(source_count)}",
                    "since": rng.uniform(0, frame_count / 10 - 100),
                }
                if query_type == "one target":
                    parameters["target"] = rng.randrange(target_count) + 1
                start_time = time.monotonic()
                response = server.http.get(f"/v1/jobs/{job_id}/trajectories", params=parameters)
                samples.append(time.monotonic() - start_time)
                assert len(response.json()["items"]) == 1000
        for writer_job_id in writer_job_ids:
            assert server.get(f"/v1/jobs/{writer_job_id}")["state"] == "running"
    bytes_per_row = database_bytes / row_count
    print(f"pages of 1,000 out of {row_count:,} rows, at {bytes_per_row:.1f} bytes a row")
    for query_type, samples in latencies.items():
        print(f"  {query_type}: {format_latencies(samples)}")


def wait_for_results(server: ServerProcess, job_id: str) -> tuple[list[dict], list[dict]]:
    """Return a job's final rows and events, with the fields that identify the job cleared."""
    job = server.wait_for_job(job_id, timeout_seconds=600)
    assert job["state"] == "succeeded", job
    cleared_fields = dict.fromkeys(("id", "job", "picture"))
    return server.get_rows(job_id), [event | cleared_fields for event in server.get_events(job_id)]


def generate_flapping_statuses() -> Iterator[int]:
    """Yield a receiver's responses: runs of successes, separated by short outages of each kind."""
    rng = random.Random(0)
    while True:
        yield from [200] * rng.randint(1, 20)
        yield from [rng.choice([DROP_CONNECTION, 401, 404, 429, 503])] * rng.randint(1, 3)


def check_crash_recovery(directory: Path, kill_count: int = 20, lap_count: int = 60) -> None:
    """Kill the server and its actors alternately, and compare with an uninterrupted job.

    The job's webhook has repeated outages, and must still get every event in order.
    """
    rng = random.Random(0)
    operators = [
        {"type": "motion"},
        {"type": "line", "name": "a", "points": [[384, 0], [384, 576]]},
    ]
    with (
        WebhookReceiver(generate_flapping_statuses()) as receiver,
        ServerProcess(directory) as server,
    ):
        source = create_recording_source(server, lap_count)
        source["targets"] = [{"name": "first", "box": get_van_boxes(0)[0]}]
        sinks = [{"type": "webhook", "url": receiver.url}]
        job_id = server.create_job(source, operators=operators, sinks=sinks)
        for kill_index in range(kill_count):
            frame_count = server.get(f"/v1/jobs/{job_id}")["frames"]
            server.wait_for_job(job_id, lambda job, previous=frame_count: job["frames"] > previous)
            time.sleep(rng.uniform(0, 1))
            assert not is_job_finished(server.get(f"/v1/jobs/{job_id}"))
            if kill_index % 2 == 1:
                server.kill_actors()
            else:
                server.terminate(signal.SIGKILL)
                server.start()
        reference_job_id = server.create_job(source, operators=operators)
        rows, events = wait_for_results(server, job_id)
        is_identical = (rows, events) == wait_for_results(server, reference_job_id)
        wait_until(lambda: not server.get(f"/v1/jobs/{job_id}")["undelivered_events"], 600)
    with closing(sqlite3.connect(server.data_directory / "followspot.db")) as connection:
        (integrity,) = connection.execute("PRAGMA integrity_check").fetchone()
    print(f"{kill_count} kills, half of the server: {len(rows)} rows and {len(events)} events")
    print(f"  equal to an uninterrupted run's: {is_identical}; store {integrity}")
    print_delivery(receiver, events)


def print_delivery(receiver: WebhookReceiver, stored_events: list[dict]) -> None:
    """Print whether `receiver` got exactly `stored_events`, with no repeat but consecutive ones."""
    received = [next(repeats) for _, repeats in groupby(receiver.accepted, itemgetter("key"))]
    get_fields = itemgetter("type", "frame", "target", "name", "detail")
    is_in_order = list(map(get_fields, received)) == list(map(get_fields, stored_events))
    failure_count = len(receiver.requests) - len(receiver.accepted)
    repeat_count = len(receiver.accepted) - len(received)
    print(f"  webhook: {len(received)} events, {repeat_count} repeats, {failure_count} failures")
    print(f"  every stored event received, in order: {is_in_order}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--cameras", type=int, dest="camera_count")
    parser.add_argument("--minutes", type=float)
    options, sys.argv[1:] = parser.parse_known_args()
    run_cases(
        live=partial(measure_live_cameras, **vars(options)),
        simulated=partial(measure_simulated_cameras, **vars(options)),
        first=measure_first_row_latency,
        pages=measure_page_latency,
        kills=check_crash_recovery,
    )
