"""Load times of a server with 50 cameras and 10 million stored events. Needs Chromium.

    python -m benchmarks.counts [--cameras N] [--events N] [--directory DIR]

Every camera has the same 31 days of history, with an outage each day, one line, one zone and three
classes. The events are inserted by SQL. The product rolls up the first camera's, and the other
cameras get copies of that rollup. Filling takes minutes, or seconds with `--events 1000000`.
A second run with the same `--directory` reuses its store.
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import psutil
from playwright.sync_api import Page

from followspot import Line, Zone
from followspot.operators.analytics.shapes import list_all_series
from followspot.operators.base import View
from followspot.operators.counts.intervals import DAY_SECONDS
from followspot.operators.coverage import CountSetup, CoverageSpan
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.pipeline.config.camera import build_camera_document
from followspot.pipeline.store import camera_sessions, cameras, coverage, rollups, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.stream.results import Snapshot
from tests.helpers import video_factory
from tests.helpers.browser import launch_chromium, open_dashboard
from tests.helpers.server_process import ServerProcess

DAY_COUNT = 31
OUTAGE_SECONDS = 60
REPEAT_COUNT = 5
TIME_ZONE = "Europe/Paris"
LINE = {"name": "door", "points": [[320, 0], [320, 360]]}
ZONE = {"name": "yard", "points": [[0, 0], [640, 0], [640, 360]]}

INSERT_EVENTS = """
WITH RECURSIVE numbers (number) AS (
    SELECT 0 UNION ALL SELECT number + 1 FROM numbers WHERE number + 1 < :count
)
INSERT INTO events (job, source, type, frame, time, utc, target, name, detail, label)
SELECT :job, :source,
    CASE number % 8 WHEN 0 THEN 'started' WHEN 1 THEN 'enter' WHEN 3 THEN 'lost'
        WHEN 4 THEN 'found' WHEN 6 THEN 'exit' WHEN 7 THEN 'ended' ELSE 'crossed' END,
    number, number * :period, :origin + number * :period, number / 8,
    CASE WHEN number % 8 IN (1, 6) THEN 'yard' WHEN number % 8 IN (2, 5) THEN 'door' END,
    CASE number % 8 WHEN 2 THEN 'rightward' WHEN 5 THEN 'leftward' END,
    CASE number / 8 % 3 WHEN 0 THEN 'person' WHEN 1 THEN 'car' ELSE 'bicycle' END
FROM numbers
"""


def fill_store(data_directory: Path, camera_count: int, event_count: int) -> None:
    """Store paused cameras whose histories end now."""
    data_directory.mkdir()
    with closing(Store(data_directory)) as store:
        path = store.path
    with closing(sqlite3.connect(path)) as db, db:
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA journal_mode = OFF")
        # Building an index afterwards is several times as fast as maintaining it.
        definitions = db.execute(
            "SELECT type, name, sql FROM sqlite_schema "
            "WHERE tbl_name = 'events' AND type IN ('index', 'trigger')"
        ).fetchall()
        for kind, name, _ in definitions:
            db.execute(f"DROP {kind} {name}")
        now = time.time()
        source_ids = [
            add_camera(db, index, event_count // camera_count, now) for index in range(camera_count)
        ]
        for *_, definition in definitions:
            db.execute(definition)
        start_time = time.process_time()
        while rollups.advance_rollup(db, source_ids[0], rollups.floor_to_slot(now)):
            pass
        microseconds = (time.process_time() - start_time) / (event_count / camera_count) * 1e6
        print(f"rolling up: {microseconds:.1f} µs of CPU for each event")
        for table_name in ("rollups", "rollup_marks", "open_visits"):
            copy_first_source_rows(db, table_name, source_ids[0])


def add_camera(db: sqlite3.Connection, index: int, event_count: int, now: float) -> int:
    """Insert a camera with its coverage and events, and return the id of its source."""
    settings = {
        "name": f"camera {index}",
        "uri": f"rtsp://127.0.0.1:1/{index}",
        "enabled": False,
        "time_zone": TIME_ZONE,
        "operators": [{"type": "line"} | LINE, {"type": "zone"} | ZONE],
    }
    camera = cameras.create_camera(db, str(index), settings, build_camera_document(settings))
    origin = now - DAY_COUNT * DAY_SECONDS
    sources.save_view(db, camera.source, View(640, 360, 25, origin, b""))
    jpeg = encode_jpeg(next(iter(video_factory.generate_lap_images())))
    camera_sessions.save_snapshot(db, camera.source, Snapshot(jpeg, 0, 0.0, origin, (640, 360)))
    db.execute("UPDATE sources SET frame = 0, time = 0 WHERE id = :id", {"id": camera.source})
    setup = CountSetup(TIME_ZONE, list_all_series([Line(**LINE), Zone(**ZONE)]), str(index))
    spans = [
        CoverageSpan(day * DAY_SECONDS + OUTAGE_SECONDS, (day + 1) * DAY_SECONDS, origin, setup)
        for day in range(DAY_COUNT)
    ]
    coverage.add_spans(db, camera.source, spans)
    parameters = {"job": camera.job, "source": camera.source, "origin": origin}
    period = DAY_COUNT * DAY_SECONDS / event_count
    db.execute(INSERT_EVENTS, parameters | {"count": event_count, "period": period})
    return camera.source


def copy_first_source_rows(db: sqlite3.Connection, table_name: str, source_id: int) -> None:
    """Give every other source the rows of `source_id`, in a table that starts with `source`."""
    column_names = [row["name"] for row in db.execute(f"PRAGMA table_info({table_name})")]
    columns = ", ".join(f"{table_name}.{name}" for name in column_names[1:])
    db.execute(
        f"INSERT INTO {table_name} SELECT sources.id, {columns} FROM sources, {table_name} "
        "WHERE source = :source AND sources.id != :source",
        {"source": source_id},
    )


def measure_request(server: ServerProcess, description: str, path: str) -> None:
    """Print the first and the median wall time of a request, and the server's mean CPU time."""
    process = psutil.Process(server.process.pid)
    initial_cpu_seconds = sum(process.cpu_times()[:2])
    durations = []
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        item_count = len(server.request("GET", path)["items"])
        durations.append(time.perf_counter() - start_time)
    cpu_seconds = (sum(process.cpu_times()[:2]) - initial_cpu_seconds) / REPEAT_COUNT
    print(
        f"{description}: {item_count} items, first {durations[0]:.3f} s, "
        f"median {statistics.median(durations):.3f} s, server CPU {cpu_seconds:.3f} s"
    )


