"""The camera resource, through a real server and a real RTSP server."""

import gzip
import json
import re
import shutil
import signal
import threading
from contextlib import contextmanager
from datetime import datetime

import pytest

from followspot.types import Box
from tests.helpers import video_factory
from tests.helpers.cameras import (
    PASSWORD,
    VideoPublisher,
    run_http_server,
    run_silent_camera,
    send_mjpeg,
)
from tests.helpers.documents import parse_row_box
from tests.helpers.processes import find_actor_processes, wait_until
from tests.helpers.receivers import WebhookReceiver
from tests.helpers.server_process import ServerProcess
from tests.pipeline.store.test_migrations import SCHEMA_1_FIXTURE
from tests.pipeline.stream.release_fixture import FIXTURE_DIRECTORY

VAN = {"name": "van", "box": list(video_factory.get_lap_box(0))}
JPEG_SIGNATURE = b"\xff\xd8"
UNUSED_URI = "rtsp://admin:secret@127.0.0.1:1/stream?key=token"
"""Only for cameras that are paused, and so never connect."""


def create_zone(name, width=640):
    """Return a zone that contains the parked van."""
    return {"type": "zone", "name": name, "points": [[0, 0], [width, 0], [width, 360], [0, 360]]}


class CameraClient:
    """The routes of one camera."""

    def __init__(self, server, **settings):
        self.server = server
        self.id = server.request("POST", "/v1/cameras", 201, json=settings)["id"]
        self.path = f"/v1/cameras/{self.id}"

    def get_resource(self, subpath="", **parameters):
        return self.server.get(self.path + subpath, **parameters)

    def edit_settings(self, **settings):
        """Send a PATCH, and return the camera once the edit has taken effect."""
        revision = self.server.request("PATCH", self.path, json=settings)["revision"]
        return self.wait_until(lambda camera: camera["applied_revision"] == revision)

    def wait_until(self, condition):
        return wait_until(lambda: condition(camera := self.get_resource()) and camera)

    def wait_for_state(self, state):
        return self.wait_until(lambda camera: camera["health"]["state"] == state)

    def add_van(self):
        self.server.request("POST", f"{self.path}/targets", 201, json=VAN)

    def list_events(self, **filters):
        return self.get_resource("/events", **filters)["items"]

    def wait_for_events(self, **filters):
        return wait_until(lambda: self.list_events(**filters))


@contextmanager
def add_camera(server, **settings):
    """Yield the client of a new camera, and delete the camera afterwards."""
    camera = CameraClient(server, **settings)
    try:
        yield camera
    finally:
        server.request("DELETE", camera.path, 204)


@pytest.fixture
def publisher(mediamtx, parked_van_h264):
    with mediamtx.publish_stream("yard", VideoPublisher(parked_van_h264)) as publisher:
        yield publisher


@pytest.mark.parametrize("placement", ["chained", "split"])
def test_edits_keep_the_connection_and_the_targets(server, mediamtx, publisher, placement):
    zones = [create_zone("kept"), create_zone("reshaped"), create_zone("removed")]
    settings = {"uri": mediamtx.build_url("yard"), "operators": zones, "placement": placement}
    with (
        WebhookReceiver() as first_receiver,
        WebhookReceiver() as second_receiver,
        add_camera(
            server, name="yard", sinks=[{"type": "webhook", "url": first_receiver.url}], **settings
        ) as camera,
    ):
        before = camera.wait_for_state("running")
        camera.add_van()
        wait_until(lambda: len(first_receiver.accepted) == 4)

        camera.edit_settings(
            name="back yard", sinks=[{"type": "webhook", "url": second_receiver.url}]
        )
        # A client can send back all that it was given.
        operators = [create_zone("added"), create_zone("reshaped", 600), zones[0]]
        camera.edit_settings(**camera.get_resource() | {"operators": operators})
        camera.wait_for_events(name="added")
        events = [(event["type"], event["name"]) for event in camera.list_events(target="van")]
        assert events[4:] == [("exit", "removed"), ("enter", "added")]
        wait_until(lambda: len(second_receiver.accepted) == 2)
        assert {body["source"] for body in second_receiver.accepted} == {"back yard"}
        assert len(first_receiver.accepted) == 4

        after = camera.edit_settings(sinks=None)
        assert after["health"] == before["health"]
        assert after["receivers"] == []
        assert camera.list_events(type="gap") == []
        assert [marking["name"] for marking in camera.get_resource("/markings")] == [
            "added", "reshaped", "kept",
        ]  # fmt: skip
        rows = camera.get_resource("/trajectories")["items"]
        assert {row["state"] for row in rows} == {"tracking"}


