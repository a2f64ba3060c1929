"""What lines and zones share: their validation, and the selection of classes."""

import numpy as np
import pytest

from followspot import InputError
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.shapes import check_points_in_frame, check_unique_names
from followspot.operators.analytics.zone import Zone
from tests.operators.analytics.trajectory import HEIGHT, WIDTH, collect_events

LINE_POINTS = ((100, 0), (100, 200))
ZONE_POINTS = ((100, 0), (300, 0), (300, 200), (100, 200))


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(1024, 0), (1024, 360)], "outside the 640x360"),
        ([(0, 360), (640, 360)], "border"),
        ([(0, 0), (0, 360)], "border"),
        ([(600, -100), (800, 100)], "outside"),
        ([(700, 0), (800, 0), (800, 100)], "outside"),
        ([(0.5, 0), (0.5, 1)], "from 0 to 1"),
    ],
)
def test_shape_outside_frame_is_rejected(points, expected):
    with pytest.raises(InputError, match=expected):
        check_points_in_frame("line 'a'", points, WIDTH, HEIGHT)


@pytest.mark.parametrize(
    "points",
    [
        [(-900, 100), (9000, 100)],
        [(0, 0), (640, 0), (640, 360), (0, 360)],
        [(-999, -999), (9999, -999), (-999, 9999)],
    ],
)
def test_shape_may_extend_past_frame(points):
    check_points_in_frame("zone 'a'", points, WIDTH, HEIGHT)


def test_names_are_unique_within_each_type():
    line = Line(name="a", points=LINE_POINTS)
    check_unique_names([line, Zone(name="a", points=ZONE_POINTS)])
    with pytest.raises(InputError, match="2 lines are named 'a'"):
        check_unique_names([line, line])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("points", None),
        ("points", [1, 2, 3]),
        ("points", [(1, 2), (3, 4, 5), (6, 7)]),
        ("points", [("1", "2")] * 3),
        ("anchor", "top"),
        ("classes", "person"),
        ("classes", []),
        ("dwell_seconds", "5"),
        ("name", 5),
    ],
)
def test_wrong_type_is_rejected_by_field(key, value):
    with pytest.raises(InputError, match=key):
        Zone(**{"name": "a", "points": ZONE_POINTS, key: value})


def test_points_may_be_an_array():
    assert Line(name="a", points=np.array(LINE_POINTS)).points == LINE_POINTS


@pytest.mark.parametrize(("label", "is_selected"), [("car", True), ("bus", False), (None, False)])
def test_classes_select_targets(label, is_selected):
    line = Line(name="a", points=LINE_POINTS, classes=["Car"])
    zone = Zone(name="a", points=ZONE_POINTS, classes=["Car"])
    for shape in (line, zone):
        assert bool(collect_events(shape, [50, 150], label=label)) == is_selected
