"""The CPU cost of recording clips, and how soon one plays. Needs MediaMTX and Chromium.

python benchmarks/clips.py [--rounds 4] [--seconds 4] [--only camera|recordings]
"""

import argparse
import asyncio
import io
import pickle
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Browser

from followspot.frame import Pixels
from followspot.operators.clips.recorder import ClipRecorder
from followspot.operators.clips.settings import ClipSettings
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.service.clip_storage import ClipWriter
from followspot.pipeline.store.database import Store
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from tests.helpers import video_factory
from tests.helpers.browser import launch_chromium, open_dashboard
from tests.helpers.cameras import Mediamtx, VideoPublisher
from tests.helpers.server_process import ServerProcess
from tests.operators.clips.helpers import SimulatedCamera
from tests.pipeline.service.test_cameras import CameraClient

SIZE = (1280, 720)
SCALE = SIZE[0] / 640
VAN = {"name": "van", "box": [value * SCALE for value in video_factory.get_lap_box(0)]}
GATE = {"type": "line", "name": "gate", "points": [[250 * SCALE, 0], [250 * SCALE, SIZE[1]]]}
RECORDING_FPS = 25
RECORDING_FRAME_COUNT = 320
CODEC_OPTIONS = {
    "H.264": {"codec": "libx264"},
    "H.265": {"codec": "libx265", "x265-params": "log-level=0:open-gop=0"},
}
WARMUP_SECONDS = 0.5
PLAY_COUNT = 3
MEASURE_START_SCRIPT = """async (event) => {
  const { render } = await import("./static/vendor/preact.js");
  const { html } = await import("./static/lib/html.js");
  const { ClipDialog } = await import("./static/components/clip-player.js");
  const root = document.body.appendChild(document.createElement("div"));
  const startTime = performance.now();
  render(html`<${ClipDialog} event=${event} />`, root);
  const playing = await new Promise((resolve) => root.addEventListener("playing", resolve, true));
  await new Promise((resolve) => playing.target.requestVideoFrameCallback(resolve));
  const seconds = (performance.now() - startTime) / 1000;
  render(null, root);
  return seconds;
}"""


def generate_noisy_images(parked: bool) -> Iterator[Pixels]:
    """Yield one lap with sensor noise, so that it needs a camera's bit rate."""
    noise = np.random.default_rng(0).integers(0, 12, (SIZE[1] + 80, SIZE[0], 1), np.uint8)
    for index, image in enumerate(video_factory.generate_lap_images(SIZE, parked)):
        yield np.minimum(image, 243) + noise[index * 37 % 80 :][: SIZE[1]]


def encode_lap(codec_name: str, fps: int, parked: bool) -> bytes:
    """Return a lap at 2 Mbit/s, with a keyframe every 40 frames."""
    options = CODEC_OPTIONS[codec_name] | {"preset": "ultrafast", "b": "2M", "g": 40}
    images = generate_noisy_images(parked)
    buffer = video_factory.encode_video(io.BytesIO(), images, fps=fps, format="mp4", **options)
    return buffer.getvalue()


def get_cpu_seconds(server: ServerProcess) -> float:
    """Return the CPU time of the server and its actors, without Ray's own processes."""
    total = sum(psutil.Process(server.process.pid).cpu_times()[:2])
    for process in server.list_descendants():
        with suppress(psutil.Error):
            if process.cmdline()[0].startswith(("ray::CameraWorker", "ray::TrackerWorker")):
                total += sum(process.cpu_times()[:2])
    return total


def measure_recording_cost(video: bytes, directory: Path) -> float:
    """Return the CPU milliseconds for each frame to remux, serialize and store a continuous clip.

    The difference between a server's totals is too noisy to show a few percent in a short run.
    """

    async def record_video(store: Store) -> float:
        camera = SimulatedCamera()
        recorder = ClipRecorder(camera.reader.packet_buffer, camera.reader.warnings)
        writer = ClipWriter(store, source_id=1)
        task = Task("yard", Recording(()), clips=ClipSettings(after_seconds=60))
        durations = []
        for step in camera.play_connection(video, event_frames={0}):
            start_time = time.process_time()
            recorder.record_step(step, task.clips)
            chunks = pickle.loads(pickle.dumps(recorder.pop_chunks()))
            batch = ResultBatch(clip_chunks=chunks, last_frame=FrameStamp(0, 0))
            await writer.store_batch(task, batch)
            durations.append(time.process_time() - start_time)
        # The first frames create the file.
        return 1000 * statistics.mean(durations[video_factory.FPS :])

    with closing(Store(directory)) as store:
        return asyncio.run(record_video(store))


