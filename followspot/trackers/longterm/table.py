"""The state of `longterm`'s targets: structured arrays with one row for each target.

Lengths are in frame pixels, and times in seconds. A box is its center and then its size, with x
before y. Checkpoints store the fields by name, and a field that a checkpoint lacks is zero.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from followspot.trackers.nn.geometry import CHANNELS, DESCRIPTOR_SIZE, GRID_SIZE, QUERY_SIZE

type Array = Any
"""A NumPy array, or one on a torch device that NumPy's functions accept: see `device_array`.

As `NDArray[Any]`, it takes mypy minutes to try the overloads of one module.
"""
type Indices = NDArray[np.intp]

# Each target has several trajectories, each with a box, a velocity, a time and a descriptor.
ANCHOR = 0
"""The target at its last certain measurement, which no occluder has displaced."""
CURRENT = 1
"""The target at its last measurement."""
DISTRACTORS = slice(2, 8)
"""Other objects that the searches have found near it."""
TRAJECTORY_COUNT = DISTRACTORS.stop
DISTRACTOR_COUNT = DISTRACTORS.stop - DISTRACTORS.start

# The target's other descriptors follow those of the trajectories.
LIFETIME = TRAJECTORY_COUNT
"""The mean over its whole life, which a few seconds on another object hardly change."""
FIRST = LIFETIME + 1
VIEWS = slice(FIRST + 1, FIRST + 9)
"""A ring buffer of descriptors that differ from each other."""
VIEW_COUNT = VIEWS.stop - VIEWS.start

CUE_NAMES = (
    "peak",
    "visibility",
    "anchor_similarity",
    "current_similarity",
    "lifetime_similarity",
    "first_similarity",
    "best_view_similarity",
)
"""A candidate's appearance cues: what the network says of it, compared with the memory."""
PEAK_CUE = CUE_NAMES.index("peak")
VISIBILITY_CUE = CUE_NAMES.index("visibility")
ANCHOR_CUE = CUE_NAMES.index("anchor_similarity")
BEST_VIEW_CUE = CUE_NAMES.index("best_view_similarity")

# Rows of the `cues` field.
TYPICAL = 0
LAST = 1

STATIC_GRID_SIZE = 12

TRACK_DTYPE = np.dtype(
    [
        # The current frame.
        ("time", float),
        ("frame_interval", float),
        ("frame_size", float, 2),
        ("camera_change_time", float),
        # What is reported, before `output_scale`: the user's box size over the tracked one.
        ("output_box", float, 4),
        ("output_scale", float, 2),
        ("score", float),
        # The trajectories. The last two elements of a velocity, for the size, are zero.
        ("boxes", float, (TRAJECTORY_COUNT, 4)),
        ("velocities", float, (TRAJECTORY_COUNT, 4)),
        ("times", float, TRAJECTORY_COUNT),
        # The probability that each distractor is another object than the target.
        ("distractor_weights", float, DISTRACTOR_COUNT),
        # The similarity of each to the target's lifetime descriptor.
        ("distractor_similarities", float, DISTRACTOR_COUNT),
        # The measurements so far. An innovation is one's distance from its prediction.
        ("cues", float, (2, len(CUE_NAMES))),
        ("mean_innovation", float),
        ("measured_seconds", float),
        ("disruption", float),
        # The probability that its last return was to another object, until it is certain again.
        ("doubt", float),
        # The moving average of the probability of the highest peak beside the target.
        ("clutter", float),
        # The first box, and the network's error on it, as `common.box_bias` defines that.
        ("start_time", float),
        ("initial_shape", float, 2),
        ("box_bias", float, 4),
        # Absences. A hint is an unconfirmed candidate, which the next search examines again.
        ("gap_time", float),
        ("last_search_time", float),
        ("hint_box", float, 4),
        # The limits of template matching.
        ("patch_end_time", float),
        ("min_correlation", float),
        # When the static samples and the views were last renewed.
        ("static_time", float),
        ("view_time", float),
        ("view_count", np.int64),
        # As `Target.rank`, so it is negative for an automatic target.
        ("rank", np.int64),
        ("lost", bool),
        ("is_reported", bool),
        ("is_certain", bool),
        ("is_steady", bool),
        ("is_static", bool),
        ("has_patch", bool),
        ("has_hint", bool),
        # Whether its descriptors are the embeddings of an older checkpoint, until it is measured.
        ("lacks_signatures", bool),
    ],
    align=True,
)
"""The small fields. A step copies the rows that it needs, and writes them back."""

MEMORY_DTYPE = np.dtype(
    [
        # The first template, and then the short-term one.
        ("templates", np.float32, (2, GRID_SIZE**2, CHANNELS)),
        ("long_term_template", np.float32, (GRID_SIZE**2, CHANNELS)),
        # Unit vectors, or zeros where unused.
        ("descriptors", np.float32, (VIEWS.stop, DESCRIPTOR_SIZE)),
        ("query", np.float32, QUERY_SIZE),
        ("static_samples", np.uint8, STATIC_GRID_SIZE**2),
    ],
    align=True,
)
"""The large fields, which are indexed in place."""


class TargetTable(NamedTuple):
    """Two arrays of equal length, of TRACK_DTYPE and of MEMORY_DTYPE.

    `memories` may be on a torch device. The step then scores, assigns and updates there.
    """

    tracks: Array
    memories: Array

    @classmethod
    def from_row_count(cls, row_count: int, like: Array = None) -> Self:
        """Return a table of zeros, whose `memories` are on the device of the array `like`."""
        return cls(np.zeros(row_count, TRACK_DTYPE), np.zeros(row_count, MEMORY_DTYPE, like=like))

    @classmethod
    def from_rows(cls, rows: Sequence[tuple["TargetTable", int]], like: Array = None) -> Self:
        """Return a table with a copy of each (table, row index) in `rows`."""
        table = cls.from_row_count(len(rows), like)
        start = 0
        for _, group in groupby(rows, lambda item: id(item[0])):
            sources, source_rows = zip(*group, strict=True)
            table.copy_rows(start, sources[0], list(source_rows))
            start += len(source_rows)
        return table

    @property
    def is_on_host(self) -> bool:
        return isinstance(self.memories, np.ndarray)

    def copy_rows(self, start: int, source: "TargetTable", source_rows: list[int]) -> None:
        """Overwrite consecutive rows, from index `start`, with those of `source`."""
        for array, source_array in zip(self, source, strict=True):
            write_rows(
                array, slice(start, start + len(source_rows)), source_array.take(source_rows)
            )


def write_rows(records: Array, rows: Indices | slice, values: Array) -> None:
    """Assign `records[rows] = values` as bytes. NumPy would copy them field by field."""
    row_bytes = np.dtype((np.void, records.dtype.itemsize))
    records.view(row_bytes)[rows] = values.view(row_bytes)
