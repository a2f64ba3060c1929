"""Correcting a job's tracks through the REST API."""

import json
import shutil

import pytest

from followspot.types import Box
from tests.helpers import video_factory
from tests.helpers.cameras import VideoPublisher
from tests.helpers.processes import wait_until
from tests.helpers.video_factory import get_lap_box
from tests.pipeline.service.test_cameras import add_camera

FRAME_COUNT = 36
BLUE = (200, 60, 30)
PARKED_BOX = Box(480, 280, 84, 44)
OPERATORS = [
    {"type": "line", "name": "gate", "points": [[200, 0], [200, 360]]},
    {"type": "zone", "name": "bay", "points": [[450, 250], [620, 250], [620, 350], [450, 350]]},
]
SINKS = [
    {"type": "csv", "path": "rows.csv"},
    {"type": "events", "path": "events.jsonl"},
    {"type": "report", "path": "report.html"},
]


@pytest.fixture(scope="module")
def video_name(server):
    """Return a recording of an orange van that crosses the gate, and a blue one that is parked."""
    images = (
        video_factory.draw_scene((get_lap_box(index), video_factory.ORANGE), (PARKED_BOX, BLUE))
        for index in range(FRAME_COUNT)
    )
    video_factory.encode_video(server.media_directory / "two vans.mp4", images, fps=10, g="10")
    return "two vans.mp4"


class JobClient:
    """The correction routes of one job."""

    def __init__(self, server, uri, targets, **spec):
        self.server = server
        source = {"name": "a", "uri": uri, "targets": targets}
        self.id = server.create_job(source, **{"operators": OPERATORS, "sinks": SINKS} | spec)
        self.path = f"/v1/jobs/{self.id}"

    def wait_for_success(self):
        assert self.server.wait_for_job(self.id)["state"] == "succeeded"
        return self

    def add_keyframe(self, target, frame, box, status=201, query="", **options):
        path = f"{self.path}/targets/{target}/keyframes{query}"
        return self.server.request(
            "POST", path, status, json={"frame": frame, "box": box, **options}
        )

    def add_correction(self, correction_type, target, status=201, **options):
        body = {"type": correction_type, "target": target, **options}
        return self.server.request("POST", f"{self.path}/corrections", status, json=body)

    def undo_correction(self, correction, status=204):
        self.server.request("DELETE", f"{self.path}/corrections/{correction['id']}", status)

    def list_items(self, resource, **parameters):
        return self.server.get(f"{self.path}/{resource}", **parameters)["items"]

    def get_boxes(self, target):
        rows = self.list_items("trajectories", target=target)
        return {row["frame"]: row["w"] and Box(*map(row.get, "xywh")) for row in rows}

    def list_events(self, target):
        events = sorted(
            self.server.get_events(self.id, target=target), key=lambda event: event["frame"]
        )
        return [(event["type"], event["frame"]) for event in events]

    def read_file(self, name):
        return self.server.get(f"{self.path}/files/{name}").text

    def read_results(self):
        """Return all that a correction can change."""
        resources = ("trajectories", "events", "targets", "keyframes", "corrections")
        counts = self.server.get(f"{self.path}/events/counts")
        return [*map(self.list_items, resources), counts, self.read_file("rows.csv")]


@pytest.fixture(scope="module")
def shared_job(server, video_name):
    targets = [{"name": "van", "box": get_lap_box(0)}, {"name": "a/b", "box": PARKED_BOX}]
    return JobClient(server, video_name, targets).wait_for_success()


@pytest.fixture
def job(shared_job):
    """Yield the shared job. Then undo the test's corrections, which must restore everything."""
    original_results = shared_job.read_results()
    yield shared_job
    for correction in shared_job.list_items("corrections"):
        shared_job.undo_correction(correction)
    assert shared_job.read_results() == original_results


def list_frames_on_van(boxes):
    return [frame for frame, box in boxes.items() if box and box.iou(get_lap_box(frame)) > 0.6]


