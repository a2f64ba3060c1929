"""Zone entries, dwells and exits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from followspot import InputError
from followspot.operators.analytics.zone import Zone
from tests.operators.analytics.trajectory import HEIGHT, collect_events

ZONE = Zone(name="bay", points=((0, 0), (100, 0), (100, 200), (0, 200)), dwell_seconds=3)


def test_visit_has_one_entry_one_dwell_and_one_exit():
    events = collect_events(ZONE, [150, 99, 102, 98, None, 103, 50, 150])
    assert [(event.type, event.time, event.seconds) for event in events] == [
        ("enter", 1, None),
        ("dwell", 5, 4),
        ("exit", 7, 6),
    ]


def test_lost_or_ended_target_exits_zone():
    events = collect_events(ZONE, [50, 50, *[None] * 12, 50])
    assert [(event.type, event.detail, event.seconds) for event in events] == [
        ("enter", None, None),
        ("exit", "lost", 1),
        ("enter", None, None),
        ("exit", "ended", 0),
    ]


@given(st.lists(st.none() | st.floats(0, 200), min_size=1, max_size=60))
def test_every_entry_has_an_exit(x_positions):
    events = collect_events(ZONE, x_positions, frame_seconds=4)
    event_types = [event.type for event in events if event.type != "dwell"]
    assert event_types == ["enter", "exit"] * (len(event_types) // 2)


def test_zone_on_last_pixel_row_contains_clipped_boxes():
    zone = Zone(name="a", points=((100, 200), (200, 200), (200, HEIGHT - 1), (100, HEIGHT - 1)))
    events = collect_events(zone, [(50, HEIGHT), (150, HEIGHT), (250, HEIGHT)])
    assert [(event.type, event.y) for event in events] == [("enter", HEIGHT), ("exit", HEIGHT)]


def test_collinear_zone_is_rejected():
    with pytest.raises(InputError, match="points"):
        Zone(name="a", points=[(0, 0), (1, 1), (2, 2)])
