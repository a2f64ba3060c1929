"""A job's pipeline can be read without its secrets, and run again with them."""

from itertools import repeat

import yaml

from tests.dashboards.specs import LINE
from tests.helpers import cameras, video_factory
from tests.helpers.processes import wait_until

CLIP_YAML = """
sources:
  - {name: "007", uri: clip.mp4, join: false, targets: [{box: [20, 206, 84, 44], frame: 1}]}
sinks:
  - {type: webhook, url: "%shook/SECRET", events: [started]}
"""


def test_pipeline_is_returned_without_secrets_and_can_run_again(server):
    request_paths = []

    def record_request(request):
        request.rfile.read(int(request.headers["Content-Length"]))
        request_paths.append(request.path)
        request.start_response(204)

    with cameras.run_http_server(record_request) as url:
        job_id = server.request("POST", "/v1/jobs", 201, content=CLIP_YAML % url)["id"]
        pipeline = server.get(f"/v1/jobs/{job_id}/pipeline")
        target = {"box": [20, 206, 84, 44], "frame": 1}
        sink = {"type": "webhook", "url": url + "${RECEIVER_PATH}", "events": ["started"]}
        assert pipeline == {
            "sources": [{"name": "007", "uri": "clip.mp4", "join": False, "targets": [target]}],
            "sinks": [sink],
        }
        changed = pipeline | {"operators": [LINE]}
        assert (
            "cannot use ${" in server.assert_rejected("POST", "/v1/jobs", json=changed)["message"]
        )
        server.request("POST", "/v1/jobs", 201, json=changed, params={"from_job": job_id})
        wait_until(lambda: len(request_paths) == 2, 60)
    assert request_paths == ["/hook/SECRET"] * 2

    for response in (
        server.get(f"/v1/jobs/{job_id}/pipeline", format="yaml"),
        server.request("POST", "/v1/pipelines/yaml", json=changed, params={"from_job": job_id}),
    ):
        document = yaml.safe_load(response.text)
        assert document["sinks"] == [sink]
        assert document["sources"][0]["uri"] == str(server.media_directory / "clip.mp4")
    error = server.assert_rejected("POST", "/v1/jobs", 404, json=changed, params={"from_job": "x"})
    assert error["field"] == "from_job"


def test_camera_of_a_job_is_previewed_by_its_redacted_uri(server):
    def send_video(request):
        if request.path == "/SECRET":
            cameras.send_mjpeg(request, repeat(video_factory.draw_scene(), 300))

    with cameras.run_http_server(send_video) as url:
        job_id = server.create_job({"name": "gate", "uri": f"{url}SECRET"})
        server.stop_job(job_id)
        (source,) = server.get(f"/v1/jobs/{job_id}/pipeline")["sources"]
        assert source["uri"] == url + "${CAMERA_PATH}"
        body = {"uri": source["uri"]}
        response = server.request("POST", "/v1/preview", json=body, params={"from_job": job_id})
    assert response.headers["X-Width"] == "640"
