"""The records that a source's worker and its supervisor exchange."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from followspot.frame import Frame
from followspot.operators.base import Step, View
from followspot.operators.clips.recorder import ClipChunk
from followspot.operators.coverage import CoverageSpan, extend_coverage
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.operators.source_warnings import SourceWarnings
from followspot.operators.sources.base import SourceHealth
from followspot.pipeline.stream.outputs import OutputResult
from followspot.types import Event, Observation


class FrameStamp(NamedTuple):
    """A frame's index, and its source time in seconds."""

    frame: int
    time: float


@dataclass
class ResultBatch:
    """The results of one worker call. Its rows, events and checkpoint are committed atomically."""

    observations: list[Observation] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    checkpoint: bytes | None = None
    view: View | None = None
    partial_checkpoint: bytes | None = None
    """A camera's. It is later than `checkpoint`, and replaces any earlier partial checkpoint."""
    clip_chunks: list[ClipChunk] = field(default_factory=list)
    """A camera's video for the store. It travels as bytes, so the worker can be on any node."""
    frame_count: int = 0
    last_frame: FrameStamp | None = None
    """None if `frame_count` is 0."""
    coverage: list[CoverageSpan] = field(default_factory=list)
    """The time that its frames cover."""
    last_command_number: int = 0
    """The number of the last command that `checkpoint` includes."""
    health: SourceHealth = field(default_factory=SourceHealth)
    warnings: SourceWarnings = ()
    """All of the source's current warnings. They replace those of earlier batches."""
    has_ended: bool = False
    output_result: OutputResult = field(default_factory=OutputResult)
    """Where the output files went. Set only if `has_ended`."""

    def add_step(self, step: Step, checkpoint: bytes | None, *, include_rows: bool) -> None:
        """Append the results of `step`. Its `checkpoint`, if any, replaces the earlier ones."""
        if include_rows:
            self.observations += step.observations
        self.events += step.events
        if checkpoint:
            self.checkpoint = checkpoint
            self.partial_checkpoint = None
        extend_coverage(self.coverage, step.coverage)
        self.view = step.view or self.view
        if step.frame:
            self.frame_count += 1
            self.last_frame = FrameStamp(step.frame.index, step.frame.time)


class ResumePoint(NamedTuple):
    """A checkpoint, with the last committed frame. A camera's can be later than the checkpoint."""

    checkpoint: bytes
    frame: int
    time: float


class Snapshot(NamedTuple):
    """One frame as a JPEG. `size` is the frame's width and height before any downscaling."""

    jpeg: bytes
    frame: int
    time: float
    utc: float | None
    size: tuple[int, int]

    @classmethod
    def from_frame(cls, frame: Frame, max_side: int | None) -> Self:
        """Encode `frame`, downscaled so that neither side exceeds `max_side` pixels."""
        jpeg = encode_jpeg(convert_to_bgr(frame, max_side))
        return cls(jpeg, frame.index, frame.time, frame.utc, (frame.width, frame.height))
