import json
import re
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from followspot.operators.sources import synthetic
from tests.dashboards.specs import GATE, LAPS
from tests.helpers.documents import parse_row_box

DEFAULT_CAMERAS_PER_CPU = 4


def test_status_has_progress_and_sources(server, finished_job_id):
    job = server.get(f"/v1/jobs/{finished_job_id}")
    assert (job["progress"], job["frames"], job["dropped_frames"]) == (1, 400, 0)
    assert [
        (source["state"], source["frame"], source["width"], source["start_utc"])
        for source in job["sources"]
    ] == [
        ("succeeded", 199, 640, None),
        ("succeeded", 199, 640, "2026-05-01T08:00:00.000Z"),
    ]
    succeeded_jobs = server.get("/v1/jobs", state="succeeded")["items"]
    assert finished_job_id in [job["id"] for job in succeeded_jobs]


def test_idempotency_key_creates_one_job(server):
    headers = {"Idempotency-Key": "a"}

    def post_job(expected_status, **source_overrides):
        body = {"sources": [GATE | {"uri": "clip.mp4"} | source_overrides]}
        return server.request("POST", "/v1/jobs", expected_status, json=body, headers=headers)

    assert post_job(201)["id"] == post_job(200)["id"]
    assert post_job(409, name="other")["error"]["field"] == "Idempotency-Key"
    server.assert_rejected("POST", "/v1/jobs", 409, content="name: yaml", headers=headers)


def test_yaml_body_is_accepted_and_its_errors_have_line_numbers(server):
    text = "sources:\n  - name: 007\n    uri: clip.mp4\n    targets: [{box: [20, 206, 84, 44]}]\n"
    job = server.request("POST", "/v1/jobs", 201, content=text.encode("utf-8-sig"))
    assert job["sources"][0]["name"] == "007"
    error = server.assert_rejected("POST", "/v1/jobs", content=text.replace("[20,", "[900,"))
    assert error["field"] == "sources[0].targets[0]"
    assert re.match("body:4: .*outside the 640x360 image", error["message"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_json_body_is_accepted_in_each_unicode_encoding(server, encoding):
    text = json.dumps({"name": "café", "sources": [GATE]}, ensure_ascii=False)
    response = server.request(
        "POST",
        "/v1/pipelines/yaml",
        content=text.encode(encoding),
        headers={"Content-Type": "application/json"},
    )
    assert "name: café" in response.text


def test_recordings_queue_and_can_be_stopped_and_deleted(server):
    metric_families = text_string_to_metric_families(server.get("/metrics").text)
    samples = {family.name: family.samples for family in metric_families}
    cpu_count = int(samples["followspot_camera_room"][0].value / DEFAULT_CAMERAS_PER_CPU)
    slow_tracker = {"type": "siamfc"}
    job_ids = [server.create_job(LAPS, tracker=slow_tracker) for _ in range(cpu_count + 1)]
    *running_ids, queued_id = job_ids
    for job_id in running_ids:
        job = server.wait_for_job(job_id, lambda job: job["fps"] > 0)
        assert 0 < job["progress"] < 1
    assert server.get(f"/v1/jobs/{queued_id}")["state"] == "queued"

    first_id = running_ids[0]
    expected_sample = f'followspot_source_fps{{job_id="{first_id}",source="laps"}}'
    assert expected_sample in server.get("/metrics").text
    assert server.stop_job(first_id)["state"] == "stopped"
    assert server.get_events(first_id)[-1]["type"] == "ended"
    server.wait_for_job(queued_id, lambda job: job["state"] == "running")

    for job_id in job_ids:
        server.request("DELETE", f"/v1/jobs/{job_id}", 204)
        server.assert_rejected("GET", f"/v1/jobs/{job_id}/trajectories", 404)


@pytest.mark.parametrize("tracker_type", ["siamfc-memory", "samdnet", "relation"])
def test_paper_tracker_runs_in_split_placement_with_redetection(server, tracker_type):
    tracker = {"type": tracker_type, "redetect": True}
    job_id = server.create_job(GATE | {"until": 0.4}, tracker=tracker, placement="split")
    server.wait_for_job(job_id)
    assert parse_row_box(server.get_rows(job_id)[9]).iou(synthetic.get_van_box(0.36)) > 0.7


def test_invalid_file_in_a_directory_does_not_stop_the_others(server, clip):
    directory = server.media_directory / "mixed"
    directory.mkdir()
    shutil.copy(clip, directory / "good.mp4")
    (directory / "bad.mp4").write_text("not video")
    job_id = server.create_job({"name": "m", "uri": "mixed"}, operators=[{"type": "motion"}])
    job = server.wait_for_job(job_id)
    assert [source["state"] for source in job["sources"]] == ["failed", "succeeded"]
    assert job["state"] == "failed"
    assert "bad.mp4: cannot be read as video" in job["error"]
