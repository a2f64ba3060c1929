"""Reading a recording ahead of the frame that is reported."""

import numpy as np
import pytest

from followspot.errors import InputError
from followspot.frame import Frame
from followspot.pipeline.stream import lookahead
from followspot.pipeline.stream.lookahead import read_ahead
from followspot.pipeline.stream.messages import EndInput, FrameInput, IdleInput

PLANE = np.zeros((10, 10), np.uint8)


def create_inputs(indices):
    return [FrameInput(Frame(index, index / 2, (PLANE,))) for index in indices]


def list_upcoming_indices(messages):
    return [
        [upcoming.frame.index for upcoming in message.upcoming_frames]
        for message in messages
        if isinstance(message, FrameInput)
    ]


def test_inputs_keep_their_order_and_each_frame_is_sent_ahead_once():
    messages = [*create_inputs(range(5)), IdleInput(), *create_inputs(range(5, 11)), EndInput(10)]
    assert list(map(id, read_ahead(messages))) == list(map(id, messages))
    assert list_upcoming_indices(messages) == [list(range(9)), [9], [10], *[[]] * 8]
    assert messages[2].upcoming_frames[0].is_last


def test_memory_limit_shortens_the_lookahead(monkeypatch):
    monkeypatch.setattr(lookahead, "MAX_LOOKAHEAD_BYTES", 2 * PLANE.nbytes)
    assert list_upcoming_indices(read_ahead(create_inputs(range(4)))) == [[0, 1], [2], [3], []]


def test_frames_before_a_read_error_are_delivered():
    def read_inputs():
        yield from create_inputs(range(3))
        raise InputError("unreadable")

    delivered = []
    with pytest.raises(InputError, match="unreadable"):
        delivered.extend(read_ahead(read_inputs()))
    assert len(delivered) == 3
