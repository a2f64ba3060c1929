"""VOT's supervised protocol (Kristan et al.), which restarts a target after each failure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from followspot.frame import Frame
from followspot.trackers.base import Scene
from followspot.trackers.evaluation.protocol import Trial
from followspot.types import Box, Observation, Start

RESTART_DELAY_FRAMES = 5
BURN_IN_FRAMES = 10
"""The frames from each start, the start included, that do not count towards accuracy."""
EAO_LENGTHS = range(100, 357)
"""The run lengths over which VOT2017 and VOT2018 average the expected overlap."""


class RestartSupervisor:
    """Removes a target from `scene` when it has no overlap with its label, and restarts it."""

    def __init__(self, trials: Iterable[Trial], scene: Scene[Any]) -> None:
        self._labels = _index_labels(trials)
        self._scene = scene
        self._restart_frames: dict[str, int] = {}

    def restart_due_targets(self, frame: Frame) -> None:
        """Restart each target that is due and is labelled in `frame`. Call this before a step."""
        for name, restart_frame in list(self._restart_frames.items()):
            label = self._labels[name].get(frame.index)
            if frame.index < restart_frame or label is None:
                continue
            clipped = label.inside(frame.width, frame.height)
            if min(clipped.w, clipped.h) >= 1:
                self._scene.schedule_start(Start(name, label, frame.index))
                del self._restart_frames[name]

    def remove_failed_targets(self, observations: Iterable[Observation]) -> None:
        """Remove each target that failed in the step that returned `observations`."""
        for observation in observations:
            label = self._labels[observation.target].get(observation.frame)
            if label and not _compute_overlap(observation, label):
                del self._scene.targets[observation.target]
                self._restart_frames[observation.target] = observation.frame + RESTART_DELAY_FRAMES


class Run(NamedTuple):
    """One target's results from a start until a failure, or until the end of the sequence."""

    overlaps: list[float]
    """The IoU in each labelled frame after the start, including the frame of the failure."""
    has_failed: bool


def split_runs(trials: Sequence[Trial], observations: Iterable[Observation]) -> list[Run]:
    """Split a sequence's `observations` into runs, at the gaps that precede restarts."""
    labels = _index_labels(trials)
    segments: dict[str, list[list[float]]] = defaultdict(list)
    previous_frames: dict[str, int] = {}
    for observation in observations:
        name = observation.target
        if previous_frames.get(name) != observation.frame - 1:
            segments[name].append([])
        elif label := labels[name].get(observation.frame):
            segments[name][-1].append(_compute_overlap(observation, label))
        previous_frames[name] = observation.frame
    # A run that precedes another has failed, even if its rounded last box overlaps the label.
    return [
        Run(overlaps, has_failed=overlaps is not target_segments[-1] or overlaps[-1:] == [0])
        for target_segments in segments.values()
        for overlaps in target_segments
    ]


def summarize_runs(all_runs: Sequence[Run]) -> dict[str, float]:
    """Return the failure count, accuracy, robustness and, if it is defined, the EAO."""
    scored_overlaps = [
        overlap
        for run in all_runs
        for overlap in run.overlaps[BURN_IN_FRAMES - 1 : -1 if run.has_failed else None]
    ]
    failure_count = sum(run.has_failed for run in all_runs)
    frame_count = sum(len(run.overlaps) for run in all_runs)
    metrics = {
        "accuracy": np.mean(scored_overlaps) if scored_overlaps else 0,
        "robustness": 100 * failure_count / max(frame_count, 1),
    }
    if expected_overlaps := _compute_expected_overlaps(all_runs):
        metrics["eao"] = np.mean(expected_overlaps)
    rounded = {name: round(float(value), 3) for name, value in metrics.items()}
    return {"failures": failure_count} | rounded


def _compute_expected_overlaps(all_runs: Sequence[Run]) -> list[float]:
    """Return the mean overlap at each of EAO_LENGTHS for which some run counts.

    A failed run is padded with zeros. One that ended early with its video does not count.
    """
    expected_overlaps = []
    for length in EAO_LENGTHS:
        means = [
            sum(run.overlaps[:length]) / length
            for run in all_runs
            if run.has_failed or len(run.overlaps) >= length
        ]
        if means:
            expected_overlaps.append(float(np.mean(means)))
    return expected_overlaps


def _index_labels(trials: Iterable[Trial]) -> dict[str, dict[int, Box]]:
    """Return the ground truth by target name and frame index, without the absent frames."""
    return {
        trial.start.target: {
            frame_index: Box(*box)
            for frame_index, box in zip(trial.frames.tolist(), trial.boxes.tolist(), strict=True)
            if not np.isnan(box[0])
        }
        for trial in trials
    }


def _compute_overlap(observation: Observation, label: Box) -> float:
    return observation.box.iou(label) if observation.box else 0.0
