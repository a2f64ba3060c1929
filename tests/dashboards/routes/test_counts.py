"""The table of counts, from the REST API and from a job's sinks."""

import csv

import pytest

from followspot.dashboards.count_schemas import ClockCount
from tests.dashboards.specs import GATE, LINE

OPERATORS = [
    LINE | {"name": "=turnstile", "direction_names": {"rightward": "in", "leftward": "out"}},
    {"type": "zone", "name": "frame", "points": [[0, 0], [640, 0], [640, 360], [0, 360]]},
]
SOURCE = GATE | {"name": "kolkata", "start_time": "2025-02-03T08:59:56+05:30"}


@pytest.fixture(scope="module")
def counts_url(server):
    sinks = [{"type": "counts", "path": "counts.csv", "interval": "2s"}]
    job_id = server.create_job(SOURCE, operators=OPERATORS, sinks=sinks)
    assert server.wait_for_job(job_id)["state"] == "succeeded"
    return f"/v1/jobs/{job_id}/events/counts"


def test_recording_is_counted_in_the_hours_of_its_own_clock(server, counts_url):
    items = server.get(counts_url, interval="hour", type="crossed")["items"]
    assert [(item["start"], item["direction"], item["count"]) for item in items] == [
        ("2025-02-03T08:00:00+05:30", "in", 0),
        ("2025-02-03T08:00:00+05:30", "out", 0),
        ("2025-02-03T09:00:00+05:30", "in", 1),
        ("2025-02-03T09:00:00+05:30", "out", 0),
    ]
    assert list(items[0]) == list(ClockCount.model_fields)
    assert items[0]["coverage"] == round(4 / 3600, 4)
    (item,) = server.get(counts_url, interval="hour", type="occupancy", time_zone="UTC")["items"]
    assert (item["start"], item["count"]) == ("2025-02-03T03:00:00+00:00", 1)


def test_sink_of_a_job_writes_the_same_table(server, counts_url):
    table = server.get(counts_url, interval="2s", format="csv").text
    assert table.count("\n") == 1 + 4 * 6
    assert server.get(counts_url.replace("events/counts", "files/counts.csv")).text == table


def test_dates_without_an_offset_are_local(server, counts_url):
    response = server.get(
        "/v1/events/counts",
        interval="day",
        name="=turnstile",
        since="2025-02-02",
        until="2025-02-04",
        format="csv",
    )
    rows = [row for row in csv.DictReader(response.text.splitlines()) if row["direction"] == "in"]
    assert [(row["start"][:10], row["name"], row["count"]) for row in rows] == [
        ("2025-02-02", "'=turnstile", ""),
        ("2025-02-03", "'=turnstile", "1"),
    ]


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("interval=7min", "interval"),
        ("interval=nan", "interval"),
        ("interval=hour&time_zone=Mars", "time_zone"),
        ("interval=60&time_zone=UTC", "time_zone"),
        ("interval=hour&target=1", "target"),
        ("interval=hour&since=0001-01-01", "since"),
        ("interval=hour&since=2025-02-04&until=2025-02-03", "until"),
        ("interval=1s&since=1980-01-01", "interval"),
    ],
)
def test_invalid_query_names_its_parameter(server, counts_url, query, field):
    assert server.assert_rejected("GET", f"{counts_url}?{query}")["field"] == field
