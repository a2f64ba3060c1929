"""The cost of `--auto detect`: on labelled scenes, on an empty scene and on four cameras.

python benchmarks/detect.py [scenes] [empty] [cameras]

`scenes` reads $FOLLOWSPOT_DATA, and takes some minutes. It writes each scene's rows to
$FOLLOWSPOT_RESULTS, if that is set. `cameras` needs MediaMTX.
"""

import os
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import followspot
from benchmarks import service, timing_video
from benchmarks.harness import exhaust_items, measure_cpu_seconds, run_cases
from followspot.io.results import open_result_writer
from followspot.operators.detection.detect import Detect
from followspot.operators.sources import synthetic
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from tests.helpers import cameras, video_factory
from tests.helpers.processes import wait_until
from tests.helpers.server_process import ServerProcess

EMPTY_SECONDS = 180
CAMERA_COUNT = 4
CAMERA_SECONDS = 40
STARTUP_SECONDS = 5


def measure_detector_seconds(video_path: Path) -> float:
    """Load the detector, and return the median CPU time of a run on the video's first frame."""
    detector = Detect().load_detector()
    _, image = cv2.VideoCapture(str(video_path)).read()
    runs = [measure_cpu_seconds(lambda: exhaust_items(detector.detect(image))) for _ in range(3)]
    return float(np.median(runs))


def track_scene(video_path: Path, output_path: Path) -> None:
    """Track the class that the scene labels, and write the rows."""
    classes = "car,truck,bus" if video_path.parent.name.startswith("AICity") else "person"
    with open_result_writer(output_path) as write_rows:
        write_rows(list(followspot.track(video_path, auto="detect", classes=classes, device="cpu")))


def measure_scenes(directory: Path) -> None:
    """Print the CPU time of each labelled scene, over the detector's on all of its frames."""
    evaluation_directory = Path(os.environ["FOLLOWSPOT_DATA"], "eval")
    output_directory = Path(os.environ.get("FOLLOWSPOT_RESULTS", directory))
    output_directory.mkdir(parents=True, exist_ok=True)
    totals = np.zeros(2)
    for labels_path in sorted(evaluation_directory.glob("*/*/gt.txt")):
        video_path = labels_path.with_name("video.mp4")
        name = video_path.parent.name
        frame_count = cv2.VideoCapture(str(video_path)).get(cv2.CAP_PROP_FRAME_COUNT)
        baseline_seconds = frame_count * measure_detector_seconds(video_path)
        output_path = output_directory / f"{name}.csv"
        seconds = measure_cpu_seconds(partial(track_scene, video_path, output_path))
        totals += seconds, baseline_seconds
        print(f"{name}: {seconds:.0f} CPU s, ratio {seconds / baseline_seconds:.3f}", flush=True)
    print(f"all scenes: {totals[0]:.0f} CPU s, ratio {totals[0] / totals[1]:.3f}")


def measure_empty_scene(directory: Path) -> None:
    """Print the CPU time of an empty 1080p scene with sensor noise, over that of decoding it."""
    fps = timing_video.FPS
    background = cv2.resize(synthetic.draw_background(seed=2), (1920, 1080))
    noise = np.random.default_rng(0).integers(0, 8, (1080 + fps, 1920, 3), np.uint8)
    images = (cv2.add(background, noise[offset : offset + 1080]) for offset in range(fps))
    path = directory / "empty.mp4"
    video_bytes = video_factory.encode_h264(images, fps, b=4_000_000)
    video_factory.write_looped_video(path, EMPTY_SECONDS * fps, video_bytes)
    run_seconds = measure_detector_seconds(path)
    reader = Task("empty", Recording((path,))).open_source()
    decoding_seconds = measure_cpu_seconds(lambda: exhaust_items(reader.read_items()))
    run = followspot.track(path, auto="detect", device="cpu")
    seconds = measure_cpu_seconds(lambda: exhaust_items(run))
    print(f"empty 1080p, {EMPTY_SECONDS} s: decoding {decoding_seconds:.1f} CPU s")
    print(f"  ratio {seconds / decoding_seconds:.2f} for this video")
    print(
        f"  ratio {(seconds - run_seconds) / decoding_seconds:.2f} without its first detector run"
    )


def measure_cameras(directory: Path) -> None:
    """Print the frames that CAMERA_COUNT cameras drop, with four moving vans in each."""
    video_bytes = video_factory.encode_h264(service.generate_images())
    Detect().load_detector()  # It downloads the model.
    with ExitStack() as stack:
        mediamtx = stack.enter_context(closing(cameras.Mediamtx(directory)))
        server = stack.enter_context(ServerProcess(directory))
        job_ids = []
        for index in range(CAMERA_COUNT):
            path = f"c{index}"
            stack.enter_context(mediamtx.publish_stream(path, cameras.VideoPublisher(video_bytes)))
            source = {"name": "cam", "uri": mediamtx.build_url(path)}
            job_ids.append(server.create_job(source, operators=[{"type": "detect"}]))
        wait_until(lambda: all(server.get(f"/v1/jobs/{job_id}")["frames"] for job_id in job_ids))
        time.sleep(STARTUP_SECONDS)
        startup_counts = [server.get(f"/v1/jobs/{job_id}")["dropped_frames"] for job_id in job_ids]
        time.sleep(CAMERA_SECONDS - STARTUP_SECONDS)
        jobs = [server.stop_job(job_id) for job_id in job_ids]
        for job_id, job, startup_count in zip(job_ids, jobs, startup_counts, strict=True):
            rows = server.get_rows(job_id)
            print(
                f"camera: {job['frames']} frames, {job['dropped_frames']} dropped "
                f"({startup_count} in the first {STARTUP_SECONDS} s), {len(rows)} rows, "
                f"{sum(bool(row['label']) for row in rows)} of them labelled"
            )


if __name__ == "__main__":
    run_cases(scenes=measure_scenes, empty=measure_empty_scene, cameras=measure_cameras)
