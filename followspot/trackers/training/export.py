"""Exports a trained network as weights: its tensors, and ONNX graphs that refer to them by name."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.frame import Floats
from followspot.trackers.inference.loading import TRAINED_DIRECTORY
from followspot.trackers.inference.weights import Weights, get_graph_name
from followspot.trackers.network import Network
from followspot.trackers.nn.imagenet import NamedArrays
from followspot.trackers.training.quantize import quantize_module
from followspot.trackers.training.sampler import Sampler

CALIBRATION_CLIP_COUNT = 8
OPSET_VERSION = 18
"""The version that torch's exporter emits without a conversion."""

_EXPORTER_LOGGER_NAMES = ("torch.onnx", "onnxscript")
_TENSOR_PREFIX = "network."
"""What `_MethodModule` adds to each tensor's name."""


class _MethodModule(nn.Module):
    """Presents one method of a network as `forward`, which is what torch exports."""

    def __init__(self, network: nn.Module, method: str) -> None:
        super().__init__()
        self.network = network
        self.method = method

    def forward(self, inputs: tuple[Tensor, ...]) -> Any:
        return getattr(self.network, self.method)(*inputs)


def export_weights(
    network: Network, tracker: str, options: dict[str, Any], sampler: Sampler | None
) -> Weights:
    """Return the weights of `network`. `sampler` calibrates its int8 layers, if it has any."""
    network = copy.deepcopy(network).cpu().eval()
    tensors = {name: value.contiguous().numpy() for name, value in network.state_dict().items()}
    shipped_graphs = _read_shipped_graphs(tracker, options)
    graphs = {}
    for method, inputs in network.graphs():
        name = get_graph_name(method, inputs[0].shape[-1])
        quantized_module = network.quantized_modules.get(method)
        # A float graph holds no weights, and reusing it saves some ten seconds of tracing.
        if name in shipped_graphs and not quantized_module:
            graphs[name] = shipped_graphs[name]
            continue
        model = export_method(network, method, inputs, tensors)
        if quantized_module:
            assert sampler is not None
            calibration_images = sampler.sample_clips(CALIBRATION_CLIP_COUNT).images.flatten(0, 1)
            feeds = _build_calibration_feeds(inputs, calibration_images.cpu())
            quantize_module(model, f"{_TENSOR_PREFIX}{quantized_module}.", tensors, feeds)
        graphs[name] = model.SerializeToString()
    return Weights(tracker, options, tensors, graphs)


def _read_shipped_graphs(tracker: str, options: dict[str, Any]) -> dict[str, bytes]:
    """Return the graphs of `tracker`'s shipped weights, if it has any with the same `options`."""
    path = TRAINED_DIRECTORY / f"{tracker}.safetensors"
    if not path.is_file():
        return {}
    shipped_weights = Weights.read(path, tracker)
    return shipped_weights.graphs if shipped_weights.options == options else {}


def export_method(
    network: nn.Module, method: str, inputs: tuple[Tensor, ...], tensors: NamedArrays
) -> onnx.ModelProto:
    """Return `method` as an ONNX model for any batch size, which refers to `tensors` by name."""
    # Examples may be views of each other, and the trace must not depend on their strides.
    inputs = tuple(
        tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in inputs
    )
    # Unlike Dim.AUTO, this raises an error if the method fixes the batch size.
    batch_axes = tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs)
    with _suppress_exporter_warnings(), torch.no_grad():
        exported = torch.export.export(
            _MethodModule(network, method).eval(),
            (inputs,),
            dynamic_shapes=(batch_axes,),
            strict=False,
        )
        program = torch.onnx.export(
            exported,
            input_names=_get_input_names(inputs),
            opset_version=OPSET_VERSION,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # The optimizer would fold the stored tensors into new ones, which each graph would have to
        # embed. So they are inputs while it runs. ONNX Runtime folds them when it loads the graph.
        graph = program.model.graph
        for name in list(graph.initializers):
            if name.removeprefix(_TENSOR_PREFIX) in tensors:
                value = graph.initializers.pop(name)
                value.const_value = None
                if value.uses():
                    graph.inputs.append(value)
        program.optimize()
    model = program.model_proto
    _convert_inputs_to_references(model.graph, len(inputs), tensors)
    _strip_annotations(model.graph)
    return model


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """Hide messages that a user cannot act on, such as that torchvision is not installed."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _EXPORTER_LOGGER_NAMES)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _get_input_names(inputs: tuple[Tensor, ...]) -> list[str]:
    return [f"input{index}" for index in range(len(inputs))]


def _convert_inputs_to_references(
    graph: onnx.GraphProto, input_count: int, tensors: NamedArrays
) -> None:
    """Turn each input after `input_count` into an initializer whose location is a tensor's name."""
    for value in graph.input[input_count:]:
        tensor_name = value.name.removeprefix(_TENSOR_PREFIX)
        initializer = graph.initializer.add(
            name=value.name,
            dims=tensors[tensor_name].shape,
            data_type=value.type.tensor_type.elem_type,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        initializer.external_data.add(key="location", value=tensor_name)
    del graph.input[input_count:]


def _strip_annotations(graph: onnx.GraphProto) -> None:
    """Remove what inference does not need, including stack traces that hold local paths."""
    graph.ClearField("value_info")
    for node in graph.node:
        node.ClearField("name")
    for message in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        message.ClearField("metadata_props")
        message.ClearField("doc_string")


def _build_calibration_feeds(
    inputs: tuple[Tensor, ...], images: Tensor
) -> Iterator[Mapping[str, Floats]]:
    """Yield the example `inputs`, with their crops replaced by center crops of `images`."""
    crops, *other_inputs = (tensor.detach().numpy() for tensor in inputs)
    margin = (images.shape[-1] - crops.shape[-1]) // 2
    for batch in functional.pad(images, (-margin,) * 4).split(len(crops)):
        yield dict(zip(_get_input_names(inputs), (batch.numpy(), *other_inputs), strict=True))