def test_history_continues_across_a_pause(server, mediamtx, publisher):
    settings = {"uri": mediamtx.build_url("yard"), "operators": [create_zone("bay")]}
    with add_camera(server, name="yard", **settings) as camera:
        camera.wait_for_state("running")
        camera.add_van()
        camera.wait_for_events(type="enter")
        assert f'followspot_camera_up{{camera_id="{camera.id}",name="yard"}} 1' in (
            server.get("/metrics").text
        )

        paused = camera.edit_settings(enabled=False)
        assert paused["health"]["state"] == "paused"
        assert 'followspot_cameras{state="paused"} 1' in server.get("/metrics").text
        assert [target["state"] for target in camera.get_resource("/targets")["items"]] == ["ended"]
        server.assert_rejected("POST", f"{camera.path}/targets", 409, json=VAN)
        snapshot = camera.get_resource("/snapshot", longest=320)
        assert video_factory.decode_jpeg_response(snapshot).shape == (180, 320, 3)
        assert snapshot.headers["X-Width"] == "640"

        with server.http.stream("GET", f"{camera.path}/stream", params={"start": "now"}) as stream:
            lines = stream.iter_lines()
            assert next(lines) == "event: camera"
            camera.edit_settings(enabled=True)
            assert "event: event" in lines
        resumed = camera.wait_for_state("running")
        assert resumed["start_utc"] == paused["start_utc"]
        assert resumed["frame"] > paused["frame"]
        events = camera.list_events()
        assert [event["type"] for event in events] == ["started", "enter", "exit", "ended", "gap"]
        assert events[-1]["detail"] == "the camera was paused"
        assert camera.list_events(since=events[-1]["utc"]) == events[-1:]
        for camera_filter in (camera.id, "all"):
            assert server.get("/v1/events", camera=camera_filter)["items"] == events

    server.assert_rejected("GET", camera.path, 404)
    server.assert_rejected("GET", events[0]["picture"], 404)
    assert server.get("/v1/events", camera="all")["items"] == []


def test_health_follows_the_password_and_the_video(server, mediamtx, publisher):
    wrong_uri = mediamtx.build_url("yard", password="mistyped")
    with add_camera(server, name="yard", uri=wrong_uri) as camera:
        failed = camera.wait_for_state("failed")
        assert "refused the user name or password" in failed["health"]["reason"]
        assert failed["health"]["retry_at"] > failed["health"]["since"]
        assert len(camera.wait_for_events(type="disconnected")) == 1
        server.assert_rejected("GET", f"{camera.path}/snapshot", 409)

        camera.edit_settings(uri=failed["uri"].replace(":***@", f":{PASSWORD}@"), timeout_seconds=2)
        camera.wait_for_state("running")
        job_id = server.create_job(
            {"name": "yard", "uri": mediamtx.build_url("yard"), "timeout_seconds": 2}
        )
        server.wait_for_job(job_id, lambda job: job["health"]["state"] == "running")

        publisher.is_video_enabled = False
        silent = camera.wait_for_state("reconnecting")
        job = server.wait_for_job(job_id, lambda job: job["health"]["state"] == "reconnecting")
        assert job["health"] == job["sources"][0]["health"]
        assert "sent no" in silent["health"]["reason"]
        since = datetime.fromisoformat(silent["health"]["since"])
        assert abs((since - datetime.fromisoformat(silent["last_frame_utc"])).total_seconds()) < 2
        assert camera.get_resource("/snapshot").headers["X-Width"] == "640"
        publisher.is_video_enabled = True
        assert camera.wait_for_state("running")["health"]["since"] > silent["health"]["since"]

        # A wrong password is not retried as an outage is, which would lock the account.
        camera.edit_settings(uri=wrong_uri, timeout_seconds=None)
        camera.wait_for_state("failed")
        replies = json.dumps([server.get("/v1/cameras"), camera.list_events()])
    for text in (replies, server.log_path.read_text()):
        assert "mistyped" not in text
        assert "w0rd" not in text


