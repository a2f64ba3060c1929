"""Decides which targets to search for away from their predicted positions, and how often.

A lost target is searched for more rarely the longer it is away. So is a tracked one whose
measurements are no longer certain, because another object may have taken its box.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from followspot.trackers.common.redetection import ScanTask, schedule_lost_targets
from followspot.trackers.longterm.batch import TargetBatch
from followspot.trackers.longterm.table import ANCHOR, CURRENT, Array
from followspot.trackers.longterm.target import LongTermTarget

FULL_RATE_SECONDS = 0.4
"""For this long after a loss, or after a gap in the video, every frame is searched."""
INTERVAL_PER_SECOND = 0.04
MAX_INTERVAL_SECONDS = 0.3
"""After that, the interval between searches grows at this rate, to this limit."""
SEARCH_PERIOD_SECONDS = 0.09
"""Other searches wait for the first frame of a period, so that a scene's targets share a scan."""

MIN_UNCERTAIN_SECONDS = 0.25
UNCERTAIN_INTERVAL_SECONDS = 0.12
UNCERTAIN_INTERVAL_PER_SECOND = 0.1
"""For a tracked target, from the age of its anchor."""


class Schedule(NamedTuple):
    """One frame's work for the targets that are lost or uncertain."""

    lost_rows: list[int]
    """The lost targets that get a local search."""
    uncertain_rows: list[int]
    scan_tasks: list[ScanTask[LongTermTarget]]


def schedule_searches(batch: TargetBatch, is_located: Array) -> Schedule:
    """Return the work for the targets that are not in `is_located`.

    An automatic target gets no scan, and no search while it is tracked, since it has a detector.
    """
    tracks = batch.table.tracks
    schedule = Schedule([], [], [])
    is_sought = ~(tracks["is_certain"] | is_located)
    if not np.count_nonzero(is_sought):
        return schedule
    times = tracks["time"]
    absences = times - np.fmax(tracks["times"][:, CURRENT], tracks["gap_time"])
    anchor_ages = times - tracks["times"][:, ANCHOR]
    intervals = np.where(
        tracks["lost"],
        np.minimum(INTERVAL_PER_SECOND * (absences - FULL_RATE_SECONDS), MAX_INTERVAL_SECONDS),
        UNCERTAIN_INTERVAL_SECONDS + UNCERTAIN_INTERVAL_PER_SECOND * anchor_ages,
    )
    is_sought &= tracks["lost"] | ((anchor_ages > MIN_UNCERTAIN_SECONDS) & (tracks["rank"] >= 0))
    is_due = times - tracks["last_search_time"] >= intervals - SEARCH_PERIOD_SECONDS / 2
    is_due &= (intervals < 0) | (times % SEARCH_PERIOD_SECONDS < tracks["frame_interval"])
    is_sought &= tracks["has_hint"] | is_due
    for scene_index, rows in groupby(
        is_sought.nonzero()[0].tolist(), batch.scene_indices.__getitem__
    ):
        targets = [batch.targets[row] for row in rows]
        frame = batch.frames[targets[0].row]
        lost_targets = schedule_lost_targets([target for target in targets if target.lost], frame)
        schedule.lost_rows.extend(target.row for target in lost_targets)
        users_targets = [target for target in targets if target.rank >= 0]
        if any(is_due[target.row] for target in users_targets):
            schedule.scan_tasks.append(ScanTask(batch.scenes[scene_index], frame, users_targets))
        schedule.uncertain_rows.extend(target.row for target in targets if not target.lost)
    tracks["last_search_time"][schedule.uncertain_rows] = times[schedule.uncertain_rows]
    return schedule
