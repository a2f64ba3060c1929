"""The export of a network's methods as ONNX graphs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from followspot.trackers import registry
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.inference.onnx_engine import OnnxEngine, open_session
from followspot.trackers.nn.layers import build_conv_norm
from followspot.trackers.nn.tensor_random import get_constant_tensor
from followspot.trackers.settings import Settings
from followspot.trackers.training.export import export_method
from followspot.trackers.training.quantize import quantize_module


class SmallNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(build_conv_norm(3, 8, 3), nn.ReLU(), build_conv_norm(8, 2))

    def embed(self, crops):
        scales = get_constant_tensor((0.25, 4.0), crops.device)
        return (self.backbone(crops) * scales[:, None, None],)


def test_graph_takes_any_batch_size_and_tensors_by_name_and_can_be_quantized():
    torch.manual_seed(0)
    network = SmallNetwork().eval()
    tensors = {name: value.numpy() for name, value in network.state_dict().items()}
    model = export_method(network, "embed", (torch.rand(2, 3, 16, 16),), tensors)
    assert __file__.encode() not in model.SerializeToString()

    # `tensors` shares this memory. A graph with embedded weights would miss the change.
    network.state_dict()["backbone.0.0.weight"].mul_(2)
    crops = torch.rand(3, 3, 16, 16)
    expected = network.embed(crops)[0].detach().numpy()

    def compute_relative_error(batch_size):
        session = open_session(model.SerializeToString(), tensors, threads=1)
        (output,) = session.run(None, {"input0": crops[:batch_size].numpy()})
        return np.abs(output - expected[:batch_size]).max() / np.abs(expected).max()

    assert compute_relative_error(1) < 1e-5
    assert compute_relative_error(3) < 1e-5
    quantize_module(model, "network.backbone.", tensors, [{"input0": crops.numpy()}])
    assert [node.op_type for node in model.graph.node].count("QLinearConv") == 2
    assert compute_relative_error(3) < 0.05


@pytest.mark.parametrize(
    "tracker", ["longterm", "mdnet", "samdnet", "adnet", "relation", "siamrpn"]
)
def test_reused_graphs_follow_changed_tensors(tracker):
    torch.manual_seed(0)
    shipped_weights = read_weights(Settings(tracker))
    network = registry.get_entry(tracker).import_network_class()(**shipped_weights.options).eval()
    network.load_arrays(shipped_weights.tensors)
    for tensor in network.state_dict().values():
        if tensor.is_floating_point():
            tensor.mul_(1 + 0.1 * torch.rand_like(tensor))
    tensors = {name: value.numpy() for name, value in network.state_dict().items()}
    engine = OnnxEngine(replace(shipped_weights, tensors=tensors), thread_count=1)
    for method, inputs in network.graphs():
        if method in network.quantized_modules:
            continue
        outputs = engine.run_on_arrays(method, *(tensor.detach().numpy() for tensor in inputs))
        with torch.no_grad():
            expected_outputs = getattr(network, method)(*inputs)
        for actual, expected in zip(outputs, expected_outputs, strict=True):
            error = np.abs(actual - expected.numpy()).mean()
            assert error <= 1e-3 * expected.abs().mean(), method


def test_a_method_of_the_default_network_is_exported():
    weights = read_weights(Settings())
    network = registry.get_entry("longterm").import_network_class()(**weights.options).eval()
    tensors = weights.tensors
    network.load_arrays(tensors)
    method, inputs = network.graphs()[0]
    graph = export_method(network, method, inputs, tensors).SerializeToString()
    feeds = {f"input{index}": tensor.detach().numpy() for index, tensor in enumerate(inputs)}
    actual, *_ = open_session(graph, tensors, threads=1).run(None, feeds)
    expected, *_ = getattr(network, method)(*inputs)
    assert actual == pytest.approx(expected.detach().numpy(), abs=1e-3)
