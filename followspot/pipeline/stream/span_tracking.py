"""Tracking one target away from a keyframe of a recording, in either direction."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from typing import Any

from followspot.frame import Frame
from followspot.operators.sources.frame_access import FrameAccess
from followspot.pipeline.stream.gaps import GapDetector
from followspot.pipeline.stream.span_fusion import RowPair, fuse_passes
from followspot.trackers.base import Model, Scene
from followspot.types import Observation, Start

type IncrementalResult[T] = Generator[None, None, T]
"""A computation that yields after each frame, so that its caller stays responsive."""


class SpanTracker:
    """Runs single passes of `model` over a recording. Each pass has a scene of its own."""

    def __init__(self, model: Model[Any], frames: FrameAccess) -> None:
        self._model = model
        self._frames = frames

    def track_forward(self, start: Start, end_frame: float) -> Generator[Observation, None, None]:
        """Yield the target's rows from its keyframe `start` up to, but without, `end_frame`."""
        with closing(self._frames.read_forward(start.frame)) as frames:
            yield from self._track_frames(
                start, takewhile(lambda frame: frame.index < end_frame, frames)
            )

    def track_backward(self, start: Start, first_frame: int) -> Generator[Observation, None, None]:
        """Yield the target's rows from its keyframe `start` down to `first_frame`."""
        with closing(self._frames.read_backward(start.frame, first_frame)) as frames:
            yield from self._track_frames(start, frames)

    def track_between(self, start: Start, end: Start) -> IncrementalResult[list[Observation]]:
        """Return the rows strictly between two keyframes, tracked from both."""
        forward_rows = yield from collect_rows(self.track_forward(start, end.frame))
        backward_rows = yield from collect_rows(self.track_backward(end, start.frame + 1))
        return fuse_passes(pair_rows(forward_rows[1:], backward_rows[1:]))

    def track_before(self, start: Start, first_frame: int) -> IncrementalResult[list[Observation]]:
        """Return the rows before a first keyframe, from the earliest that has a box."""
        rows = yield from collect_rows(self.track_backward(start, first_frame))
        return strip_trailing_lost_rows(rows)[:0:-1]

    def _track_frames(
        self, start: Start, frames: Iterable[Frame]
    ) -> Generator[Observation, None, None]:
        """Yield a row for each frame. The model sees indices and times that always increase."""
        scene: Scene[Any] = Scene.from_starts([start._replace(frame=0)])
        gap_detector = GapDetector()
        start_time = None
        for frame in frames:
            if start_time is None:
                start_time = frame.time
            relative_frame = replace(
                frame, index=abs(frame.index - start.frame), time=abs(frame.time - start_time)
            )
            if gap_detector.measure_gap(relative_frame, is_live=False):
                scene.mark_gap(relative_frame)
            observations = self._model.step([(scene, relative_frame)])[0]
            if observations:
                yield observations[0]._replace(frame=frame.index, time=frame.time)
            else:
                # `max_lost_seconds` has ended the target.
                yield Observation(frame.index, frame.time, start.target, None, 0.0, frame.utc)


def collect_rows(rows: Generator[Observation, None, None]) -> IncrementalResult[list[Observation]]:
    """Return all of `rows`."""
    collected_rows = []
    with closing(rows):
        for row in rows:
            collected_rows.append(row)
            yield
    return collected_rows


def pair_rows(
    forward_rows: Iterable[Observation], backward_rows: Iterable[Observation]
) -> list[RowPair]:
    """Return a pair for each frame of either pass, in order. A missing row counts as lost."""
    forward = {row.frame: row for row in forward_rows}
    backward = {row.frame: row for row in backward_rows}
    pairs = []
    for frame_index, row in sorted((backward | forward).items()):
        lost_row = row._replace(box=None, score=0.0)
        pairs.append(
            RowPair(forward.get(frame_index, lost_row), backward.get(frame_index, lost_row))
        )
    return pairs


def strip_trailing_lost_rows(rows: list[Observation]) -> list[Observation]:
    """Return `rows` up to the last one that has a box."""
    return rows[: max((index + 1 for index, row in enumerate(rows) if row.box), default=0)]
