"""Decides where each target of a labelled sequence starts, and which of its frames are scored."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from followspot.errors import InputError
from followspot.io.number_table import NumberTable
from followspot.io.targets import read_targets
from followspot.trackers.datasets import LabelledSequence
from followspot.trackers.labels import SINGLE_TRACK_NAME, LabelledTrack
from followspot.types import Box, Start

MIN_SCORED_VISIBILITY = 0.1
MIN_START_VISIBILITY = 0.5
ABSENT_FRAME_OFFSETS = range(6, 31)
"""The frames after its last label in which a scene's target counts as absent.

After those, it may have returned under another id.
"""


class Trial(NamedTuple):
    """One target's start, and its ground truth in the frames that are scored."""

    start: Start
    frames: NDArray[np.int64]
    """(N,): frame indices."""
    boxes: NumberTable
    """(N, 4): x, y, width and height, or NaN where the target is absent."""


def build_trials(sequence: LabelledSequence) -> list[Trial]:
    """Return a trial for each row of `targets.csv`, or without that file, for each object."""
    tracks = {track.name: track for track in sequence.read_tracks()}
    targets_path = sequence.directory / "targets.csv"
    if targets_path.exists():
        starts = read_targets(targets_path)
    else:
        starts = [start for track in tracks.values() if (start := _find_start(track))]
    if not starts:
        raise InputError(f"{sequence.labels}: no object is ever visible")
    last_frame = max(track.frames[-1] for track in tracks.values())
    trials = []
    for start in starts:
        track = tracks.get(start.target if sequence.is_scene else SINGLE_TRACK_NAME)
        if track is None:
            raise InputError(
                f"{targets_path}: target {start.target!r} is not in {sequence.labels.name}"
            )
        is_scored = track.frames >= start.frame
        absent_frames = np.zeros(0, np.int64)
        if sequence.is_scene:
            is_scored &= track.visible >= MIN_SCORED_VISIBILITY
            absent_frames = track.frames[-1] + np.array(ABSENT_FRAME_OFFSETS)
            absent_frames = absent_frames[absent_frames <= last_frame]
        boxes = np.r_[track.boxes[is_scored], np.full((len(absent_frames), 4), np.nan)]
        if np.isnan(boxes).all():
            raise InputError(
                f"{targets_path}: target {start.target!r} is never visible after its start"
            )
        trials.append(Trial(start, np.r_[track.frames[is_scored], absent_frames], boxes))
    return trials


def _find_start(track: LabelledTrack) -> Start | None:
    """Return the first label with at least MIN_START_VISIBILITY, if there is one."""
    rows = np.flatnonzero(track.visible >= MIN_START_VISIBILITY)
    if not len(rows):
        return None
    return Start(track.name, Box.of(track.boxes[rows[0]]), int(track.frames[rows[0]]))
