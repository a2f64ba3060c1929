"""The latency of correcting one second of a one-hour job that has file sinks.

python benchmarks/corrections.py [--minutes 60] [--targets 4] [--height 540]

The job's rows are generated, not tracked. In three places, the first target is on its neighbor for
one second, which gives false line and zone events. Each is corrected by one keyframe, and timed
until its rows, events and counts have been read back. The first correction finds the caches cold.
"""

import argparse
import asyncio
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks import timing_video
from benchmarks.timing_video import FPS, LOOP_FRAME_COUNT, MIN_VAN_COUNT
from followspot.frame import Frame
from followspot.io.file_identity import compute_identity
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.zone import Zone
from followspot.operators.base import View
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.pipeline.service.corrections.event_replay import Replay
from followspot.pipeline.store import jobs, results, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from followspot.types import Box, Observation
from tests.helpers.processes import find_actor_processes
from tests.helpers.server_process import ServerProcess

JOB_ID = "hour"
ERROR_FRACTIONS = (0.5, 0.95, 0.05)
"""Where the errors are, in the order in which they are corrected."""
SINKS = [
    {"type": "csv", "path": "rows.csv"},
    {"type": "events", "path": "events.jsonl"},
    {"type": "report", "path": "report.html"},
]


class GeneratedJob:
    def __init__(self, minutes: float, target_count: int, height: int) -> None:
        self.frame_count = round(minutes * 60 * FPS)
        self.error_frames = [round(fraction * self.frame_count) for fraction in ERROR_FRACTIONS]
        self.target_count = target_count
        self.height = height
        van_count = max(target_count, MIN_VAN_COUNT)
        self.loop_boxes = [
            timing_video.get_van_boxes(van_count, height, index)
            for index in range(LOOP_FRAME_COUNT)
        ]
        first_box, second_box = self.loop_boxes[0][:2]
        x = (first_box.foot[0] + second_box.foot[0]) / 2
        self.shapes = {
            "line": {"name": "gate", "points": [[x, 0], [x, height]]},
            "zone": {"name": "bay", "points": [[0, 0], [x, 0], [x, height], [0, height]]},
        }

    def get_true_box(self, frame_index: int) -> Box:
        return self.loop_boxes[frame_index % LOOP_FRAME_COUNT][0]

    async def store_results(self, store: Store, video_path: Path) -> None:
        document = {
            "sources": [{"name": "vans", "uri": video_path.name}],
            "operators": [{"type": name, **values} for name, values in self.shapes.items()],
            "sinks": SINKS,
        }
        job = await store.run_update(
            jobs.create_job, JOB_ID, JOB_ID, document, None, [("vans", False)]
        )
        (source,) = await store.run_query(sources.list_sources, job.number)
        await store.run_update(sources.save_identity, source.id, compute_identity([video_path]))
        await store.run_update(
            results.commit_results, job.number, source.id, self._generate_batch()
        )
        await store.run_update(sources.end_source, source.id, "succeeded", None)
        await store.run_update(jobs.end_job, job.number, None)

    def _generate_batch(self) -> ResultBatch:
        image = np.zeros((self.height, round(self.height * 16 / 9), 3), np.uint8)
        replay = Replay([Line(**self.shapes["line"]), Zone(**self.shapes["zone"])])
        batch = ResultBatch(events=replay.events, frame_count=self.frame_count)
        batch.view = View(image.shape[1], self.height, FPS, None, encode_jpeg(image))
        for index in range(self.frame_count):
            boxes = self.loop_boxes[index % LOOP_FRAME_COUNT].copy()
            if any(abs(index - frame) <= FPS // 2 for frame in self.error_frames):
                boxes[0] = boxes[1]
            rows = [
                Observation(index, index / FPS, str(number), box, 0.9)
                for number, box in enumerate(boxes[: self.target_count], 1)
            ]
            replay.observe_rows(Frame(index, index / FPS, (image,)), rows)
            batch.observations += rows
            batch.last_frame = FrameStamp(index, index / FPS)
        replay.end_targets()
        return batch


def measure_cpu_seconds(server: ServerProcess) -> float:
    workers = find_actor_processes(server.process, "SourceWorker")
    return sum(sum(item.cpu_times()[:2]) for item in (psutil.Process(server.process.pid), *workers))


def measure_correction(server: ServerProcess, job: GeneratedJob, frame_index: int) -> None:
    path = f"/v1/jobs/{JOB_ID}"
    span = {"since": frame_index / FPS - 2, "until": frame_index / FPS + 2}
    body = {"frame": frame_index, "box": job.get_true_box(frame_index)}
    start_cpu_seconds = measure_cpu_seconds(server)
    start_time = time.perf_counter()
    correction = server.request("POST", f"{path}/targets/1/keyframes", 201, json=body)
    rows = server.get(f"{path}/trajectories", target="1", **span)["items"]
    events = server.get_events(JOB_ID, **span)
    server.get(f"{path}/events/counts")
    elapsed_seconds = time.perf_counter() - start_time
    cpu_seconds = measure_cpu_seconds(server) - start_cpu_seconds
    ious = [job.get_true_box(row["frame"]).iou([row[key] for key in "xywh"]) for row in rows]
    assert min(ious) > 0.5, ious
    assert not events, events
    print(
        f"keyframe at {frame_index / FPS / 60:.0f} min: {elapsed_seconds:.2f} s, "
        f"{cpu_seconds:.2f} CPU s in the server and its workers, "
        f"{correction['tracked_frames']} frames tracked",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--targets", type=int, default=4)
    parser.add_argument("--height", type=int, default=540)
    options = parser.parse_args()
    job = GeneratedJob(options.minutes, options.targets, options.height)
    with tempfile.TemporaryDirectory() as directory:
        server = ServerProcess(Path(directory))
        video_path = server.media_directory / "vans.mp4"
        timing_video.write_video(video_path, job.target_count, job.height, job.frame_count)
        server.data_directory.mkdir()
        with closing(Store(server.data_directory)) as store:
            asyncio.run(job.store_results(store, video_path))
        with server:
            for frame_index in job.error_frames:
                measure_correction(server, job, frame_index)
            start_time = time.perf_counter()
            server.get(f"/v1/jobs/{JOB_ID}/files/rows.csv")
            print(f"files rewritten in {time.perf_counter() - start_time:.1f} s")


if __name__ == "__main__":
    main()
