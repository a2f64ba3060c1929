"""Reading a recording from any frame, in either direction, in bounded memory."""

from collections.abc import Collection, Generator
from contextlib import closing
from itertools import takewhile

from followspot.frame import Frame
from followspot.operators.sources.recording import Recording

MAX_CHUNK_BYTES = 192 * 2**20
"""The decoded frames that reading backward holds at once."""
FIRST_CHUNK_FRAME_COUNT = 48
"""Chunks start small and double, because most backward passes stop early."""
MAX_CHUNK_FRAME_COUNT = 512


class FrameAccess:
    """Yields the frames that a pass over `recording` with `required_frames` would yield."""

    def __init__(self, recording: Recording, required_frames: Collection[int] = ()) -> None:
        self._recording = recording
        self._reader = recording.open(required_frames)

    def read_forward(self, first_frame: int) -> Generator[Frame, None, None]:
        """Yield the frames from the index `first_frame` to the end."""
        with closing(self._reader.read_items_near(first_frame)) as items:
            for item in items:
                if isinstance(item, Frame) and item.index >= first_frame:
                    yield item

    def read_backward(self, last_frame: int, first_frame: int = 0) -> Generator[Frame, None, None]:
        """Yield the frames from `last_frame` down to `first_frame`, decoding a chunk at a time."""
        width, height = self._reader.size or (1, 1)
        # BGR is the largest format. The first chunk gives the real size.
        frame_bytes = 3 * width * height
        frame_count = FIRST_CHUNK_FRAME_COUNT
        end = last_frame + 1
        while end > first_frame:
            frame_count = max(min(frame_count, MAX_CHUNK_BYTES // frame_bytes), 1)
            start = max(end - frame_count, first_frame)
            chunk = self._read_chunk(start, end)
            if chunk:
                frame_bytes = sum(plane.nbytes for plane in chunk[0].planes)
            else:
                # The time range may begin after this chunk.
                with closing(self.read_forward(first_frame)) as frames:
                    first_frame = next((frame.index for frame in frames), end)
            while chunk:
                yield chunk.pop()
            end = start
            frame_count = min(2 * frame_count, MAX_CHUNK_FRAME_COUNT)

    def _read_chunk(self, start: int, end: int) -> list[Frame]:
        with closing(self.read_forward(start)) as frames:
            return list(takewhile(lambda frame: frame.index < end, frames))
