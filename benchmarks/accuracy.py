"""A tracker's accuracy metrics, as means and standard errors over perturbed runs.

python benchmarks/accuracy.py SET [SET ...] [--runs N] [--alone] [--without COMPONENT]
    [--tracker NAME] [--weights FILE] [--device cpu|cuda] [--opencv]

Run 0 equals `followspot eval`. Odd runs are mirrored, and from run 2 on, each initial box is
jittered by up to a quarter of a pixel. A run's sequences are tracked as one batch.
With `--alone`, each target has a scene of its own, as when a user draws one box.
With `--opencv` the sequences are decoded to BGR, and PyAV is not needed.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count, islice, zip_longest
from multiprocessing import Pool
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from followspot.frame import Frame
from followspot.trackers.base import Scene
from followspot.trackers.datasets import LabelledSequence, find_sequences
from followspot.trackers.evaluation import metrics
from followspot.trackers.evaluation.protocol import build_trials
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.types import Box, Observation

MAX_JITTER_PIXELS = 0.25
WRONG_IOU = 0.1
SWITCH_SECONDS = 1.0
"""A target has switched if its reported boxes have a lower IoU for longer than this in total."""
LONGTERM_PACKAGE = "followspot.trackers.longterm"
ABLATIONS = {
    "template-matching": {f"{LONGTERM_PACKAGE}.template_matching.SEARCH_RADIUS": 0},
    "memory": {f"{LONGTERM_PACKAGE}.appearance.MAX_MEASUREMENT_SECONDS": 0},
    "distractors": {f"{LONGTERM_PACKAGE}.distractors.MIN_PEAK_LOGIT": 99},
    "recovery": {f"{LONGTERM_PACKAGE}.schedule.MIN_UNCERTAIN_SECONDS": math.inf},
    "redetection": {},  # Disabled by Settings.redetect.
}
"""For each component of `longterm`, the constants to patch and the values that disable it."""

Decoder = Callable[[Path], Iterator[Frame]]


def decode_with_opencv(path: Path) -> Iterator[Frame]:
    """Yield the BGR frames of the video at `path`."""
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    for index in count():
        has_frame, image = capture.read()
        if not has_frame:
            return
        yield Frame(index, index / capture.get(cv2.CAP_PROP_FPS), (image,))


def decode_with_pyav(path: Path) -> Iterator[Frame]:
    """Return the frames of the video at `path`, decoded as `followspot eval` does."""
    # Imported here so that --opencv works without PyAV.
    from followspot.operators.sources.video_file import VideoFile

    return iter(VideoFile(path))


class PerturbedSequence:
    """A sequence with one run's mirroring and jitter, and the observations made on it."""

    def __init__(
        self, sequence: LabelledSequence, run_index: int, decoder: Decoder, is_alone: bool
    ) -> None:
        self.trials = build_trials(sequence)
        self.observations: list[Observation] = []
        self._is_mirrored = run_index % 2 == 1
        self._decode_frames = partial(sequence.read_frames, decoder)
        first_frame, second_frame = islice(self._decode_frames(), 2)
        self.frame_seconds = second_frame.time - first_frame.time
        self._frame_width = first_frame.width
        rng = np.random.default_rng(run_index)
        starts = []
        for trial in self.trials:
            box = trial.start.box
            if run_index >= 2:
                box = Box.of(box + rng.uniform(-MAX_JITTER_PIXELS, MAX_JITTER_PIXELS, 4))
            starts.append(trial.start._replace(box=self._mirror_box(box)))
        self._last_frames = {Scene.from_starts(starts): math.inf}
        if is_alone:
            self._last_frames = {
                Scene.from_starts([start]): trial.frames.max()
                for start, trial in zip(starts, self.trials, strict=True)
            }

    def select_scenes(self, frame: Frame) -> list[Scene]:
        """Return the scenes that are scored in `frame` or later."""
        return [scene for scene, index in self._last_frames.items() if frame.index <= index]

    def read_frames(self) -> Iterator[Frame]:
        """Yield the frames, flipped horizontally in a mirrored run."""
        for frame in self._decode_frames():
            if self._is_mirrored:
                frame = replace(frame, planes=tuple(cv2.flip(plane, 1) for plane in frame.planes))
            yield frame

    def record_observations(self, observations: list[Observation]) -> None:
        """Store `observations` in the coordinates of the original sequence."""
        for observation in observations:
            self.observations.append(observation._replace(box=self._mirror_box(observation.box)))

    def _mirror_box(self, box: Box | None) -> Box | None:
        if box is None or not self._is_mirrored:
            return box
        return box._replace(x=self._frame_width - box.x - box.w)


def evaluate_run(options: argparse.Namespace, directory: Path, run_index: int) -> dict[str, float]:
    """Track the sequences in `directory` once, and return the summary metrics."""
    cv2.setNumThreads(1)
    redetect = False if options.without == "redetection" else None
    model = load_model(
        Settings(options.tracker, options.device, weights=options.weights, redetect=redetect)
    )
    decoder = decode_with_opencv if options.opencv else decode_with_pyav
    sequences = [
        PerturbedSequence(sequence, run_index, decoder, options.alone)
        for sequence in find_sequences(directory)
    ]
    with ExitStack() as stack:
        for constant, value in ABLATIONS.get(options.without, {}).items():
            stack.enter_context(patch(constant, value))
        for frames in zip_longest(*(sequence.read_frames() for sequence in sequences)):
            batch = [
                (sequence, scene, frame)
                for sequence, frame in zip(sequences, frames, strict=True)
                if frame
                for scene in sequence.select_scenes(frame)
            ]
            results = model.step([(scene, frame) for _, scene, frame in batch])
            for (sequence, _, _), observations in zip(batch, results, strict=True):
                sequence.record_observations(observations)
    return summarize_run(sequences)


def summarize_run(sequences: list[PerturbedSequence]) -> dict[str, float]:
    """Return the metrics of `followspot eval`, and the fractions of wrong rows and of switches."""
    results = []
    wrong_counts = []
    has_switched = []
    for sequence in sequences:
        for result in metrics.compare_with_labels(sequence.trials, sequence.observations):
            results.append(result)
            wrong_counts.append(np.count_nonzero(result.reported & (result.iou < WRONG_IOU)))
            has_switched.append(wrong_counts[-1] * sequence.frame_seconds > SWITCH_SECONDS)
    reported_count = sum(result.reported.sum() for result in results)
    return metrics.summarize_results(results) | {
        "wrong_rows": round(sum(wrong_counts) / reported_count, 3),
        "switched_targets": round(np.mean(has_switched), 3),
    }


def print_summary(set_name: str, runs: list[dict[str, float]]) -> None:
    """Print each metric's mean, standard error, range and unperturbed value."""
    print(f"{set_name}, {runs[0]['targets']} targets", flush=True)
    for metric in runs[0]:
        if metric == "targets":
            continue
        values = np.array([run[metric] for run in runs])
        standard_error = values.std(ddof=1) / np.sqrt(len(runs)) if len(runs) > 1 else math.nan
        details = f"from {values.min()} to {values.max()}; first {values[0]}"
        print(f"  {metric}: {values.mean():.3f} ± {standard_error:.3f}, {details}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--runs", type=int, default=8, choices=range(1, 100))
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--without", choices=ABLATIONS)
    parser.add_argument("--tracker", default="longterm")
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--opencv", action="store_true")
    options = parser.parse_args()
    with Pool() as pool:
        for directory in options.sets:
            evaluate = partial(evaluate_run, options, directory)
            print_summary(directory.name, pool.map(evaluate, range(options.runs), chunksize=1))


if __name__ == "__main__":
    main()