def test_keyframes_change_rows_events_counts_and_files(job):
    other_boxes = job.get_boxes("a/b")
    assert "crossed" in dict(job.list_events("van"))

    absence = job.add_keyframe("van", 5, None)
    assert (absence["state"], absence["since"], absence["until"]) == ("applied", 0.5, 3.5)
    assert job.list_events("van") == [("started", 0), ("lost", 5), ("ended", 35)]
    assert job.list_items("events/counts", type="crossed") == []
    assert "crossed" not in job.read_file("events.jsonl")

    job.add_keyframe("van", 10, get_lap_box(10))
    assert list_frames_on_van(job.get_boxes("van")) == [*range(5), *range(10, FRAME_COUNT)]
    assert job.list_items("targets")[0]["lost"] == [[0.5, 1.0]]
    (crossing,) = job.list_items("events", type="crossed")
    assert job.server.get(f"/v1/events/{crossing['id']}/picture").content[:2] == b"\xff\xd8"
    frames = [json.loads(line)["frame"] for line in job.read_file("events.jsonl").splitlines()]
    assert frames == sorted(frames)
    assert job.read_file("rows.csv").count(",lost,") == 5
    assert [item["frame"] for item in job.list_items("keyframes", target="van")] == [0, 5, 10]
    assert job.get_boxes("a/b") == other_boxes
    job.undo_correction(absence, status=409)


def test_only_the_affected_span_is_tracked_again(job):
    before = job.get_boxes("van")
    box = get_lap_box(18)._replace(w=86)
    correction = job.add_keyframe("van", 18, box)
    after = job.get_boxes("van")
    assert after[18] == box
    assert correction["tracked_frames"] < 16
    assert {frame for frame in before if before[frame] != after[frame]} <= set(range(11, 26))
    assert list_frames_on_van(after) == list(range(FRAME_COUNT))


def test_keyframe_moves_a_target_to_another_object(job):
    job.add_keyframe("van", 20, PARKED_BOX)
    boxes = job.get_boxes("van")
    assert list_frames_on_van(boxes)[0] == 0
    assert all(boxes[frame].iou(PARKED_BOX) > 0.6 for frame in range(20, FRAME_COUNT))
    assert job.list_events("van")[-2:] == [("exit", 35), ("ended", 35)]
    (anomaly,) = job.list_items("anomalies", type="close_pass") or [None]
    assert anomaly is None, "a keyframe resolves the anomalies around it"


def test_missed_target_is_added_backward(job):
    job.add_correction("delete", "van")
    assert [target["name"] for target in job.list_items("targets")] == ["a/b"]
    assert job.list_items("events", type="crossed") == []
    job.add_keyframe("new", 20, get_lap_box(20), create=True, backward=True)
    assert list_frames_on_van(job.get_boxes("new")) == list(range(FRAME_COUNT))
    assert [event for event, _ in job.list_events("new")] == ["started", "crossed", "ended"]


def test_split_and_merge_are_inverses(job):
    boxes = job.get_boxes("a/b")
    events = job.list_events("a/b")
    assert job.add_correction("split", "a/b", frame=12)["name"] == "a/b-2"
    assert job.list_events("a/b") == [("started", 0), ("enter", 0), ("exit", 11), ("ended", 11)]
    assert list(job.get_boxes("a/b-2")) == list(range(12, FRAME_COUNT))
    job.add_correction("merge", "a/b", other="a/b-2")
    assert job.get_boxes("a/b") == boxes
    assert sorted(job.list_events("a/b")) == sorted(events)
    assert len(job.list_items("targets")) == 2


def test_merge_reports_the_gap_as_lost(job):
    job.add_correction("split", "van", frame=8, name="middle")
    job.add_correction("split", "middle", frame=12, name="end")
    job.add_correction("delete", "middle")
    job.add_correction("merge", "end", other="van")
    assert [frame for frame, box in job.get_boxes("end").items() if not box] == [8, 9, 10, 11]
    assert job.list_events("end")[:3] == [("started", 0), ("lost", 8), ("found", 12)]
    (anomaly,) = job.list_items("anomalies", type="redetection")
    assert (anomaly["target"], anomaly["frame"]) == ("end", 12)


