"""Each tracker's CPU step time, and its speedup over eager PyTorch, on one thread.

python benchmarks/engines.py
"""

import time

import cv2
import torch

from followspot import plugins
from followspot.frame import Frame
from followspot.operators.sources import synthetic
from followspot.trackers.base import Model, Scene
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.inference.torch_engine import TorchEngine
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.types import Start

WARMUP_FRAME_COUNT = 3


def measure_step_seconds(models: list[Model], frames: list[Frame]) -> list[float]:
    """Return each model's mean CPU seconds per frame. The models alternate on every frame."""
    scenes = [Scene.from_starts([Start("van", synthetic.get_van_box(0))]) for _ in models]
    total_seconds = [0.0] * len(models)
    for frame in frames:
        for index, (model, scene) in enumerate(zip(models, scenes, strict=True)):
            start_time = time.process_time()
            model.step([(scene, frame)])
            if frame.index >= WARMUP_FRAME_COUNT:
                total_seconds[index] += time.process_time() - start_time
    return [seconds / (len(frames) - WARMUP_FRAME_COUNT) for seconds in total_seconds]


def main() -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    frames = list(synthetic.convert_to_frames(synthetic.generate_street(seconds=1)))
    for name in plugins.list_plugins("trackers"):
        default_model = load_model(Settings(name, "cpu"))
        eager_model = load_model(Settings(name, "cpu"))
        eager_model.engine = TorchEngine(read_weights(eager_model.settings), "cpu")
        step_seconds, eager_seconds = measure_step_seconds([default_model, eager_model], frames)
        speedup = eager_seconds / step_seconds
        print(f"{name}: {1000 * step_seconds:.1f} ms, {speedup:.1f}x eager PyTorch's speed")


if __name__ == "__main__":
    main()
