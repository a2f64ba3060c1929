"""ONNX Runtime and torch must give the same results. Runs without PyAV, Ray or pydantic."""

import sys
from copy import deepcopy
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from followspot import Tracker, plugins
from followspot.operators.sources import synthetic
from followspot.trackers.base import Scene
from followspot.trackers.crop import Window
from followspot.trackers.inference import torch_engine
from followspot.trackers.inference.device import resolve_device, resolve_training_device
from followspot.trackers.inference.loading import load_engine, read_weights
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.types import Start
from tests.trackers.inference.devices import parametrize_device, requires_gpu


class CaptureCheckMode(TorchDispatchMode):
    """Rejects what a CUDA graph cannot capture: reading a tensor's values, or uploading any."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        assert name not in ("item", "is_nonzero", "nonzero", "masked_select", "lift_fresh")
        if name == "index":
            assert all(index is None or index.dtype != torch.bool for index in args[1])
        return operation(*args, **kwargs or {})


def simulate_graph_capture(function):
    """Return a replay that, like a CUDA graph's, overwrites the outputs of the previous one."""
    with CaptureCheckMode():
        output_buffers = tuple(tensor.clone() for tensor in function())

    def replay_graph():
        outputs = zip(output_buffers, function(), strict=True)
        return tuple(buffer.copy_(output) for buffer, output in outputs)

    return replay_graph


def create_torch_engine(device, settings, half):
    engine = torch_engine.TorchEngine(read_weights(settings), device, half)
    engine.capture_graph = engine.capture_graph or simulate_graph_capture
    return engine


@parametrize_device
def test_outputs_do_not_depend_on_the_batch_size(device, monkeypatch):
    """The engine splits and pads batches, and reuses their buffers."""
    monkeypatch.setattr(torch_engine, "MAX_BATCH_PIXELS", 4 * 112**2)
    frames = list(synthetic.convert_to_frames(synthetic.generate_street(seconds=0.12)))
    windows = [Window(frames[index % 3], 60 * index, 220, 150) for index in range(11)]
    boxes = np.array([[[56, 56, 30 + index, 40]] for index in range(11)], np.float32)
    onnx_engine = load_engine(Settings(device="cpu"))
    expected_outputs = onnx_engine.run_on_windows("describe_boxes", windows, 112, boxes)
    engine = create_torch_engine(device, Settings(), half=True)
    for rows in (slice(11), slice(5, 8), slice(9, 10)):
        outputs = engine.run_on_windows("describe_boxes", windows[rows], 112, boxes[rows])
        for actual, expected in zip(outputs, expected_outputs, strict=True):
            assert np.abs(actual - expected[rows]).mean() < 0.05 * expected.std()


@parametrize_device
@pytest.mark.parametrize("tracker_name", plugins.list_plugins("trackers"))
def test_torch_and_onnx_give_the_same_observations(tracker_name, device):
    settings = Settings(tracker_name, "cpu")
    onnx_model = load_model(settings)
    torch_model = load_model(settings)
    torch_model.engine = create_torch_engine(device, settings, half=device == "cuda")
    scene = Scene.from_starts([Start("van", synthetic.get_van_box(0))])
    # `longterm` continues through the occlusion, so that re-detection is compared too.
    frame_count = 75 if tracker_name == "longterm" else 4
    frames = synthetic.convert_to_frames(synthetic.generate_street(10), 10)
    for frame in islice(frames, frame_count):
        ((actual,),) = torch_model.step([(deepcopy(scene), frame)])
        ((expected,),) = onnx_model.step([(scene, frame)])
        assert actual.state == expected.state
        assert list(actual.box or ()) == pytest.approx(list(expected.box or ()), abs=0.6)
        assert actual.score == pytest.approx(expected.score, abs=0.05)
        if frame.index < 4:
            assert expected.box.iou(synthetic.get_van_box(frame.time)) > 0.6


@requires_gpu
def test_cuda_device_selects_the_gpu():
    first_image, second_image = synthetic.generate_street(seconds=2 / synthetic.FPS)
    tracker = Tracker(device="cuda")
    tracker.add(first_image, synthetic.get_van_box(0))
    (observation,) = tracker.update(second_image)
    assert observation.box.iou(synthetic.get_van_box(1 / synthetic.FPS)) > 0.8
    assert next(tracker._model.engine.network.parameters()).is_cuda


def test_auto_device_selects_the_cpu_without_torch(monkeypatch):
    monkeypatch.setattr("followspot.trackers.inference.device._has_nvidia_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert resolve_training_device("auto") == "cpu"


def test_auto_device_selects_a_gpu_only_for_training(monkeypatch):
    monkeypatch.setattr("followspot.trackers.inference.device.is_cuda_available", lambda: True)
    assert resolve_device("auto") == "cpu"
    assert resolve_device("cuda") == "cuda"
    assert resolve_training_device("auto") == "cuda"
