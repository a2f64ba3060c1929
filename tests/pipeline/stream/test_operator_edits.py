"""Editing the operators of a running stream keeps its targets, and invents no event."""

from dataclasses import replace

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from followspot.operators.analytics.line import Line
from followspot.operators.detection.motion import Motion
from followspot.operators.imaging.conversion import FrameNormalizer
from followspot.operators.sources.synthetic import ORANGE
from followspot.pipeline.stream.messages import FrameInput, OperatorEditInput, StreamConfig
from followspot.pipeline.stream.operator_edits import support_operator_edits
from followspot.types import Box, Start
from tests.helpers.video_factory import draw_scene
from tests.pipeline.stream.test_gaps import create_backend

FRAME_COUNT = 30
START = Start("van", Box(100, 215, 84, 44))
LINE = Line(name="gate", points=((200, 0), (200, 360)))
"""The van's anchor passes it in frame 8, and clears its margin in frame 10."""


@pytest.fixture(scope="module")
def frames():
    """Return frames of a van that drives right at 8 pixels per frame."""
    boxes = (START.box._replace(x=100 + 8 * index) for index in range(FRAME_COUNT))
    return [create_frame(index, draw_scene((box, ORANGE))) for index, box in enumerate(boxes)]


def create_frame(index, bgr):
    image = av.VideoFrame.from_ndarray(bgr, "bgr24").reformat(format="yuv420p")
    return FrameNormalizer((640, 360)).create_frame(image, index, index / 10, None)


def track_frames(frames, operators, edits, starts=(START,)):
    """Return the rows and events. `edits` has the operators that begin at each frame index."""
    messages = []
    for frame in frames:
        if frame.index in edits:
            messages.append(OperatorEditInput(operators=edits[frame.index]))
        messages.append(FrameInput(frame))
    backend = support_operator_edits(create_backend("longterm"))
    steps = backend(StreamConfig(operators=operators, starts=starts, is_live=True), messages)
    outputs = [output for _, output in steps]
    rows = [row for output in outputs for row in output.observations]
    return rows, [event for output in outputs for event in output.events]


@settings(max_examples=5)
@given(edit_indices=st.sets(st.integers(0, 12), min_size=1))
def test_edits_of_other_operators_change_no_result(frames, edit_indices):
    edits = {
        index: {"gate": LINE, "other": Line(name="other", points=((index, 0), (index, 360)))}
        for index in edit_indices
    }
    rows, events = track_frames(frames[:13], {"gate": LINE}, edits)
    assert (rows, events) == track_frames(frames[:13], {"gate": LINE}, {})
    assert [event.type for event in events] == ["started", "crossed"]


def test_line_that_is_moved_past_a_target_counts_only_its_real_crossing(frames):
    moved_line = replace(LINE, points=((320, 0), (320, 360)))
    _, events = track_frames(frames, {"gate": LINE}, {14: {"gate": moved_line}})
    crossings = [event for event in events if event.type == "crossed"]
    assert [event.detail for event in crossings] == ["rightward", "rightward"]
    assert crossings[1].x > 320


def test_automatic_target_survives_a_new_mask_and_ends_with_its_finder(frames):
    empty_frames = [create_frame(index, draw_scene()) for index in range(5)]
    frames = empty_frames + [
        replace(frame, index=frame.index + 5, time=frame.time + 0.5) for frame in frames
    ]
    masked_motion = Motion(masks=(((0, 0), (640, 0), (640, 50)),))
    edits = {25: {"motion": masked_motion}, 32: {}}
    rows, events = track_frames(frames, {"motion": Motion()}, edits, starts=())
    assert [(event.type, event.target) for event in events] == [("started", "1"), ("ended", "1")]
    assert [row.frame for row in rows if row.box][-8:] == list(range(24, 32))
