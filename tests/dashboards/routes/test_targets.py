import numpy as np
import pytest

from tests.dashboards.specs import LAPS
from tests.helpers.documents import parse_row_box
from tests.helpers.video_factory import get_lap_box


def test_targets_are_listed_with_their_lost_intervals(server, finished_job_id):
    url = f"/v1/jobs/{finished_job_id}/targets"
    (target,) = server.get(url, source="gate")["items"]
    rows = server.get_rows(finished_job_id, source="gate")
    lost_times = [float(row["time"]) for row in rows if not row["x"]]
    assert target["lost"] == [[lost_times[0], pytest.approx(lost_times[-1] + 0.04)]]
    assert (target["since"], target["until"], target["state"]) == (0, 7.96, "ended")
    assert server.assert_rejected("GET", url)["field"] == "source"


@pytest.mark.parametrize("placement", ["chained", "split"])
def test_added_target_is_backfilled_from_its_frame(server, placement):
    job_id = server.create_job(LAPS, placement=placement)
    server.wait_for_job(job_id, lambda job: job["frames"] > 60)
    url = f"/v1/jobs/{job_id}/targets"
    body = {"name": "a/b", "box": get_lap_box(25), "frame": 25}
    server.request("POST", url, 201, json=body)
    assert server.assert_rejected("POST", url, 409, json=body)["field"] == "name"
    assert server.assert_rejected("POST", url, json={"box": [700, 0, 9, 9]})["field"] == "box"
    out_of_range_body = body | {"name": "c", "frame": 9999}
    assert server.assert_rejected("POST", url, json=out_of_range_body)["field"] == "frame"
    server.request("DELETE", f"{url}/1", 204)
    server.assert_rejected("DELETE", f"{url}/none", 404)

    server.wait_for_job(job_id)
    rows = server.get_rows(job_id, target="a/b")
    assert [int(row["frame"]) for row in rows] == list(range(25, 2000))
    ious = [parse_row_box(row).iou(get_lap_box(int(row["frame"]))) for row in rows]
    assert np.mean(ious) > 0.8
    assert len(server.get_rows(job_id, target="1")) < 2000
    server.assert_rejected("POST", url, 409, json=body | {"name": "late"})
