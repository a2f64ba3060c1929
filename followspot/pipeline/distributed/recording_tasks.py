"""The generators that a source worker runs for a correction. The server never decodes."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from followspot.frame import Frame
from followspot.operators.sources.frame_access import FrameAccess
from followspot.operators.sources.recording import Recording
from followspot.pipeline.distributed.worker_setup import get_cached_model
from followspot.pipeline.stream.span_tracking import SpanTracker
from followspot.pipeline.stream.thumbnails import encode_target_thumbnail
from followspot.trackers.settings import Settings
from followspot.types import Box, Observation, Start

MAX_SKIPPED_FRAMES = 100
"""The next thumbnail's frame is reached by seeking if it is further away."""


class TrackedRecording(NamedTuple):
    """A recording, with what selects its frames and tracks them."""

    recording: Recording
    required_frames: frozenset[int]
    settings: Settings

    def open_frames(self) -> FrameAccess:
        return FrameAccess(self.recording, self.required_frames)

    def create_tracker(self) -> SpanTracker:
        return SpanTracker(get_cached_model(self.settings), self.open_frames())


def track_forward(
    recording: TrackedRecording, start: Start, end_frame: int
) -> Generator[Observation, None, None]:
    """See `SpanTracker.track_forward`."""
    return recording.create_tracker().track_forward(start, end_frame)


def track_backward(
    recording: TrackedRecording, start: Start, first_frame: int
) -> Generator[Observation, None, None]:
    """See `SpanTracker.track_backward`."""
    return recording.create_tracker().track_backward(start, first_frame)


def read_frames(recording: TrackedRecording) -> Generator[Frame, None, None]:
    """Yield every frame that was tracked."""
    return recording.open_frames().read_forward(0)


def encode_thumbnails(
    recording: TrackedRecording, boxes: Sequence[tuple[int, Box]]
) -> Generator[bytes | None, None, None]:
    """Yield the thumbnail of each (frame index, box), or None if its frame is missing."""
    access = recording.open_frames()
    index = 0
    while index < len(boxes):
        with closing(access.read_forward(boxes[index][0])) as frames:
            for frame in frames:
                while index < len(boxes) and boxes[index][0] <= frame.index:
                    yield encode_target_thumbnail(frame, boxes[index][1])
                    index += 1
                if index == len(boxes) or boxes[index][0] > frame.index + MAX_SKIPPED_FRAMES:
                    break
            else:
                yield from [None] * (len(boxes) - index)
                return
