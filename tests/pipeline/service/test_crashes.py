"""The service's recovery from killed actors, a killed server and a full disk."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest

from tests.helpers import video_factory
from tests.helpers.cameras import VideoPublisher
from tests.helpers.documents import parse_row_box
from tests.helpers.processes import build_namespace_prefix, wait_until
from tests.helpers.server_process import ServerProcess

LAPS_SOURCE = {"name": "laps", "uri": "laps.mp4", "until": 16}
SHORT_SOURCE = LAPS_SOURCE | {"until": 1}
OPERATORS = [
    {"type": "motion"},
    {"type": "line", "name": "post", "points": [[300, 0], [300, 360]]},
    {"type": "zone", "name": "bay", "points": [[0, 0], [200, 0], [200, 360], [0, 360]]},
]


class JobResults(NamedTuple):
    rows: list[dict]
    events: list[dict]
    csv_text: str


def create_laps_job(server, **pipeline_options):
    targets = [{"name": "house", "box": [100, 60, 90, 100], "frame": 30}]
    sinks = [{"type": "csv", "path": "rows.csv"}]
    return server.create_job(
        LAPS_SOURCE | {"targets": targets}, operators=OPERATORS, sinks=sinks, **pipeline_options
    )


def wait_for_results(server, job_id):
    """Return a laps job's results, with the fields that differ between jobs set to 0."""
    job = server.wait_for_job(job_id)
    assert (job["state"], job["frames"]) == ("succeeded", 160), job
    return JobResults(
        rows=server.get_rows(job_id),
        events=[event | {"id": 0, "job": 0, "picture": 0} for event in server.get_events(job_id)],
        csv_text=server.get(f"/v1/jobs/{job_id}/files/rows.csv").text,
    )


def wait_until_in_progress(server, job_id):
    job = server.wait_for_job(job_id, lambda job: job["frames"] > 40)
    assert job["state"] == "running"


def query_database(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


@pytest.fixture(scope="module")
def expected_results(server):
    """The results of a laps job that runs without a crash."""
    results = wait_for_results(server, create_laps_job(server))
    assert sum(event["type"] == "crossed" for event in results.events) > 2
    return results


@pytest.mark.parametrize(
    ("placement", "actor_class"), [("chained", "SourceWorker"), ("split", "TrackerWorker")]
)
def test_a_killed_actor_does_not_change_results(server, expected_results, placement, actor_class):
    job_id = create_laps_job(server, placement=placement)
    wait_until_in_progress(server, job_id)
    server.kill_actors(actor_class)
    assert wait_for_results(server, job_id) == expected_results


def test_workers_killed_while_idle_do_not_fail_a_job(server):
    for _ in range(2):
        job_ids = [server.create_job(SHORT_SOURCE) for _ in range(3)]
        assert [server.wait_for_job(job_id)["state"] for job_id in job_ids] == ["succeeded"] * 3
        server.kill_actors()
    assert "source laps failed" not in server.log_path.read_text()


def test_a_killed_server_resumes_recordings_and_cameras(
    expected_results, lap_video, mediamtx, parked_van_h264, tmp_path
):
    van_box = video_factory.get_lap_box(0)
    with (
        ServerProcess(tmp_path) as server,
        mediamtx.publish_stream("back", VideoPublisher(parked_van_h264)),
    ):
        shutil.copy(lap_video, server.media_directory)
        camera_job_id = server.create_job({"name": "cam", "uri": mediamtx.build_url("back")})
        server.wait_for_job(camera_job_id, lambda job: job["frames"] > 2)
        target = {"name": "van", "box": van_box}
        server.request("POST", f"/v1/jobs/{camera_job_id}/targets", 201, json=target)
        wait_until(lambda: len(server.get_rows(camera_job_id)) > 5)
        recording_job_id = create_laps_job(server)
        wait_until_in_progress(server, recording_job_id)
        rows_before_kill = server.get_rows(camera_job_id)

        server.terminate(signal.SIGKILL)
        server.start()

        assert wait_for_results(server, recording_job_id) == expected_results
        wait_until(lambda: server.get_events(camera_job_id, type="found"))
        assert server.get_events(camera_job_id, type="gap")
        rows = server.get_rows(camera_job_id)
        assert rows[: len(rows_before_kill)] == rows_before_kill
        assert np.diff([int(row["frame"]) for row in rows]).min() > 0
        assert parse_row_box(rows[-1]).iou(van_box) > 0.8
        assert len(server.get_events(camera_job_id, type="started")) == 1

        # A clean shutdown leaves the camera's job unfinished too.
        assert server.terminate(signal.SIGTERM) == 0
        job_states = query_database(
            server.data_directory / "followspot.db", "SELECT state FROM jobs"
        )
        assert job_states == [("running",), ("succeeded",)]


def test_a_full_disk_fails_the_job_without_corrupting_the_store(
    expected_results, lap_video, tmp_path
):
    (tmp_path / "data").mkdir()
    namespace_prefix = build_namespace_prefix(
        "mount", setup=f'mount -t tmpfs -o size=40m none "{tmp_path}/data"'
    )
    environment = {"FOLLOWSPOT_TOKEN": "t0ken"}
    with ServerProcess(tmp_path, prefix=namespace_prefix, environment=environment) as server:
        shutil.copy(lap_video, server.media_directory)
        mounted_directory = f"/proc/{server.process.pid}/root{server.data_directory}"
        filler_path = f"{mounted_directory}/filler"
        job_id = create_laps_job(server)
        server.wait_for_job(job_id, lambda job: job["frames"] > 50)

        subprocess.run(["dd", "if=/dev/zero", f"of={filler_path}", "bs=64k"], capture_output=True)

        job = server.wait_for_job(job_id)
        assert job["state"] == "failed"
        assert "disk that holds the data directory is full" in job["error"]
        stored_rows = server.get_rows(job_id)
        assert stored_rows == expected_results.rows[: len(stored_rows)]
        assert int(stored_rows[-1]["frame"]) == job["frames"] - 1
        server.assert_rejected("POST", "/v1/jobs", 507, json={"sources": [LAPS_SOURCE]})

        os.remove(filler_path)
        assert server.wait_for_job(server.create_job(SHORT_SOURCE))["state"] == "succeeded"
        for name in ("followspot.db", "followspot.db-wal"):
            shutil.copy(f"{mounted_directory}/{name}", tmp_path)
    assert query_database(tmp_path / "followspot.db", "PRAGMA integrity_check") == [("ok",)]
