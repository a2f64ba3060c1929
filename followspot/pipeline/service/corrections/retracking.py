"""Tracking away from a new keyframe, until the result rejoins the target's stored rows."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import dropwhile, groupby, takewhile
from typing import Any, NamedTuple, Protocol

from followspot.errors import FieldError
from followspot.io.keyframes import Keyframe
from followspot.pipeline.distributed import recording_tasks
from followspot.pipeline.service.corrections.stored_track import StoredTrack
from followspot.pipeline.store.edits import TrackEdit
from followspot.pipeline.stream.span_fusion import fuse_passes
from followspot.pipeline.stream.span_tracking import pair_rows, strip_trailing_lost_rows
from followspot.types import Observation, Start

REJOIN_IOU_THRESHOLD = 0.6
REJOIN_SECONDS = 0.5
"""A pass stops once its boxes have overlapped the stored ones by that much for this long."""
LOST_TIMEOUT_SECONDS = 3.0
"""It also stops once both have been lost for this long."""


class RecordingWorker(Protocol):
    """Runs a function of `recording_tasks` on the corrected recording, and yields its items."""

    def __call__(
        self, function: Callable[..., Generator[Any, None, None]], *arguments: Any
    ) -> Generator[Any, None, None]: ...


class _TrackingPass(NamedTuple):
    rows: list[Observation]
    has_stopped_early: bool


def _compare_rows(row: Observation, reference: Observation | None) -> bool | None:
    """Return whether the boxes coincide, or None if neither row has one."""
    reference_box = reference.box if reference else None
    if row.box and reference_box:
        return row.box.iou(reference_box) > REJOIN_IOU_THRESHOLD
    return False if row.box or reference_box else None


class KeyframeEditor:
    """Computes the edit that adds `keyframe` to a stored track that has `keyframes`."""

    def __init__(
        self, track: StoredTrack, keyframes: Sequence[Keyframe], keyframe: Keyframe
    ) -> None:
        self.tracked_frame_count = 0
        self._track = track
        self._keyframe = keyframe
        earlier = [item for item in keyframes if item.frame < keyframe.frame]
        later = [item for item in keyframes if item.frame > keyframe.frame]
        self._keyframes = [*earlier, keyframe, *later]
        self._previous = earlier[-1] if earlier else None
        self._next = later[0] if later else None
        self._end_frame = self._next.frame if self._next else (track.source.frame or 0) + 1

    def mark_absent(self) -> TrackEdit:
        """Return the edit that removes the boxes up to the next keyframe."""
        track = self._track
        first_row = track.find_row_from(self._keyframe.frame)
        stored_rows = track.iterate_rows(first_row.time) if first_row else ()
        rows = [
            row._replace(box=None, score=0.0)
            for row in takewhile(lambda row: row.frame < self._end_frame, stored_rows)
        ]
        if not rows:
            raise FieldError(f"target {track.name!r} has no row from this frame on", "frame")
        return self._create_edit(rows)

    def track_box(self, start: Start, worker: RecordingWorker, tracks_backward: bool) -> TrackEdit:
        """Return the edit that tracks the target from `start`, in both directions."""
        later_rows = self._track_later_rows(start, worker)
        rows = self._track_earlier_rows(start, worker, tracks_backward) + later_rows
        last_row = self._track.last_row
        if not self._next:
            kept_count = sum(row.frame <= last_row.frame for row in rows) if last_row else 0
            rows[kept_count:] = strip_trailing_lost_rows(rows[kept_count:])
        return self._create_edit(self._prepare_rows(rows))

    def _track_later_rows(self, start: Start, worker: RecordingWorker) -> list[Observation]:
        """Return the rows from `start` on. If they reach the next keyframe, use both ends."""
        last_visible_row = self._track.last_visible_row
        forward = self._read_pass(
            worker(recording_tasks.track_forward, start, self._end_frame),
            self._find_stored_row,
            min_timeout_frame=last_visible_row.frame if last_visible_row else 0,
        )
        rows = forward.rows
        if not rows or rows[0].frame != start.frame:
            raise FieldError(f"frame {start.frame} is not in the range that was tracked", "frame")
        end = self._next.start if self._next else None
        if forward.has_stopped_early or end is None:
            return rows
        rows_by_frame = {row.frame: row for row in rows}
        backward_rows = self._read_pass(
            worker(recording_tasks.track_backward, end, start.frame + 1),
            lambda row: rows_by_frame.get(row.frame),
        ).rows[1:]
        first_frame = backward_rows[-1].frame if backward_rows else math.inf
        kept_count = sum(row.frame < first_frame for row in rows)
        return rows[:kept_count] + fuse_passes(pair_rows(rows[kept_count:], backward_rows))

    def _track_earlier_rows(
        self, start: Start, worker: RecordingWorker, tracks_backward: bool
    ) -> list[Observation]:
        """Return the rows before `start`. The stored rows serve as their forward pass."""
        first_row = self._track.first_row
        has_earlier_rows = first_row is not None and first_row.frame < start.frame
        previous = self._previous
        if previous and previous.box is None and has_earlier_rows:
            return []
        if previous:
            first_frame = previous.frame + 1
        elif tracks_backward:
            first_frame = 0
        else:
            first_frame = first_row.frame if first_row else start.frame
        if first_frame >= start.frame or not (has_earlier_rows or tracks_backward):
            return []
        backward_rows = self._read_pass(
            worker(recording_tasks.track_backward, start, first_frame), self._find_stored_row
        ).rows[1:]
        stored_rows = filter(None, map(self._find_stored_row, backward_rows))
        return fuse_passes(pair_rows(stored_rows, backward_rows))

    def _read_pass(
        self,
        rows: Generator[Observation, None, None],
        find_reference: Callable[[Observation], Observation | None],
        min_timeout_frame: int = 0,
    ) -> _TrackingPass:
        """Read `rows` until they rejoin the references, or are lost with them for a time.

        Before `min_timeout_frame`, being lost does not end the pass.
        """
        read_rows: list[Observation] = []
        with closing(rows):
            for is_joined, run in groupby(
                rows, lambda row: _compare_rows(row, find_reference(row))
            ):
                run_start_index = len(read_rows)
                for row in run:
                    read_rows.append(row)
                    self.tracked_frame_count += 1
                    seconds = abs(row.time - read_rows[run_start_index].time)
                    has_rejoined = is_joined and seconds >= REJOIN_SECONDS
                    may_time_out = is_joined is None and row.frame >= min_timeout_frame
                    if has_rejoined or (may_time_out and seconds >= LOST_TIMEOUT_SECONDS):
                        return _TrackingPass(read_rows, has_stopped_early=True)
        return _TrackingPass(read_rows, has_stopped_early=False)

    def _find_stored_row(self, row: Observation) -> Observation | None:
        return self._track.find_row(row.frame, row.time)

    def _prepare_rows(self, rows: Sequence[Observation]) -> list[Observation]:
        """Return `rows` with the stored row's label, or else the target's last.

        Their times are rounded like the stored ones, with which they are compared.
        """
        fallback = self._track.last_row
        return [
            row._replace(time=round(row.time, 6), label=stored.label if stored else None)
            for row in rows
            for stored in [self._find_stored_row(row) or fallback]
        ]

    def _create_edit(self, rows: list[Observation]) -> TrackEdit:
        """Return the edit for `rows`. A target's first row always has a box."""
        track = self._track
        since = rows[0].time
        until = rows[-1].time
        if track.find_last_row(since) is None:
            rows = list(dropwhile(lambda row: row.box is None, rows))
            if not (rows or self._next):
                raise FieldError("the target would have no box left; delete it instead", "frame")
        return TrackEdit(track.name, since, until, rows, self._keyframes)