def test_failed_camera_is_retried_and_a_hung_worker_is_not_running(server):
    has_refused = threading.Event()
    image = next(video_factory.generate_lap_images(parked=True))

    def handle_request(request):
        if has_refused.is_set():
            send_mjpeg(request, [image] * 1000)
        else:
            has_refused.set()
            request.start_response(403)

    with (
        run_http_server(handle_request) as url,
        add_camera(server, name="door", uri=url, timeout_seconds=1) as camera,
    ):
        camera.wait_for_state("failed")
        camera.wait_for_state("running")
        workers = find_actor_processes(server.process, "CameraWorker")
        try:
            for worker in workers:
                worker.suspend()
            assert "no frame" in camera.wait_for_state("stalled")["health"]["reason"]
        finally:
            for worker in workers:
                worker.resume()
        camera.wait_for_state("running")


def assert_schema_1_job_finishes(server):
    """Assert that the job that SCHEMA_1_FIXTURE left running is resumed correctly."""
    (job,) = server.get("/v1/jobs")["items"]
    job_id = job["id"]
    assert server.wait_for_job(job_id)["state"] == "succeeded"
    rows = server.get_rows(job_id, target="van")
    assert [int(row["frame"]) for row in rows] == list(range(240))
    expected_box = Box(*(value / 2 for value in video_factory.get_lap_box(239)))
    assert parse_row_box(rows[-1]).iou(expected_box) > 0.6
    assert len(server.get_events(job_id, type="crossed", target="van")) == 6
    picture_url = server.get_events(job_id)[0]["picture"]
    assert server.get(picture_url).content.startswith(JPEG_SIGNATURE)

    # The job has no identity, so its recording is compared with its stored first frame.
    snapshot_url = f"/v1/jobs/{job_id}/snapshot"
    assert server.get(snapshot_url, frame=5).content.startswith(JPEG_SIGNATURE)
    shutil.copy(FIXTURE_DIRECTORY / "media/blackout.mp4", server.media_directory / "laps.mp4")
    assert "has changed" in server.assert_rejected("GET", snapshot_url, 409)["message"]


def test_schema_1_store_finishes_its_job_and_its_cameras_survive_a_kill(
    tmp_path, mediamtx, publisher
):
    server = ServerProcess(tmp_path)
    server.data_directory.mkdir()
    database_bytes = gzip.decompress((SCHEMA_1_FIXTURE / "followspot.db.gz").read_bytes())
    (server.data_directory / "followspot.db").write_bytes(database_bytes)
    shutil.copy(SCHEMA_1_FIXTURE / "laps.mp4", server.media_directory)
    with server:
        uri = mediamtx.build_url("yard")
        camera = CameraClient(server, name="yard", uri=uri, operators=[create_zone("bay")])
        paused_camera = CameraClient(server, name="spare", uri=UNUSED_URI, enabled=False)
        before = camera.wait_for_state("running")
        camera.add_van()
        camera.wait_for_events(type="enter")
        server.terminate(signal.SIGKILL)

        server.start()
        (gap,) = camera.wait_for_events(type="gap")
        assert gap["detail"] == "followspot was restarted"
        assert paused_camera.get_resource()["health"]["state"] == "paused"
        # An edit that reconnects also keeps the target, and still applies to its zones.
        after = camera.edit_settings(timeout_seconds=20, operators=[create_zone("yard")])
        assert after["start_utc"] == before["start_utc"]
        camera.wait_for_events(type="enter", name="yard")
        events = [(event["type"], event["name"]) for event in camera.list_events(target="van")]
        assert [event for event in events if event[0] not in ("lost", "found")] == [
            ("started", None), ("enter", "bay"), ("exit", "bay"), ("enter", "yard"),
        ]  # fmt: skip

        camera.edit_settings(tracker={"max_lost_seconds": 5})
        camera.wait_for_events(type="ended")
        camera.wait_for_state("running")

        assert_schema_1_job_finishes(server)


