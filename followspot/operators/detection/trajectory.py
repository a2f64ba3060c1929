"""The recent path of an automatic target, which can be revised until it is reported."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from followspot.checkpoint import saved
from followspot.frame import Frame
from followspot.operators.detection.box_arrays import Doubles, compute_shifts, stack_corners
from followspot.types import Box

INTERPOLATED_SCORE = 0.5
VELOCITY_WINDOW_SECONDS = 0.8
SMOOTHING_SECONDS = 0.6
MIN_SMOOTHED_ROWS = 4

# The columns of `Trajectory.samples`.
_FRAME = 0
_TIME = 1
_SCORE = 2
_IS_SHOWN = 3
_BOX = slice(4, 8)
_COLUMN_COUNT = 8


class Sample(NamedTuple):
    """A target's position in one frame."""

    frame: int
    time: float
    box: Box | None
    score: float


@saved("association.trajectory")
@dataclass(eq=False)
class Trajectory:
    """One row for each frame in which the target was tracked, in order.

    The box is NaN where the tracker had lost it. A box that is not shown is reported as lost.
    """

    samples: Doubles = field(default_factory=lambda: np.zeros((0, _COLUMN_COUNT)))

    @property
    def last_frame_index(self) -> int:
        """The frame of the last row, or -1 if there is none."""
        return int(self.samples[-1, _FRAME]) if len(self.samples) else -1

    def record_sample(self, sample: Sample, *, is_shown: bool) -> None:
        """Append `sample`, or replace the last row if it is of the same frame."""
        earlier_rows = self.samples[:-1] if sample.frame == self.last_frame_index else self.samples
        self.samples = np.vstack([earlier_rows, _encode_sample(sample, is_shown)])

    def prepend_samples(self, samples: Sequence[Sample]) -> None:
        """Insert `samples`, which are in order and precede all rows."""
        self.samples = np.vstack([*(_encode_sample(item, True) for item in samples), self.samples])

    def discard_before(self, time: float) -> None:
        """Delete the rows that are not needed to interpolate at `time` or later."""
        index = int(np.searchsorted(self.samples[:, _TIME], time)) - 1
        if index > 0:
            self.samples = self.samples[index:]

    def hide_after(self, time: float) -> None:
        """Report the target as lost in the rows after `time`."""
        self.samples[self.samples[:, _TIME] > time, _IS_SHOWN] = 0

    def hide_before(self, frame_index: int) -> None:
        """Keep the rows before `frame_index` from being reported later."""
        self.samples[self.samples[:, _FRAME] < frame_index, _IS_SHOWN] = 0

    def discard_hidden_tail(self) -> None:
        """Delete the rows that follow the last shown one."""
        shown_indices = np.flatnonzero(self.samples[:, _IS_SHOWN])
        self.samples = self.samples[: shown_indices.max(initial=-1) + 1]

    def distribute_correction(self, start_time: float, correction: Doubles) -> None:
        """Add `correction` to the last box, and a decreasing share of it back to `start_time`."""
        times = self.samples[:, _TIME]
        if times[-1] > start_time:
            shares = np.maximum(times - start_time, 0) / (times[-1] - start_time)
            self.samples[:, _BOX] += shares[:, None] * correction

    def erase_after(self, time: float) -> None:
        """Delete the boxes after `time`, which the tracker had on something else."""
        self.hide_after(time)
        self.samples[self.samples[:, _TIME] > time, _BOX] = np.nan

    def fill_after(self, time: float) -> None:
        """Show all rows after `time`, and interpolate the boxes that they lack."""
        rows = self.samples[max(int(np.searchsorted(self.samples[:, _TIME], time)), 0) :]
        is_missing = np.isnan(rows[:, _BOX]).any(axis=1)
        if is_missing.all():
            return
        known_rows = rows[~is_missing]
        is_missing &= rows[:, _FRAME] > known_rows[0, _FRAME]
        for column in range(_BOX.start, _BOX.stop):
            rows[is_missing, column] = np.interp(
                rows[is_missing, _FRAME], known_rows[:, _FRAME], known_rows[:, column]
            )
        rows[is_missing, _SCORE] = INTERPOLATED_SCORE
        rows[:, _IS_SHOWN] = rows[:, _FRAME] >= known_rows[0, _FRAME]

    def interpolate_sample(self, frame: Frame) -> Sample | None:
        """Return what to report in `frame`, or None if that precedes the first row."""
        index = int(np.searchsorted(self.samples[:, _FRAME], frame.index, "right")) - 1
        if index < 0:
            return None
        row = self.samples[index]
        if row[_FRAME] < frame.index and index + 1 < len(self.samples):
            next_row = self.samples[index + 1]
            if row[_IS_SHOWN] and next_row[_IS_SHOWN]:
                fraction = (frame.index - row[_FRAME]) / (next_row[_FRAME] - row[_FRAME])
                row = row + fraction * (next_row - row)
        return _decode_sample(row)._replace(frame=frame.index, time=frame.time)

    def smooth_sample(self, sample: Sample) -> Sample:
        """Return `sample` with its box averaged over the shown rows, equally far on both sides."""
        times = self.samples[:, _TIME]
        if sample.box is None or times[-1] <= sample.time:
            return sample
        distances = np.abs(times - sample.time)
        hidden_distances = distances[self.samples[:, _IS_SHOWN] == 0]
        radius = min(SMOOTHING_SECONDS, distances[0], distances[-1], *hidden_distances)
        is_near = distances < radius
        if is_near.sum() < MIN_SMOOTHED_ROWS:
            return sample
        # A weighted linear fit is unbiased where the rows are unevenly spaced.
        weights = 1 - distances[is_near] / radius
        offsets = times[is_near] - sample.time
        weights *= weights @ offsets**2 - offsets * (weights @ offsets)
        if weights.sum() <= 0:
            return sample
        box = weights @ self.samples[is_near, _BOX] / weights.sum()
        return sample._replace(box=Box(*box.tolist()))

    def list_samples_before(self, frame_index: int) -> list[Sample]:
        """Return what would have been reported in each row before `frame_index`."""
        return list(map(_decode_sample, self.samples[self.samples[:, _FRAME] < frame_index]))

    def get_first_sample(self) -> Sample:
        """Return the first row, which must exist."""
        return _decode_sample(self.samples[0])

    def estimate_velocity(self, frame: Frame) -> tuple[float, float] | None:
        """Return the pixels per second over the latest boxes, or None if there is only one box."""
        rows = self.samples[~np.isnan(self.samples[:, _BOX.start])]
        if len(rows) < 2:
            return None
        start_index = np.searchsorted(rows[:, _TIME], rows[-1, _TIME] - VELOCITY_WINDOW_SECONDS)
        first_row = rows[min(int(start_index), len(rows) - 2)]
        elapsed_seconds = rows[-1, _TIME] - first_row[_TIME]
        if elapsed_seconds <= 0:
            return None
        start, end = stack_corners([Box(*first_row[_BOX]), Box(*rows[-1, _BOX])])
        velocity_x, velocity_y = (compute_shifts(start, end, frame) / elapsed_seconds).tolist()
        return velocity_x, velocity_y


def _encode_sample(sample: Sample, is_shown: bool) -> Doubles:
    box = sample.box or (np.nan,) * 4
    return np.array([sample.frame, sample.time, sample.score, is_shown and bool(sample.box), *box])


def _decode_sample(row: Doubles) -> Sample:
    frame, time, score, is_shown, *box = row.tolist()
    if not is_shown:
        return Sample(int(frame), time, None, 0.0)
    return Sample(int(frame), time, Box(*box), score)
