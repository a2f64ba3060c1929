"""Cameras end to end: as jobs of a real server, and through the commands."""

import re
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.helpers import cameras, video_factory
from tests.helpers.cameras import PASSWORD, VideoPublisher
from tests.helpers.commands import interrupt_cli, run_cli
from tests.helpers.documents import parse_row_box, read_csv_rows, write_pipeline
from tests.helpers.processes import wait_until
from tests.operators.sources.helpers import PARKED_BOX


def build_source(url, **overrides):
    defaults = {"name": "cam", "uri": url, "targets": [{"box": PARKED_BOX}], "timeout_seconds": 1.5}
    return defaults | overrides


def wait_for_frames(server, job_id, frame_count=5):
    """Wait until the job has tracked `frame_count` more frames, and return its first source."""
    expected_count = server.get(f"/v1/jobs/{job_id}")["frames"] + frame_count
    return server.wait_for_job(job_id, lambda job: job["frames"] >= expected_count)["sources"][0]


def wait_for_source(server, job_id, predicate):
    """Wait until the job's first source satisfies `predicate`, and return that source."""
    return server.wait_for_job(job_id, lambda job: predicate(job["sources"][0]))["sources"][0]


def is_reconnecting(source):
    return source["state"] == "reconnecting"


def test_a_silent_camera_is_retried_and_can_be_stopped(server):
    with cameras.run_silent_camera() as url:
        job_id = server.create_job(build_source(url, timeout_seconds=0.3))
        source = wait_for_source(server, job_id, lambda source: source["reconnects"] >= 2)
        assert source["state"] == "reconnecting"
        assert source["error"] == "it sent nothing for 0.3 s"
        assert server.stop_job(job_id)["state"] == "stopped"
        assert [event["type"] for event in server.get_events(job_id)] == ["disconnected"]
        assert server.get_rows(job_id) == []

        connecting_job_id = server.create_job(build_source(url, timeout_seconds=120))
        server.wait_for_job(connecting_job_id, lambda job: job["state"] == "running")
        assert server.stop_job(connecting_job_id)["state"] == "stopped"


@pytest.mark.parametrize("has_audio", [False, True], ids=["no packets", "audio only"])
def test_stalled_video_is_a_gap_and_targets_are_redetected(
    server, mediamtx, parked_van_h264, has_audio
):
    with mediamtx.publish_stream("stops", VideoPublisher(parked_van_h264, has_audio)) as publisher:
        job_id = server.create_job(build_source(mediamtx.build_url("stops")))
        wait_for_frames(server, job_id)
        publisher.is_video_enabled = False
        source = wait_for_source(server, job_id, is_reconnecting)
        assert source["error"] == f"it sent {'no video' if has_audio else 'nothing'} for 1.5 s"
        publisher.is_video_enabled = True
        assert wait_for_frames(server, job_id)["state"] == "running"
        server.stop_job(job_id)
    (gap,) = server.get_events(job_id, type="gap")
    rows = server.get_rows(job_id)
    assert len(rows) <= publisher.sent_packet_count
    intervals = np.diff([float(row["time"]) for row in rows])
    assert intervals.min() > 0
    assert intervals.max() == pytest.approx(gap["seconds"], abs=0.01)
    assert gap["seconds"] > 1.5
    assert gap["picture"]
    assert parse_row_box(rows[-1]).iou(PARKED_BOX) > 0.8


def test_coordinates_are_unchanged_by_a_new_resolution(server, mediamtx, parked_van_h264):
    operators = [
        {"type": "line", "name": "post", "points": [[300, 0], [300, 360]]},
        {"type": "zone", "name": "far", "points": [[400, 0], [640, 0], [640, 360], [400, 360]]},
    ]
    images = list(islice(video_factory.generate_lap_images((1280, 720)), 45))
    larger_video = video_factory.encode_h264(images[:1] * 50 + images)
    with mediamtx.publish_stream("grows", VideoPublisher(parked_van_h264)):
        job_id = server.create_job(build_source(mediamtx.build_url("grows")), operators=operators)
        wait_for_frames(server, job_id)
    with mediamtx.publish_stream("grows", VideoPublisher(larger_video)):
        (enter_event,) = wait_until(lambda: server.get_events(job_id, type="enter"))
    assert server.get_events(job_id, type="resized")[0]["detail"] == "1280x720"
    assert 300 < server.get_events(job_id, type="crossed")[0]["x"] < 350
    assert 400 <= enter_event["x"] < 440
    assert server.get(f"/v1/jobs/{job_id}/snapshot").headers["x-width"] == "640"


