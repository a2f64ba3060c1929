"""Weights files written by release 0.2.1 must open in both engines."""

import lzma
from dataclasses import replace
from pathlib import Path

import pytest

from followspot import Tracker
from followspot.operators.sources import synthetic
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.inference.onnx_engine import OnnxEngine
from followspot.trackers.inference.torch_engine import TorchEngine
from followspot.trackers.inference.weights import get_graph_name
from followspot.trackers.settings import Settings

WEIGHTS_DIRECTORY = Path(__file__).parents[2] / "fixtures/release-0.2.1/weights"
SIAMESE_TRACKERS = ["siamfc", "siamfc-memory", "siamdw", "siamrpn"]
FIXTURE_NAMES = [
    *["longterm", "mdnet", "samdnet", "adnet", "relation"],
    *SIAMESE_TRACKERS,
    *[f"{name}-older" for name in SIAMESE_TRACKERS],
]


def read_fixture(name, directory):
    path = directory / "weights.safetensors"
    path.write_bytes(lzma.decompress((WEIGHTS_DIRECTORY / f"{name}.safetensors.xz").read_bytes()))
    return read_weights(Settings(name.removesuffix("-older"), weights=path))


def test_longterm_weights_without_signature_or_scorer_track_through_an_occlusion(tmp_path):
    """The fixture supplies the graphs and the tensors' names, and the shipped file their values."""
    weights = read_fixture("longterm", tmp_path)
    shipped_tensors = read_weights(Settings()).tensors
    path = tmp_path / "own.safetensors"
    replace(weights, tensors={name: shipped_tensors[name] for name in weights.tensors}).write(path)
    first_image, *later_images = synthetic.generate_street(fps=5)
    tracker = Tracker(fps=5, weights=path)
    tracker.add(first_image, synthetic.get_van_box(0))
    observations = [tracker.update(image)[0] for image in later_images]
    assert "lost" in {observation.state for observation in observations}
    assert observations[-1].box.iou(synthetic.get_van_box(observations[-1].time)) > 0.65


@pytest.mark.parametrize("fixture_name", FIXTURE_NAMES)
def test_every_stored_graph_runs_in_both_engines(fixture_name, tmp_path):
    """The fixtures' float tensors are zero, so only the outputs' shapes can be compared."""
    weights = read_fixture(fixture_name, tmp_path)
    onnx_engine = OnnxEngine(weights, thread_count=1)
    torch_engine = TorchEngine(weights, "cpu")

    exported_calls = {
        get_graph_name(method, inputs[0].shape[-1]): (method, inputs)
        for method, inputs in torch_engine.network.graphs()
    }
    optional_graphs = {"look@127"} if fixture_name.endswith("-older") else set()
    assert weights.graphs.keys() == exported_calls.keys() - optional_graphs
    for graph_name in weights.graphs:
        method, inputs = exported_calls[graph_name]
        arrays = [tensor.detach().contiguous().numpy() for tensor in inputs]
        onnx_shapes = [output.shape for output in onnx_engine.run_on_arrays(method, *arrays)]
        # That release's `longterm` also returned 27 mean colors, which nothing reads.
        onnx_shapes = [shape for shape in onnx_shapes if shape[-1:] != (27,)]
        assert onnx_shapes == [
            output.shape for output in torch_engine.run_on_arrays(method, *arrays)
        ]
