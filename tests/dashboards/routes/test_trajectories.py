import pytest


def test_rows_are_filtered_by_time_utc_and_target(server, finished_job_id):
    def list_frames(**filters):
        rows = server.get_rows(finished_job_id, **filters)
        return [(row["source"], int(row["frame"])) for row in rows]

    expected_frames = [("gate", 25), ("gate", 26), ("gate", 27)]
    assert list_frames(source="gate", since=1, until=1.08) == expected_frames
    assert list_frames(since="2026-05-01T10:00:07.92+02:00") == [("dated", 198), ("dated", 199)]
    assert len(list_frames(target="1")) == 400
    url = f"/v1/jobs/{finished_job_id}/trajectories"
    error = server.assert_rejected("GET", url, 404, params={"target": "1' OR 1=1 --"})
    assert error["message"].endswith("allowed: 1")


@pytest.mark.parametrize(
    ("parameter", "value"), [("since", "2026-05-01T10:00"), ("cursor", "x"), ("limit", 0)]
)
def test_invalid_parameter_is_named(server, finished_job_id, parameter, value):
    url = f"/v1/jobs/{finished_job_id}/trajectories"
    assert server.assert_rejected("GET", url, params={parameter: value})["field"] == parameter
