"""The clock that assigns times to live frames."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from followspot.operators.sources.clocks import LiveClock


@given(st.lists(st.tuples(st.none() | st.floats(-1e6, 1e6), st.floats(0.002, 5)), min_size=2))
def test_a_live_clock_is_monotonic_and_within_a_second_of_arrival(packets):
    clock = LiveClock()
    arrival_time = 1.8e9
    previous_time = 0
    for timestamp, interval in packets:
        arrival_time += interval
        frame_time = clock.advance_time(timestamp, arrival_time)
        assert previous_time < frame_time <= arrival_time
        assert frame_time > arrival_time - 1
        previous_time = frame_time


def test_a_live_clock_preserves_frame_intervals_despite_jitter():
    clock = LiveClock()
    delays = np.random.default_rng(0).uniform(0, 0.08, 300)
    times = [
        clock.advance_time(index / 10, 1000 + index / 10 + delay)
        for index, delay in enumerate(delays)
    ]
    assert np.abs(np.diff(times[50:]) - 0.1).max() < 0.03