@pytest.mark.parametrize(
    ("edit", "status", "field"),
    [
        ({"name": "SHED"}, 409, "name"),
        ({"name": None}, 422, "name"),
        ({"name": "a/b"}, 422, "name"),
        ({"uri": "street.mp4"}, 422, "uri"),
        ({"uri": "rtsp://admin:***@127.0.0.2:1/***"}, 422, "uri"),
        ({"time_zone": "Mars/Olympus"}, 422, "time_zone"),
        ({"ca_file": "missing.pem"}, 422, "ca_file"),
        ({"enabled": "false"}, 422, "enabled"),
        ({"enable": True}, 422, "enable"),
        ({"operators": [create_zone("a"), create_zone("a")]}, 422, "operators"),
        ({"operators": [create_zone("a") | {"sources": ["x"]}]}, 422, "operators[0].sources"),
        ({"sinks": [{"type": "csv", "path": "a.csv"}]}, 422, "sinks[0].type"),
        ({"sinks": [{"type": "webhook", "url": "http://127.0.0.1:1/***"}]}, 422, "sinks[0].url"),
        ({"clips": {"keep_days": 0}}, 422, "clips.keep_days"),
    ],
)
def test_invalid_edit_changes_nothing(server, edit, status, field):
    with (
        add_camera(server, name="shed", uri=UNUSED_URI, enabled=False),
        add_camera(server, name="porch", uri=UNUSED_URI, enabled=False) as camera,
    ):
        before = camera.wait_until(lambda camera: camera["applied_revision"])
        error = server.assert_rejected("PATCH", camera.path, status, json=edit)
        assert error["field"] == field
        assert "token" not in error["message"]
        assert camera.get_resource() == before


def test_cameras_and_jobs_share_the_capacity(server):
    capacity = int(
        float(re.search(r"\nfollowspot_camera_room (\S+)", server.get("/metrics").text)[1])
    )
    with (
        run_silent_camera() as uri,
        add_camera(server, name="shed", uri=uri) as camera,
    ):
        sources = [{"name": f"s{index}", "uri": uri} for index in range(capacity)]
        error = server.assert_rejected("POST", "/v1/jobs", 429, json={"sources": sources})
        assert "1 active" in error["message"]
        assert camera.get_resource()["health"]["state"] != "running"


def test_cameras_and_jobs_are_separate_resources(server):
    job_id = server.create_job({"name": "clip", "uri": "clip.mp4"})
    with add_camera(server, name="shed", uri=UNUSED_URI, enabled=False) as camera:
        assert camera.get_resource()["uri"] == "rtsp://admin:***@127.0.0.1:1/***"
        assert camera.id not in [job["id"] for job in server.get("/v1/jobs")["items"]]
        for method, subpath in [("GET", ""), ("GET", "/events"), ("POST", "/stop"), ("DELETE", "")]:
            server.assert_rejected(method, f"/v1/jobs/{camera.id}{subpath}", 404)
        for method, subpath in [("GET", ""), ("GET", "/events"), ("DELETE", "")]:
            server.assert_rejected(method, f"/v1/cameras/{job_id}{subpath}", 404)
        server.assert_rejected("GET", "/v1/events", 404, params={"camera": job_id})
