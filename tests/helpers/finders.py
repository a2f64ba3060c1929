"""Runs finders on synthetic frames in this process, with detectors that a test defines."""

from functools import cache
from importlib.metadata import EntryPoint

import cv2

from followspot import plugins
from followspot.operators.base import Detector
from followspot.operators.sources import synthetic
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.lookahead import read_ahead
from followspot.pipeline.stream.messages import FrameInput, StreamConfig
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings

FPS = 10
BACKGROUND = synthetic.draw_background(seed=1)
VAN_BODY_FRACTION = 0.84
"""Of a van's height. The rest is its wheels."""

registered_classes = type("Registry", (), {})
"""The entry points of `register_detector` refer to its attributes."""


def register_detector(monkeypatch, detect):
    """Register the function `detect(bgr)` as a detector plugin, and return the plugin's name."""
    name = f"detector{len(vars(registered_classes))}"
    setattr(registered_classes, name, type(name, (Detector,), {"detect": staticmethod(detect)}))
    entry_point = EntryPoint(name, f"{__name__}:registered_classes.{name}", "followspot.detectors")
    monkeypatch.setitem(plugins.list_plugins("detectors"), name, entry_point)
    return name


@cache
def get_backend():
    return create_local_backend(load_model(Settings(device="cpu")))


class VanDetector:
    """Finds orange vans, apart from in the calls that `missed_calls` numbers from 1."""

    def __init__(self, missed_calls=(), label="van"):
        self.call_count = 0
        self._missed_calls = missed_calls
        self._label = label

    def __call__(self, bgr):
        self.call_count += 1
        mask = cv2.inRange(cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV), (8, 170, 120), (22, 255, 255))
        _, _, statistics, _ = cv2.connectedComponentsWithStats(mask)
        if self.call_count in self._missed_calls:
            return []
        return [
            ((x, y, width, height / VAN_BODY_FRACTION), 0.9, self._label)
            for x, y, width, height, area in statistics[1:]
            if area > 400
        ]


def draw_van_image(box, color=synthetic.ORANGE):
    """Return the background, with a van at `box` unless that is None."""
    image = BACKGROUND.copy()
    if box:
        synthetic.draw_van(image, box, color)
    return image


def create_van_frames(boxes, fps=FPS):
    return list(synthetic.convert_to_frames(map(draw_van_image, boxes), fps))


def generate_outputs(finder, frames, *analytics, checkpoint_frames=(), **config_options):
    """Yield the `StreamOutput` of each of `frames`."""
    operators = {"finder": finder} | {item.name: item for item in analytics}
    config = StreamConfig(operators=operators, **config_options)
    inputs = (FrameInput(frame, (), frame.index in checkpoint_frames) for frame in frames)
    for _, output in get_backend()(config, read_ahead(inputs) if config.reads_ahead else inputs):
        yield output


def collect_results(finder, frames, *analytics, **config_options):
    """Return all rows, the earlier ones included, and all events."""
    outputs = list(generate_outputs(finder, frames, *analytics, **config_options))
    rows = [row for item in outputs for row in (*item.earlier_observations, *item.observations)]
    return rows, [event for output in outputs for event in output.events]


def track_static_scene(finder, frame_count=4):
    """Return the outputs of `finder` on `frame_count` frames of the background."""
    frames = synthetic.convert_to_frames([BACKGROUND] * frame_count, FPS)
    return list(generate_outputs(finder, frames))