def test_rename_and_undo_out_of_order(job):
    events = job.list_events("van")
    rename = job.add_correction("rename", "van", name="Lieferwagen")
    job.add_keyframe("a/b", 30, None)
    assert job.list_events("Lieferwagen") == events
    assert "Lieferwagen" in job.read_file("rows.csv")
    assert "Lieferwagen" in job.read_file("report.html")
    job.undo_correction(rename)
    assert job.list_events("van") == events
    assert job.get_boxes("a/b")[30] is None


def test_bad_corrections_change_nothing(job):
    box = get_lap_box(3)
    for response, field in [
        (job.add_keyframe("nobody", 3, box, 404), "target"),
        (job.add_keyframe("van", 3, box, 409, create=True), "target"),
        (job.add_keyframe("van", FRAME_COUNT, box, 422), "frame"),
        (job.add_keyframe("van", 3, [700, 0, 9, 9], 422), "box"),
        (job.add_keyframe("van", 0, None, 422), "frame"),
        (job.add_correction("rename", "van", 409, name="a/b"), "name"),
        (job.add_correction("rename", "van", 422, name="two\nlines"), "name"),
        (job.add_correction("rename", "van", 422), "name"),
        (job.add_correction("delete", "van", 422, frame=3), "frame"),
        (job.add_correction("merge", "van", 422, other="van"), "other"),
        (job.add_correction("merge", "van", 404, other="nobody"), "other"),
        (job.add_correction("split", "van", 422, frame=0), "frame"),
    ]:
        assert response["error"]["field"] == field
    assert job.list_items("corrections") == []


def test_changed_recording_allows_only_edits_without_frames(server, video_name, clip):
    path = shutil.copy(server.media_directory / video_name, server.media_directory / "copy.mp4")
    sinks = [*SINKS, {"type": "video", "path": "out.mp4"}]
    job = JobClient(
        server, "copy.mp4", [{"box": get_lap_box(0), "frame": 30}], sinks=sinks
    ).wait_for_success()
    video = server.get(f"{job.path}/files/out.mp4").content
    shutil.copy(clip, path)
    assert "has changed" in job.add_keyframe("1", 32, PARKED_BOX, 409)["error"]["message"]
    job.add_correction("rename", "1", name="van")
    assert ",van," in job.read_file("rows.csv")
    assert "outdated" in server.assert_rejected("GET", f"{job.path}/files/out.mp4", 409)["message"]
    shutil.copy(server.media_directory / video_name, path)
    assert server.get(f"{job.path}/files/out.mp4").content != video


def test_correction_of_a_running_job_is_applied_at_its_end(server):
    job = JobClient(server, "laps.mp4", [{"name": "van", "box": get_lap_box(0)}], sinks=[])
    server.wait_for_job(job.id, lambda status: status["frames"] > 20)
    cancelled = job.add_keyframe("van", 3, None, 202, query="?wait=0")
    correction = job.add_keyframe("van", 10, None, 202, query="?wait=0")
    job.undo_correction(cancelled)
    server.stop_job(job.id)
    path = f"{job.path}/corrections/{correction['id']}"
    wait_until(lambda: server.get(path)["state"] == "applied", 30)
    assert [frame for frame, box in job.get_boxes("van").items() if box] == list(range(10))


def test_running_cameras_target_is_marked_absent_and_moved(server, mediamtx, parked_van_h264):
    with (
        mediamtx.publish_stream("keyframes", VideoPublisher(parked_van_h264)),
        add_camera(server, name="keyframes", uri=mediamtx.build_url("keyframes")) as camera,
    ):
        camera.wait_for_state("running")
        camera.add_van()
        camera.wait_for_events(type="started")
        path = f"{camera.path}/targets/van/keyframes"
        for box, event_type in ((None, "lost"), (get_lap_box(0), "found")):
            body = {"frame": int(camera.get_resource("/snapshot").headers["x-frame"]), "box": box}
            assert server.request("POST", path, 201, json=body)["id"] is None
            camera.wait_for_events(type=event_type)
        server.assert_rejected("POST", path.replace("van", "nobody"), 404, json=body)
        assert [target["name"] for target in camera.get_resource("/targets")["items"]] == ["van"]
