"""The mean step time of `longterm` and of CSRT: CPU time on one thread, without decoding.

python benchmarks/step_speed.py SET PEER_PYTHON

PEER_PYTHON is an interpreter that has OpenCV's contrib build. The two trackers alternate, so that
drift in the machine's speed affects both equally.
"""

import sys
from collections import Counter
from functools import partial
from itertools import chain, islice
from pathlib import Path
from subprocess import PIPE, Popen

import cv2

from benchmarks.harness import measure_cpu_seconds
from followspot import Tracker
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.base import Model, Scene
from followspot.trackers.datasets import LabelledSequence, find_sequences
from followspot.trackers.evaluation.protocol import build_trials
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings

CHUNK_FRAME_COUNT = 50
YUV = "longterm on YUV frames"
BGR = "longterm through Tracker.update"
CSRT_SCRIPT = Path(__file__).with_name("csrt.py")


def time_sequence(model: Model, sequence: LabelledSequence, peer_python: str) -> Counter[str]:
    """Return the step count, and the CPU seconds on YUV frames, on BGR images and of CSRT."""
    (trial,) = build_trials(sequence)
    frames = iter(sequence.read_frames(VideoFile))
    first_frame, second_frame = islice(frames, 2)
    scene = Scene.from_starts([trial.start])
    model.step([(scene, first_frame)])
    tracker = Tracker(fps=1 / (second_frame.time - first_frame.time), device="cpu")
    tracker._model.engine.prepare()  # Otherwise a step would open each graph.
    tracker.add(convert_to_bgr(first_frame), trial.start.box)
    frames = chain([second_frame], frames)
    command = [peer_python, CSRT_SCRIPT, *sequence.list_media_files(), *map(str, trial.start.box)]
    totals: Counter[str] = Counter()
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as csrt:
        while chunk := list(islice(frames, CHUNK_FRAME_COUNT)):
            totals["steps"] += len(chunk)
            batches = [[(scene, frame)] for frame in chunk]
            totals[YUV] += measure_cpu_seconds(partial(list, map(model.step, batches)))
            images = list(map(convert_to_bgr, chunk))
            totals[BGR] += measure_cpu_seconds(partial(list, map(tracker.update, images)))
            print(len(chunk), file=csrt.stdin, flush=True)
            totals["CSRT"] += float(csrt.stdout.readline())
    return totals


def main(dataset_directory: str, peer_python: str) -> None:
    cv2.setNumThreads(1)
    model = load_model(Settings(device="cpu"))
    model.engine.prepare()
    sequences = find_sequences(Path(dataset_directory))
    totals = sum((time_sequence(model, item, peer_python) for item in sequences), Counter())
    print(f"{totals['steps']} steps")
    for name in (YUV, BGR, "CSRT"):
        milliseconds = 1000 * totals[name] / totals["steps"]
        print(f"{name}: {milliseconds:.2f} ms, {totals['CSRT'] / totals[name]:.1f}x CSRT's speed")


if __name__ == "__main__":
    main(*sys.argv[1:])