def measure_frame_cost(camera: CameraClient, round_count: int, seconds: float) -> float:
    """Print the CPU milliseconds of a frame without clips and with them, and return the first."""
    corners = [[0, 0], [SIZE[0], 0], list(SIZE), [0, SIZE[1]]]
    costs: dict[bool, list[float]] = {False: [], True: []}
    for index in range(2 * round_count):
        has_clips = index % 4 in (1, 2)
        # A new zone gives an `enter` event, which starts the clip.
        zone = {"type": "zone", "name": f"zone {index}", "points": corners}
        camera.edit_settings(clips={"after_seconds": 60} if has_clips else None, operators=[zone])
        time.sleep(WARMUP_SECONDS)
        first_frame_count = camera.get_resource()["frames"]
        start_cpu_seconds = get_cpu_seconds(camera.server)
        time.sleep(seconds)
        cpu_seconds = get_cpu_seconds(camera.server) - start_cpu_seconds
        costs[has_clips].append(
            1000 * cpu_seconds / (camera.get_resource()["frames"] - first_frame_count)
        )
    without_clips, with_clips = map(statistics.median, costs.values())
    print(
        f"CPU for each frame: {without_clips:.2f} ms without clips, {with_clips:.2f} ms while "
        f"recording ({with_clips / without_clips - 1:+.1%})"
    )
    for has_clips, values in costs.items():
        print(f"  rounds with clips {has_clips}:", *(f"{value:.2f}" for value in values))
    return without_clips


def measure_start(browser: Browser, server: ServerProcess, name: str, events: list[dict]) -> None:
    """Print the time from opening each event, whose clip is not cached, to its first frame."""
    durations = []
    with open_dashboard(browser, server) as page:
        for event in events:
            durations.append(page.evaluate(MEASURE_START_SCRIPT, event))
            # This waits for the end of the encoding, which would slow the next clip.
            server.get(f"/v1/events/{event['id']}/clip")
    median = statistics.median(durations)
    print(f"{name}: plays after median {median:.2f} s, max {max(durations):.2f} s")


def track_recording(server: ServerProcess, codec_name: str) -> list[dict]:
    """Return the crossings of a new recording, from its middle on."""
    file_name = f"{codec_name}.mp4"
    lap = encode_lap(codec_name, RECORDING_FPS, parked=False)
    video_factory.write_looped_video(server.media_directory / file_name, RECORDING_FRAME_COUNT, lap)
    job_id = server.create_job(
        {"name": "lap", "uri": file_name, "targets": [VAN]}, operators=[GATE]
    )
    server.wait_for_job(job_id, timeout_seconds=600)
    return server.get_events(job_id, type="crossed", since=3)[:PLAY_COUNT]


def record_camera(
    server: ServerProcess, directory: Path, options: argparse.Namespace
) -> list[dict]:
    """Measure a camera's CPU time, pause it, and return its events that have clips."""
    video = encode_lap("H.264", video_factory.FPS, parked=True)
    publisher = VideoPublisher(video)
    with closing(Mediamtx(directory)) as mediamtx, mediamtx.publish_stream("yard", publisher):
        camera = CameraClient(server, name="yard", uri=mediamtx.build_url("yard"))
        camera.wait_for_state("running")
        server.request("POST", f"{camera.path}/targets", 201, json=VAN)
        frame_cost = measure_frame_cost(camera, options.rounds, options.seconds)
        server.request("PATCH", camera.path, json={"enabled": False})
        camera.wait_for_state("paused")
    clip_cost = measure_recording_cost(video, directory)
    print(f"The clips' own code: {clip_cost:.2f} ms for each frame ({clip_cost / frame_cost:.1%})")
    entries = camera.list_events(type="enter")
    return [event for event in entries if server.get(f"/v1/events/{event['id']}")["clip"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="pairs of CPU measurements")
    parser.add_argument("--seconds", type=float, default=4, help="the length of each")
    parser.add_argument("--only", choices=["camera", "recordings"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, ServerProcess(Path(directory)) as server:
        events = {}
        if options.only != "recordings":
            events["camera, H.264"] = record_camera(server, Path(directory), options)[:PLAY_COUNT]
        if options.only != "camera":
            for codec_name in CODEC_OPTIONS:
                events[f"recording, {codec_name}"] = track_recording(server, codec_name)
        with launch_chromium() as browser:
            for name, source_events in events.items():
                measure_start(browser, server, name, source_events)


if __name__ == "__main__":
    main()
