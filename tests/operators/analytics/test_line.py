"""Line crossings."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from followspot import InputError
from followspot.operators.analytics.line import Line
from tests.operators.analytics.trajectory import collect_events

LINE = Line(name="gate", points=((100, 0), (100, 200)))


def collect_directions(line, foot_points):
    return [event.detail for event in collect_events(line, foot_points)]


def test_crossing_has_direction_time_target_and_position():
    first, second = collect_events(LINE, [50, 90, 130, 60])
    assert (first.detail, first.time, first.target) == ("rightward", 2, "a")
    assert (first.x, first.y) == (130, 100)
    assert (second.type, second.name, second.detail) == ("crossed", "gate", "leftward")


@pytest.mark.parametrize("step", [1, -1])
def test_direction_is_independent_of_point_order(step):
    horizontal = Line(name="a", points=((0, 100), (200, 110))[::step])
    vertical = Line(name="a", points=LINE.points[::step], direction="leftward")
    assert collect_directions(horizontal, [(50, 50), (50, 150), (50, 50)]) == ["downward", "upward"]
    assert collect_directions(vertical, [50, 150, 50]) == ["leftward"]


@given(st.lists(st.floats(-5, 5), max_size=60))
def test_jitter_adds_no_crossings(offsets):
    jitter = [100 + offset for offset in offsets]
    assert len(collect_events(LINE, [50, *jitter, 150])) == 1
    assert collect_events(LINE, [50, *jitter, 50]) == []


@given(st.lists(st.floats(0, 200), max_size=60))
def test_directions_alternate_and_sum_to_net_crossing(x_positions):
    directions = collect_directions(LINE, [0, *x_positions, 200])
    assert directions == ["rightward", "leftward"] * (len(directions) // 2) + ["rightward"]


def test_path_around_endpoint_is_not_a_crossing():
    assert collect_events(LINE, [(50, 100), (50, 300), (150, 300), (150, 100)]) == []


def test_crossing_is_interpolated_only_across_short_gap():
    assert len(collect_events(LINE, [50, None, None, 150])) == 1
    assert collect_events(LINE, [50, None, None, 150], frame_seconds=5) == []


@pytest.mark.parametrize("points", [[(1, 1), (1, 1)], [(0, 0), (math.nan, 1)]])
def test_degenerate_line_is_rejected(points):
    with pytest.raises(InputError, match="points"):
        Line(name="a", points=points)


def test_directions_can_be_named():
    line = Line(name="gate", points=LINE.points, direction_names={"rightward": "in"})
    assert collect_directions(line, [50, 150, 50]) == ["in", "leftward"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"upward": "in"}, "names for rightward and leftward"),
        ({"rightward": "leftward"}, "a different name"),
        ({"rightward": ""}, "1 to 200 characters"),
        (["in", "out"], "names for"),
    ],
)
def test_invalid_direction_names_are_rejected(names, message):
    with pytest.raises(InputError, match=message):
        Line(name="gate", points=LINE.points, direction_names=names)
