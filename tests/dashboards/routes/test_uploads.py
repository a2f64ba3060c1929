"""Uploads keep their names, and cannot be deleted while a job reads them."""

import pytest

from tests.dashboards.specs import LAPS


@pytest.mark.parametrize(
    ("name", "expected"),
    [("cafe\u0301.csv", "café.csv"), ("द्वार.csv", "द्वार.csv"), ("a*b\u202e.csv", "a_b_.csv")],
)
def test_name_keeps_its_letters_and_marks(server, name, expected):
    upload = server.request("POST", f"/v1/uploads/{name}", 201, content=b"x")
    assert upload["name"].partition("-")[2] == expected
    server.request("DELETE", f"/v1/uploads/{upload['name']}", 204)


def test_upload_in_use_is_not_deleted(server, lap_video):
    upload = server.request("POST", "/v1/uploads/laps.mp4", 201, content=lap_video.read_bytes())
    path = f"/v1/uploads/{upload['name']}"
    job_id = server.create_job(LAPS | {"uri": upload["uri"]}, name="laps")
    assert "'laps' is reading" in server.assert_rejected("DELETE", path, 409)["message"]
    server.stop_job(job_id)
    server.request("DELETE", path, 204)
