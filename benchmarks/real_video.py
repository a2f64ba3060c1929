"""The CPU time of `followspot.track` over that of decoding, on real video enlarged to 1080p25.

python benchmarks/real_video.py SCENE [SCENE ...]

A SCENE is a labelled directory. The targets are the eight objects of its first frame that stay
longest. They are tracked to the video's end, so the searches for lost ones count too.
"""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

import followspot
from benchmarks import timing_video
from benchmarks.harness import exhaust_items, measure_cpu_seconds
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.datasets import LabelledSequence, find_sequences
from followspot.trackers.evaluation.protocol import build_trials
from followspot.types import Box
from tests.helpers import video_factory

HEIGHT = 1080
BIT_RATE = 4_000_000
TARGET_COUNT = 8
ROUND_COUNT = 3
"""Each round has another of the objects as its single target."""


def write_enlarged_video(sequence: LabelledSequence, path: Path) -> list[Box]:
    """Write the video at HEIGHT, and return the targets' first boxes at that scale."""
    scale = HEIGHT / next(iter(sequence.read_frames(VideoFile))).height
    images = (
        cv2.resize(convert_to_bgr(frame), None, fx=scale, fy=scale)
        for frame in sequence.read_frames(VideoFile)
    )
    path.write_bytes(video_factory.encode_h264(images, timing_video.FPS, g=50, b=BIT_RATE))
    trials = [trial for trial in build_trials(sequence) if trial.start.frame == 0]
    trials.sort(key=lambda trial: -len(trial.frames))
    return [Box.of(np.multiply(trial.start.box, scale)) for trial in trials[:TARGET_COUNT]]


def time_iteration(items: Iterable[object]) -> float:
    """Return the CPU seconds that iterating over `items` takes."""
    return measure_cpu_seconds(lambda: exhaust_items(items))


def measure_scene(sequence: LabelledSequence, directory: Path) -> None:
    """Print the ratios for one target and for all, from interleaved rounds."""
    path = directory / "enlarged.mp4"
    boxes = write_enlarged_video(sequence, path)
    decoding_seconds, *tracking_seconds = np.transpose(
        [
            (
                time_iteration(VideoFile(path)),
                time_iteration(followspot.track(path, [single_box])),
                time_iteration(followspot.track(path, boxes)),
            )
            for single_box in boxes[:ROUND_COUNT]
        ]
    )
    print(f"{sequence.name}: {decoding_seconds.mean():.1f} CPU s to decode")
    for target_count, seconds in zip((1, len(boxes)), tracking_seconds, strict=True):
        ratios = seconds / decoding_seconds
        details = f"{ratios.min():.2f} to {ratios.max():.2f}"
        print(f"  targets {target_count}: {ratios.mean():.2f}x ({details})", flush=True)


def main(*scene_directories: str) -> None:
    for scene_directory in scene_directories:
        (sequence,) = find_sequences(Path(scene_directory))
        with tempfile.TemporaryDirectory() as directory:
            measure_scene(sequence, Path(directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
