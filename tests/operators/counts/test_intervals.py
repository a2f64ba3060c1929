"""Buckets across changes of clocks."""

from datetime import datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from followspot.errors import InputError
from followspot.operators.counts.intervals import create_buckets, parse_interval, parse_time_zone


def create_local_buckets(interval, zone_name, start, end):
    time_zone = parse_time_zone(zone_name)
    bounds = (datetime.fromisoformat(text).replace(tzinfo=time_zone) for text in (start, end))
    return create_buckets(parse_interval(interval), time_zone, *map(datetime.timestamp, bounds))


def list_hours(buckets):
    return [(end - start) / 3600 for start, end in pairwise(buckets.edges)]


@pytest.mark.parametrize(
    ("zone_name", "start", "end", "expected_edges"),
    [
        ("+05:30", "2027-01-04 08:59", "2027-01-04 09:01", "08:00+05:30 09:00+05:30 10:00+05:30"),
        ("Asia/Kathmandu", "2027-01-04 08:10", "2027-01-04 09:00", "08:00+05:45 09:00+05:45"),
        (
            "Europe/Paris",
            "2027-03-28 01:30",
            "2027-03-28 03:30",
            "01:00+01:00 03:00+02:00 04:00+02:00",
        ),
        (
            "Europe/Paris",
            "2027-10-31 02:30",
            "2027-10-31 03:00",
            "02:00+02:00 02:00+01:00 03:00+01:00",
        ),
        (
            "Australia/Lord_Howe",
            "2027-10-03 01:30",
            "2027-10-03 02:45",
            "01:00+10:30 02:30+11:00 03:00+11:00",
        ),
    ],
)
def test_hours_follow_the_local_clock(zone_name, start, end, expected_edges):
    edges = create_local_buckets("hour", zone_name, start, end).format_edges()
    assert [edge[11:16] + edge[19:] for edge in edges] == expected_edges.split()


@pytest.mark.parametrize(
    ("interval", "zone_name", "start", "end", "expected_hours"),
    [
        ("day", "Europe/Paris", "2027-03-27", "2027-03-30", [24, 23, 24]),
        ("day", "Europe/Paris", "2027-10-31", "2027-11-01", [25]),
        ("day", "America/Havana", "2026-10-31", "2026-11-02", [24, 25]),
        ("day", "America/Santiago", "2026-09-05", "2026-09-07", [24, 23]),
        ("6h", "Europe/Paris", "2027-10-31", "2027-10-31 12:00", [7, 6]),
        ("week", "Europe/Paris", "2027-03-24", "2027-03-29 01:00", [167, 168]),
        ("month", "Europe/Paris", "2027-02-10", "2027-03-10", [28 * 24, 31 * 24 - 1]),
    ],
)
def test_longer_buckets_include_a_change_of_clocks(interval, zone_name, start, end, expected_hours):
    assert list_hours(create_local_buckets(interval, zone_name, start, end)) == expected_hours


@given(
    st.sampled_from(["15min", "hour", "2h", "day", "week", "month"]),
    st.sampled_from(["2027-03-28T01:00Z", "2027-10-31T01:00Z"]),
    st.integers(-8000, 8000),
    st.integers(1, 8000),
)
def test_edges_do_not_depend_on_the_range(interval, clock_change, offset, duration):
    arguments = (parse_interval(interval), parse_time_zone("Europe/Paris"))
    start = datetime.fromisoformat(clock_change).timestamp() + offset
    edges = create_buckets(*arguments, start, start + duration).edges
    assert edges[0] <= start < edges[1]
    assert edges[-2] < start + duration <= edges[-1]
    wide_edges = create_buckets(*arguments, start - 50_000, start + 50_000).edges
    assert edges == tuple(edge for edge in wide_edges if edges[0] <= edge <= edges[-1])


@pytest.mark.parametrize("text", ["7min", "0s", "48h", "hours", ""])
def test_interval_must_divide_a_day(text):
    with pytest.raises(InputError, match="allowed: minute, hour"):
        parse_interval(text)
