"""How `run` and the service report a result from which targets are missing."""

import yaml

from tests.helpers.commands import run_cli

TWO_DETECTIONS = "".join(
    f"{frame},-1,{x},20,40,80,0.9\n" for frame in range(1, 21) for x in (20, 200)
)
PIPELINE = {
    "operators": [{"type": "detections", "path": "two.txt", "max_targets": 1}],
    "sinks": [{"type": "csv", "path": "rows.csv"}, {"type": "report", "path": "report.html"}],
}


def test_the_service_writes_the_outputs_and_fails_the_job(server):
    (server.media_directory / "two.txt").write_text(TWO_DETECTIONS)
    job_id = server.create_job({"name": "a", "uri": "clip.mp4"}, **PIPELINE)
    job = server.wait_for_job(job_id)
    assert job["state"] == "failed"
    assert "incomplete" in job["error"]
    assert job["warnings"][0]["incomplete"]
    output_directory = server.data_directory / "jobs" / job_id
    assert len((output_directory / "rows.csv").read_text().splitlines()) > 1
    assert "max_targets" in (output_directory / "report.html").read_text()


def test_a_second_run_reports_it_again_without_tracking(tmp_path, clip):
    (tmp_path / "two.txt").write_text(TWO_DETECTIONS)
    path = tmp_path / "pipeline.yaml"
    path.write_text(yaml.safe_dump({"sources": [{"name": "a", "uri": str(clip)}], **PIPELINE}))
    modified_times = set()
    for _ in range(2):
        assert "max_targets" in run_cli("run", path, status=3).stderr
        assert "max_targets" in (tmp_path / "report.html").read_text()
        modified_times.add((tmp_path / "rows.csv").stat().st_mtime_ns)
    assert len(modified_times) == 1