def measure_page(
    page: Page, description: str, url: str, condition: str, interval: str = ""
) -> None:
    """Print the time from opening `url` in an empty tab until the JavaScript `condition` holds."""
    durations = []
    for _ in range(REPEAT_COUNT):
        page.goto("about:blank")
        start_time = time.perf_counter()
        page.goto(url)
        if interval:
            page.get_by_label("For each").select_option(interval)
        page.wait_for_function(f"() => {condition}")
        durations.append(time.perf_counter() - start_time)
    print(f"{description}: median {statistics.median(durations):.2f} s, max {max(durations):.2f} s")


def measure_pages(server: ServerProcess) -> None:
    with launch_chromium() as browser, open_dashboard(browser, server) as page:
        has_pictures = "document.querySelectorAll('.camera-picture img').length >= 6"
        measure_page(page, "page: the wall, with pictures", f"{server.url}/#/", has_pictures)
        has_month = (
            "document.querySelector('.chart canvas') && performance.getEntriesByType('resource')"
            ".some(({ name }) => name.includes('interval=day'))"
        )
        url = f"{server.url}/#/cameras/0/counts"
        measure_page(page, "page: a camera's month by day", url, has_month, interval="day")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=50)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--directory", type=Path)
    options = parser.parse_args()
    month = f"since={date.today() - timedelta(days=DAY_COUNT - 1)}"
    all_cameras = "/v1/events/counts?camera=all"
    latest_events = "/v1/events?camera=all&first=newest&limit=50"
    paths = {
        "the wall, with today's counts": "/v1/cameras",
        "all cameras, 24 hours": f"{all_cameras}&interval=hour&last=24&by_label=false",
        "one camera, a month by hour": f"/v1/cameras/0/events/counts?{month}",
        "one camera, a month by day": f"/v1/cameras/0/events/counts?interval=day&{month}",
        "all cameras, a month by day": f"{all_cameras}&interval=day&{month}",
        "the latest events": latest_events,
        "events of a type that none has": f"{latest_events}&type=disconnected",
        "events of a class that none has": f"{latest_events}&label=bus",
    }
    with tempfile.TemporaryDirectory() as directory:
        server = ServerProcess(options.directory or Path(directory))
        if not server.data_directory.exists():
            fill_store(server.data_directory, options.cameras, options.events)
        with server:
            for description, path in paths.items():
                measure_request(server, description, path)
            measure_pages(server)


if __name__ == "__main__":
    main()
