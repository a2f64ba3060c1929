"""Reading a recording ahead, so that automatic targets can be revised before they are reported."""

from collections import deque
from collections.abc import Generator, Iterable
from contextlib import suppress

from followspot.frame import Frame
from followspot.pipeline.stream.messages import (
    BackfillInput,
    EndInput,
    FrameInput,
    StreamInput,
    UpcomingFrame,
)

LOOKAHEAD_SECONDS = 4.0
MIN_LOOKAHEAD_FRAMES = 3
"""Enough to confirm a target in a time-lapse."""
MAX_LOOKAHEAD_BYTES = 256 * 2**20


def read_ahead(messages: Iterable[StreamInput]) -> Generator[StreamInput, None, None]:
    """Yield `messages` in order, with each frame also in the `upcoming_frames` of an earlier one.

    How far ahead a frame is depends only on the frames, so it is the same after a resume.
    """
    buffer = _InputBuffer()
    try:
        for message in messages:
            yield from buffer.add_input(message)
    except Exception:
        # The frames that precede a read error are still tracked.
        yield from buffer.drain_inputs()
        raise
    yield from buffer.drain_inputs()


class _InputBuffer:
    def __init__(self) -> None:
        self._messages: deque[StreamInput] = deque()
        self._byte_count = 0
        self._unsent_frames: list[UpcomingFrame] = []

    def add_input(self, message: StreamInput) -> list[StreamInput]:
        """Buffer `message`, and return the inputs that then have their whole lookahead."""
        released = []
        if isinstance(message, FrameInput | BackfillInput):
            self._byte_count += _count_bytes(message.frame)
            while self._messages and self._is_complete(self._messages[0], message.frame):
                released.append(self._pop_input())
        if isinstance(message, FrameInput):
            follows_gap = any(event.type == "gap" for event in message.events)
            self._unsent_frames.append(UpcomingFrame(message.frame, follows_gap))
        elif isinstance(message, EndInput) and message.last_frame_index is not None:
            with suppress(IndexError):
                self._unsent_frames[-1] = self._unsent_frames[-1]._replace(is_last=True)
        self._messages.append(message)
        while self._messages and not isinstance(self._messages[0], FrameInput):
            released.append(self._pop_input())
        return released

    def drain_inputs(self) -> Generator[StreamInput, None, None]:
        while self._messages:
            yield self._pop_input()

    def _is_complete(self, message: StreamInput, next_frame: Frame) -> bool:
        if not isinstance(message, FrameInput) or self._byte_count > MAX_LOOKAHEAD_BYTES:
            return True
        is_long_enough = next_frame.time - message.frame.time > LOOKAHEAD_SECONDS
        return is_long_enough and next_frame.index - message.frame.index > MIN_LOOKAHEAD_FRAMES

    def _pop_input(self) -> StreamInput:
        message = self._messages.popleft()
        if isinstance(message, FrameInput | BackfillInput):
            self._byte_count -= _count_bytes(message.frame)
        if isinstance(message, FrameInput):
            message.upcoming_frames = tuple(self._unsent_frames)
            self._unsent_frames.clear()
        return message


def _count_bytes(frame: Frame) -> int:
    return sum(plane.nbytes for plane in frame.planes)
