import json

import pytest


@pytest.mark.parametrize(("resource", "limit"), [("trajectories", 37), ("events", 3)])
def test_concatenated_pages_equal_the_export(server, finished_job_id, resource, limit):
    url = f"/v1/jobs/{finished_job_id}/{resource}"
    page = server.get(url, limit=limit)
    items = page["items"]
    while page["next_cursor"] is not None:
        page = server.get(url, limit=limit, cursor=page["next_cursor"])
        items += page["items"]
    assert len(items) > 2 * limit
    assert items == [json.loads(line) for line in server.get(url, format="jsonl").iter_lines()]
