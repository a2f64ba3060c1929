import pytest

from tests.dashboards.specs import GATE, LINE


@pytest.fixture(scope="package")
def finished_job_id(server):
    """A job that tracked the same video twice: as `gate`, and with a start time as `dated`."""
    sinks = [
        {"type": "csv", "path": "out/{source}.csv"},
        {"type": "video", "path": "{source}.mp4"},
        {"type": "report", "path": "report.html"},
    ]
    dated_source = GATE | {"name": "dated", "start_time": "2026-05-01T10:00:00+02:00"}
    job = server.wait_for_job(server.create_job(GATE, dated_source, operators=[LINE], sinks=sinks))
    assert job["state"] == "succeeded", job
    return job["id"]