@pytest.mark.parametrize("placement", ["chained", "split"])
def test_a_box_applies_to_the_frame_of_its_snapshot(server, mediamtx, moving_van_h264, placement):
    def locate_van(response):
        van_mask = video_factory.compute_orange_mask(
            video_factory.decode_jpeg_response(response), max_distance=70
        )
        return PARKED_BOX._replace(x=float(np.flatnonzero(van_mask.sum(0) > 10)[0]))

    with mediamtx.publish_stream("drives", VideoPublisher(moving_van_h264)):
        source = build_source(mediamtx.build_url("drives"), targets=[])
        job_id = server.create_job(source, placement=placement)
        wait_for_frames(server, job_id)
        snapshot = server.get(f"/v1/jobs/{job_id}/snapshot")
        snapshot_frame = int(snapshot.headers["x-frame"])
        wait_for_frames(server, job_id, 15)
        target = {"box": locate_van(snapshot), "frame": snapshot_frame}
        server.request("POST", f"/v1/jobs/{job_id}/targets", 201, json=target)
        wait_for_frames(server, job_id, 10)
        later_snapshot = server.get(f"/v1/jobs/{job_id}/snapshot")
        later_frame = int(later_snapshot.headers["x-frame"])
        # A snapshot can be ahead of the stored rows.
        wait_until(lambda: any(int(row["frame"]) >= later_frame for row in server.get_rows(job_id)))
    rows_by_frame = {int(row["frame"]): row for row in server.get_rows(job_id)}
    assert min(rows_by_frame) == snapshot_frame
    assert parse_row_box(rows_by_frame[snapshot_frame]) == locate_van(snapshot)
    later_row = rows_by_frame[later_frame]
    assert parse_row_box(later_row).iou(locate_van(later_snapshot)) > 0.7


def test_an_invalid_box_before_the_first_frame_does_not_fail_the_job(
    server, mediamtx, parked_van_h264
):
    job_id = server.create_job(build_source(mediamtx.build_url("later")))
    server.request("POST", f"/v1/jobs/{job_id}/targets", 201, json={"box": [900, 0, 20, 20]})
    with mediamtx.publish_stream("later", VideoPublisher(parked_van_h264)):
        wait_for_frames(server, job_id)
    assert "outside the 640x360" in server.get_events(job_id, type="refused")[0]["detail"]


def test_a_job_over_the_camera_capacity_is_rejected(server):
    metrics = server.get("/metrics").text
    capacity = int(float(re.search(r"\nfollowspot_camera_room (\S+)", metrics)[1]))
    with cameras.run_silent_camera() as url:
        body = {"sources": [build_source(url, name=f"c{index}") for index in range(capacity + 1)]}
        assert "capacity" in server.assert_rejected("POST", "/v1/jobs", 429, json=body)["message"]


def test_no_output_contains_a_password(server, mediamtx, parked_van_h264):
    sinks = [{"type": "events", "path": "{source}.jsonl"}, {"type": "report", "path": "r.html"}]
    with mediamtx.publish_stream("private", VideoPublisher(parked_van_h264)):
        valid_source = build_source(mediamtx.build_url("private"))
        wrong_url = mediamtx.build_url("private", f"{PASSWORD}2")
        rejected_source = build_source(wrong_url, name="wrong", timeout_seconds=10)
        job_id = server.create_job(valid_source, rejected_source, sinks=sinks)
        wait_for_frames(server, job_id)
    wait_for_source(server, job_id, is_reconnecting)
    server.wait_for_job(job_id, lambda job: job["sources"][1]["state"] == "failed")
    outputs = [
        server.get("/metrics").text,
        server.stop_job(job_id),
        server.get("/v1/jobs"),
        server.get_rows(job_id),
        server.get_events(job_id),
        server.log_path.read_text(),
        server.request("POST", "/v1/pipelines/yaml", json={"sources": [rejected_source]}).text,
    ]
    command_lines = " ".join(
        " ".join(process.cmdline())
        for process in server.list_descendants()
        if process.status() != psutil.STATUS_ZOMBIE
    )
    log_directory = Path(re.search(r"--log[-_]dir=(\S+)", command_lines)[1])
    paths = [*log_directory.rglob("*"), *(server.data_directory / "jobs" / job_id).rglob("*")]
    outputs += [command_lines, *(path.read_bytes() for path in paths if path.is_file())]
    assert len(outputs) > 20
    assert not [text for text in map(str, outputs) if "w0rd" in text]


def test_track_writes_camera_rows_incrementally(mediamtx, parked_van_h264, tmp_path):
    output_path = tmp_path / "out.csv"
    output_path.write_text("earlier")
    with mediamtx.publish_stream("track", VideoPublisher(parked_van_h264)):
        arguments = ["track", mediamtx.build_url("track"), "--box", PARKED_BOX, "-o", output_path]
        exit_status, stderr = interrupt_cli(
            *arguments,
            condition=lambda: output_path.exists() and len(read_csv_rows(output_path)) > 5,
        )
    assert exit_status == 130
    assert stderr.strip() == "Interrupted"
    last_row = read_csv_rows(output_path)[-1]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z", last_row["utc"])
    assert [path.read_text() for path in tmp_path.glob("out.*.csv")] == ["earlier"]


def test_run_accepts_more_cameras_than_cores(mediamtx, parked_van_h264, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMERA_PASSWORD", PASSWORD)
    url = mediamtx.build_url("run", "${CAMERA_PASSWORD}")
    sources = [build_source(url, name=name, until=2, timeout_seconds=10) for name in "abc"]
    sinks = [{"type": "csv", "path": "{source}.csv"}]
    with mediamtx.publish_stream("run", VideoPublisher(parked_van_h264)):
        run_cli("run", write_pipeline(tmp_path, sources=sources, sinks=sinks))
    for name in "abc":
        assert parse_row_box(read_csv_rows(tmp_path / f"{name}.csv")[-1]).iou(PARKED_BOX) > 0.8
