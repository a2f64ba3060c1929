import json

import pytest

from tests.helpers import video_factory

FIRST_HOUR = {"since": "2026-05-01T08:00:00Z", "until": "2026-05-01T09:00:00Z"}


def test_job_events_are_listed_in_order_with_images(server, finished_job_id):
    event_types = [event["type"] for event in server.get_events(finished_job_id, source="gate")]
    assert event_types == ["started", "lost", "found", "crossed", "ended"]
    assert all(event["picture"] for event in server.get_events(finished_job_id))


def test_events_are_filtered_across_jobs(server, finished_job_id):
    (crossing,) = server.get("/v1/events", source="dated", type="crossed", **FIRST_HOUR)["items"]
    assert crossing["job"] == finished_job_id
    assert crossing["detail"] == "rightward"
    assert crossing["utc"].startswith("2026-05-01T08:00:06.")
    image = video_factory.decode_jpeg_response(server.get(crossing["picture"]))
    assert video_factory.compute_orange_mask(image, max_distance=60).mean() > 0.05
    assert server.get("/v1/events", source="dated", since="2026-05-02T00:00:00Z")["items"] == []


def test_events_are_counted_across_jobs(server, finished_job_id):
    (count,) = server.get("/v1/events/counts", type="crossed", **FIRST_HOUR)["items"]
    assert count["start"] == "2026-05-01T08:00:00.000Z"
    assert count["direction"] == "rightward"
    assert count["count"] == 1


def test_csv_export_escapes_formulas(server, finished_job_id):
    assert ",'=door," in server.get(f"/v1/jobs/{finished_job_id}/events", format="csv").text


@pytest.mark.parametrize(
    ("query", "status", "allowed"),
    [
        ("typ=dwell", 422, "type"),
        ("type=dwel", 422, "dwell"),
        ("type=lost&type=found", 422, "once"),
        ("name=window", 422, "=door"),
        ("source=gat", 404, "dated"),
    ],
)
def test_misspelt_filter_names_what_is_allowed(server, finished_job_id, query, status, allowed):
    for scope in ("/v1", f"/v1/jobs/{finished_job_id}"):
        for route in ("events", "events/counts"):
            error = server.assert_rejected("GET", f"{scope}/{route}?{query}", status)
            assert error["field"] == query.partition("=")[0]
            assert allowed in error["message"].partition("allowed: ")[2]


def test_valid_filter_without_matches_gives_an_empty_list(server, finished_job_id):
    assert server.get_events(finished_job_id, type="dwell", name="=door", target="1") == []
    assert server.get_events(finished_job_id, label="bus") == []


def test_counts_are_exported_in_each_format(server, finished_job_id):
    url = f"/v1/jobs/{finished_job_id}/events/counts"
    assert server.get(url, format="csv", source="gate", type="crossed").text.splitlines() == [
        "start,source,type,name,direction,count,label",
        "0.0,gate,crossed,'=door,rightward,1,",
    ]
    lines = server.get("/v1/events/counts", format="jsonl", **FIRST_HOUR).text.splitlines()
    assert list(map(json.loads, lines)) == server.get("/v1/events/counts", **FIRST_HOUR)["items"]


@pytest.mark.parametrize(
    ("route", "header_end"), [("events", "seconds,picture,label"), ("trajectories", "source,label")]
)
def test_label_is_the_last_column(server, finished_job_id, route, header_end):
    url = f"/v1/jobs/{finished_job_id}/{route}"
    assert server.get(url, format="csv").text.splitlines()[0].endswith(header_end)
    assert server.get(url)["items"][0].popitem() == ("label", None)
