from itertools import islice

from tests.dashboards.specs import GATE

MESSAGES_PER_CONNECTION = 90


def test_stream_resumes_without_loss_or_duplication(server):
    job_id = server.create_job(GATE, GATE | {"name": "other"})
    payloads = {"rows": [], "event": [], "job": []}
    headers = None
    has_succeeded = False
    while not has_succeeded:
        messages = islice(server.stream_messages(job_id, headers), MESSAGES_PER_CONNECTION)
        for message_type, message_id, data in messages:
            payloads[message_type].append(data)
            headers = {"Last-Event-ID": message_id}
            has_succeeded = message_type == "job" and data["state"] == "succeeded"

    streamed_rows = [row for frame_rows in payloads["rows"] for row in frame_rows]
    stored_rows = server.get(f"/v1/jobs/{job_id}/trajectories")["items"]
    assert sorted(streamed_rows, key=lambda row: row["source"]) == stored_rows
    assert payloads["event"] == server.get_events(job_id)
