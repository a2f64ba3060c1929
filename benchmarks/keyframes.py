"""Accuracy after corrections: each target is tracked alone, with keyframes from its labels.

python benchmarks/keyframes.py SET [--keyframes N] [--every N] [--tracker NAME]

Each round adds one keyframe to each target, at the middle of its longest error: a run of scored
frames in which the IoU is 0.5 or less, or in which an absent target is reported. A wrong row is
a reported box whose IoU is under 0.1. `--every N` takes each Nth target, for a quick check.
"""

import argparse
import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import groupby, takewhile
from pathlib import Path

import numpy as np

import followspot
from followspot import Box, Keyframe, Observation
from followspot.trackers.datasets import find_sequences
from followspot.trackers.evaluation import metrics
from followspot.trackers.evaluation.protocol import Trial, build_trials

FALSE_POSITIVE_IOU = 0.1

type TrackFunction = Callable[[list[Keyframe], int], list[Observation]]
"""Takes one target's keyframes and a last frame, and returns its rows."""


def track_keyframes(
    video_path: Path, tracker: str, keyframes: list[Keyframe], last_frame: int
) -> list[Observation]:
    with closing(followspot.track(video_path, targets=keyframes, tracker=tracker)) as rows:
        return list(takewhile(lambda row: row.frame <= last_frame, rows))


def select_keyframe(trial: Trial, result: metrics.TrialResult) -> Keyframe | None:
    """Return the label at the middle of the longest error, or None if there is no error."""
    is_error = np.where(result.visible, result.iou <= metrics.ON_TARGET_IOU, result.reported)
    runs = groupby(range(len(is_error)), is_error.__getitem__)
    longest_run = max((list(run) for has_error, run in runs if has_error), key=len, default=None)
    if longest_run is None:
        return None
    index = longest_run[len(longest_run) // 2]
    box = Box.of(trial.boxes[index]) if result.visible[index] else None
    return Keyframe(trial.start.target, box, int(trial.frames[index]))


def correct_trial(
    trial: Trial, track: TrackFunction, keyframe_count: int
) -> list[metrics.TrialResult]:
    """Return the trial's result with 0, 1, ... `keyframe_count` added keyframes."""
    keyframes = [Keyframe(*trial.start)]

    def score_keyframes() -> metrics.TrialResult:
        rows = track(keyframes, int(trial.frames.max()))
        return metrics.compare_with_labels([trial], rows)[0]

    results = [score_keyframes()]
    for _ in range(keyframe_count):
        keyframe = select_keyframe(trial, results[-1])
        if keyframe is None or keyframe.frame in {item.frame for item in keyframes}:
            results.append(results[-1])
        else:
            keyframes.append(keyframe)
            results.append(score_keyframes())
    return results


def print_rounds(results_by_trial: list[list[metrics.TrialResult]]) -> None:
    for keyframe_count, results in enumerate(zip(*results_by_trial, strict=True)):
        reported_ious = np.concatenate([result.iou[result.reported] for result in results])
        summary = {
            "keyframes": keyframe_count,
            "targets": len(results),
            "auc": metrics.summarize_results(results)["auc"],
            "wrong_rows": round(float((reported_ious < FALSE_POSITIVE_IOU).mean()), 3),
        }
        print(json.dumps(summary))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--keyframes", type=int, default=2)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--tracker", default="longterm")
    options = parser.parse_args()
    cases = [
        (trial, partial(track_keyframes, sequence.directory / "video.mp4", options.tracker))
        for sequence in find_sequences(options.set)
        for trial in build_trials(sequence)
    ]
    print_rounds([correct_trial(*case, options.keyframes) for case in cases[:: options.every]])


if __name__ == "__main__":
    main()
