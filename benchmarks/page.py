"""The dashboard's load time for a job with 1,000 targets and a million rows. Needs Chromium.

python benchmarks/page.py
"""

import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser

from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.operators.sources.video_file import VideoFile
from followspot.pipeline.stream.loop import STILL_JPEG_QUALITY
from tests.helpers import video_factory
from tests.helpers.browser import launch_chromium, open_dashboard
from tests.helpers.server_process import ServerProcess
from tests.helpers.store_factory import create_finished_job

LOAD_COUNT = 5
BROWSER_STARTUP_SECONDS = 1.5
"""Chromium loads pages of its own in each new context, which would compete for the cores."""
SELECTORS = {
    "timeline": ".timeline-bar",
    "events": ".events li",
    "counts": ".chart canvas",
    "frame with its boxes": ".target rect",
}


def measure_page_load(browser: Browser, server: ServerProcess, job_id: str) -> dict[str, float]:
    """Open the job's page, and return the seconds until each of SELECTORS matches, in order."""
    load_seconds = {}
    with open_dashboard(browser, server) as page:
        page.goto("about:blank")
        time.sleep(BROWSER_STARTUP_SECONDS)
        start_time = time.monotonic()
        page.goto(f"{server.url}/#/jobs/{job_id}")
        for name, selector in SELECTORS.items():
            page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
            load_seconds[name] = time.monotonic() - start_time
    return load_seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        video_path = Path(directory, "media/laps.mp4")
        video_path.parent.mkdir()
        video_factory.write_looped_video(video_path, 1000)
        first_frame = next(iter(VideoFile(video_path)))
        job_id = create_finished_job(
            Path(directory, "data"),
            source_count=1,
            target_count=1000,
            frame_count=1000,
            still=encode_jpeg(convert_to_bgr(first_frame), STILL_JPEG_QUALITY),
        )
        with ServerProcess(Path(directory)) as server, launch_chromium() as browser:
            loads = [measure_page_load(browser, server, job_id) for _ in range(LOAD_COUNT)]
    for name in SELECTORS:
        seconds = [load[name] for load in loads]
        print(f"{name}: median {statistics.median(seconds):.2f} s, max {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
