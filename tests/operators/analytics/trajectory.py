"""Running an analytic on one synthetic trajectory."""

import numpy as np

from followspot import Box, Observation
from followspot.frame import Frame

WIDTH = 640
HEIGHT = 360
IMAGE = np.zeros((HEIGHT, WIDTH, 3), np.uint8)


def collect_events(analytic, foot_points, frame_seconds=1.0, label=None):
    """Return the events of a 20x40 box whose bottom center visits `foot_points` and then ends.

    A number stands for the point (number, 100), and None for a frame in which the target is lost.
    """
    state = {}
    events = []
    for frame_index, point in enumerate(foot_points):
        x, y = point if isinstance(point, tuple) else (point, 100)
        box = None if x is None else Box(x - 10, y - 40, 20, 40)
        frame = Frame(frame_index, frame_index * frame_seconds, (IMAGE,))
        observation = Observation(frame.index, frame.time, "a", box, 1.0, label=label)
        events += analytic.observe(state, frame, [observation])
    events += analytic.end(state, observation)
    assert not state
    return events
