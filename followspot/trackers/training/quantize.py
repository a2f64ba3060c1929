"""Static int8 quantization of the convolutions in one module of an ONNX graph.

One scale for a whole activation tensor would round its weak channels to zero. So each channel has
its own scale, which the convolutions on either side absorb. The int8 weights are not stored: the
graph derives them from the weights file's tensors when it is loaded.

`onnxruntime.quantization` does neither. This compares it (1.32: static QDQ, per-channel weights,
`reduce_range`) on siamfc's `look@255` graph, with 32 calibration crops and 16 test crops of real
videos. The float response has a standard deviation of 0.94. The times are for one core of a busy
AMD EPYC without VNNI, on which the float graph takes 139 ms.

                               RMS error   maximum error   graph size   time
    this module                0.012       0.07               30 kB     148 ms
    onnxruntime.quantization   0.025       0.13            2,150 kB     153 ms
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from followspot.frame import Floats
from followspot.trackers.inference.onnx_engine import open_session
from followspot.trackers.nn.imagenet import NamedArrays

MAX_WEIGHT_MAGNITUDE = 63
"""Without VNNI, x86 adds pairs of products in 16 bits, which full 8-bit weights could overflow."""
RANGE_HEADROOM = 1.1
"""An activation's representable range, relative to its range during calibration."""

_SELECTING_OPERATORS = ("Relu", "MaxPool", "Pad")
"""These output a subset of their input's values, or zero, so they keep its quantization."""
_CHANNELWISE_OPERATORS = (*_SELECTING_OPERATORS, "Add")
_DEFAULT_EPSILON = 1e-5
"""Of ONNX's BatchNormalization."""

NodesByOutput = dict[str, NodeProto]


class ActivationQuantization(NamedTuple):
    """A real value is (integer - zero_point) * scale * channel_scales[channel]."""

    channel_scales: Floats
    scale: float
    zero_point: int
    channel_means: Floats
    """Of the real values during calibration."""

    @property
    def operands(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The scale and zero point, as inputs of ONNX's quantized operators."""
        return np.array(self.scale, np.float32), np.array(self.zero_point, np.uint8)


class _ActivationStatistics(NamedTuple):
    channel_maxima: Floats
    """Of magnitudes if `is_signed`."""
    channel_means: Floats
    is_signed: bool


def quantize_module(
    model: onnx.ModelProto,
    weight_prefix: str,
    tensors: NamedArrays,
    calibration_feeds: Iterable[Mapping[str, Floats]],
) -> None:
    """Quantize, in place, the convolutions whose weights' names start with `weight_prefix`.

    Each must be followed by a batch norm. `tensors` holds the model's external initializers.
    """
    graph = model.graph
    selected = _select_nodes(graph.node, weight_prefix)
    if not selected:
        return
    statistics = _measure_activations(model, selected, tensors, calibration_feeds)
    rewriter = _GraphRewriter(graph, selected, _choose_quantizations(selected, statistics), tensors)
    for node in list(graph.node):
        if node.output[0] in selected:
            rewriter.add_quantized_node(node)
        else:
            rewriter.add_float_node(node)
    del graph.node[:]
    graph.node.extend(rewriter.nodes)
    _remove_unused_initializers(graph)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _get_activation_inputs(node: NodeProto) -> Sequence[str]:
    return node.input[: 2 if node.op_type == "Add" else 1]


def _get_attribute(node: NodeProto, name: str, default: Any) -> Any:
    for attribute in node.attribute:
        if attribute.name == name:
            return helper.get_attribute_value(attribute)
    return default


def _select_nodes(nodes: Iterable[NodeProto], weight_prefix: str) -> NodesByOutput:
    """Return the module's convolutions, and the nodes that can run on their quantized tensors."""
    selected: NodesByOutput = {}
    # This includes the module's input, so that its readers share one quantized copy.
    quantized_names: set[str] = set()
    for node in nodes:
        if node.op_type in ("Conv", "BatchNormalization"):
            is_selected = node.input[1].startswith(weight_prefix)
        else:
            is_selected = node.op_type in _CHANNELWISE_OPERATORS and quantized_names.issuperset(
                _get_activation_inputs(node)
            )
        if is_selected:
            selected[node.output[0]] = node
            quantized_names.update((node.input[0], node.output[0]))
    return selected


def _measure_activations(
    model: onnx.ModelProto,
    selected: NodesByOutput,
    tensors: NamedArrays,
    feeds: Iterable[Mapping[str, Floats]],
) -> dict[str, _ActivationStatistics]:
    """Run the float model, and return the statistics of each tensor that will be quantized."""
    module_inputs = {node.input[0] for node in selected.values()} - selected.keys()
    names = sorted(module_inputs)
    names += [name for name, node in selected.items() if node.op_type != "Conv"]
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    existing_outputs = {output.name for output in model.graph.output}
    probe.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in names if name not in existing_outputs
    )
    session = open_session(probe.SerializeToString(), tensors, threads=1)

    consumers = defaultdict(list)
    for node in model.graph.node:
        for name in node.input:
            consumers[name].append(node)

    def is_always_rectified(name: str) -> bool:
        """Such a tensor is unsigned, so its quantization also performs the ReLU."""
        return all(
            node.op_type == "Relu"
            or (node.op_type == "MaxPool" and is_always_rectified(node.output[0]))
            for node in consumers[name]
        )

    maxima: dict[str, Any] = dict.fromkeys(names, 0)
    batch_means = defaultdict(list)
    signed_names = set()
    for feed in feeds:
        for name, values in zip(names, session.run(names, feed), strict=True):
            batch_means[name].append(values.mean((0, 2, 3)))
            if values.min() < 0 and not is_always_rectified(name):
                signed_names.add(name)
                values = np.abs(values)
            maxima[name] = np.maximum(maxima[name], values.max((0, 2, 3)))
    return {
        name: _ActivationStatistics(
            maxima[name], np.mean(batch_means[name], 0), is_signed=name in signed_names
        )
        for name in names
    }


def _choose_quantizations(
    selected: NodesByOutput, statistics: dict[str, _ActivationStatistics]
) -> dict[str, ActivationQuantization]:
    # Tensors with no convolution between them must have the same channel scales.
    groups = {name: {name} for name in statistics}
    for name, node in selected.items():
        if node.op_type in _CHANNELWISE_OPERATORS:
            group = groups[name].union(*(groups[source] for source in _get_activation_inputs(node)))
            groups |= dict.fromkeys(group, group)

    quantizations: dict[str, ActivationQuantization] = {}
    for name, measured in statistics.items():
        if name in selected and selected[name].op_type in _SELECTING_OPERATORS:
            source = quantizations[selected[name].input[0]]
            quantizations[name] = source._replace(channel_means=measured.channel_means)
            continue
        channel_scales = np.max([statistics[member].channel_maxima for member in groups[name]], 0)
        channel_scales = np.maximum(channel_scales, 1e-3 * np.median(channel_scales) + 1e-9)
        zero_point = 128 if measured.is_signed else 0
        maximum = max(float((measured.channel_maxima / channel_scales).max()), 1e-3)
        scale = RANGE_HEADROOM * maximum / (255 - zero_point)
        quantizations[name] = ActivationQuantization(
            channel_scales, scale, zero_point, measured.channel_means
        )
    return quantizations


def _remove_unused_initializers(graph: onnx.GraphProto) -> None:
    used_names = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used_names:
            del graph.initializer[index]


class _GraphRewriter:
    """Builds the quantized graph's `nodes` from the float graph's, in topological order."""

    def __init__(
        self,
        graph: onnx.GraphProto,
        selected: NodesByOutput,
        quantizations: dict[str, ActivationQuantization],
        tensors: NamedArrays,
    ) -> None:
        self.nodes: list[NodeProto] = []
        self._graph = graph
        self._selected = selected
        self._quantizations = quantizations
        self._parameters = {
            initializer.name: tensors[initializer.external_data[0].value]
            for initializer in graph.initializer
            if initializer.external_data
        }
        # The name of each float tensor's uint8 form.
        self._quantized_names: dict[str, str] = {}

    def add_float_node(self, node: NodeProto) -> None:
        """Add `node` unchanged, dequantizing those of its inputs that are now integers."""
        for index, name in enumerate(node.input):
            if name in self._selected:
                quantization = self._quantizations[name]
                dequantized = self._add_node(
                    "DequantizeLinear", self._quantized_names[name], *quantization.operands
                )
                node.input[index] = self._add_node(
                    "Mul", dequantized, quantization.channel_scales[:, None, None]
                )
        self.nodes.append(node)

    def add_quantized_node(self, node: NodeProto) -> None:
        """Add the integer equivalent of `node`. A convolution is added with its batch norm."""
        if node.op_type == "Conv":
            return
        name = node.output[0]
        if node.op_type == "BatchNormalization":
            output = self._add_convolution(self._selected[node.input[0]], node)
        elif node.op_type == "Relu":
            output = self._quantize_tensor(node.input[0])
        elif node.op_type == "Add":
            left, right = node.input
            output = self._add_node(
                "QLinearAdd",
                self._quantize_tensor(left),
                *self._quantizations[left].operands,
                self._quantize_tensor(right),
                *self._quantizations[right].operands,
                *self._quantizations[name].operands,
                domain="com.microsoft",
            )
        else:
            # Pad's second input is its widths. Its third, a float fill value, is left out.
            source = self._quantize_tensor(node.input[0])
            output = self._add_node(node.op_type, source, *node.input[1:2])
            self.nodes[-1].attribute.extend(node.attribute)
        self._quantized_names[name] = output

    def _quantize_tensor(self, name: str) -> str:
        """Return the name of the tensor's uint8 form, adding the conversion on first use."""
        if name not in self._quantized_names:
            quantization = self._quantizations[name]
            scaled = self._add_node("Mul", name, 1 / quantization.channel_scales[:, None, None])
            self._quantized_names[name] = self._add_node(
                "QuantizeLinear", scaled, *quantization.operands
            )
        return self._quantized_names[name]

    def _add_convolution(self, conv: NodeProto, norm: NodeProto) -> str:
        """Add one QLinearConv that absorbs `norm` and the channel scales on both sides."""
        source = self._quantizations[conv.input[0]]
        result = self._quantizations[norm.output[0]]
        gamma, beta, mean, variance = (self._parameters[name] for name in norm.input[1:])
        gain = gamma / np.sqrt(variance + _get_attribute(norm, "epsilon", _DEFAULT_EPSILON))
        offset = (beta - mean * gain) / result.channel_scales / source.scale
        gain = gain / result.channel_scales

        kernel = self._parameters[conv.input[1]]
        group_count = _get_attribute(conv, "group", 1)
        # (groups, output channels of a group, input channels of a group, kernel cells)
        grouped_shape = np.array([group_count, len(kernel) // group_count, kernel.shape[1], -1])
        input_factors = source.channel_scales.reshape(group_count, 1, -1, 1)
        scaled_kernel = kernel.reshape(grouped_shape) * input_factors
        max_magnitudes = np.abs(scaled_kernel).max((2, 3)).ravel()
        # A channel that is dominated by its offset gets a coarser scale, so its bias fits in int32.
        weight_scales = np.maximum(
            np.abs(gain) * max_magnitudes / MAX_WEIGHT_MAGNITUDE, np.abs(offset) * 1e-8 + 1e-12
        )
        output_factors = (gain / weight_scales).reshape(group_count, -1, 1, 1)

        # Bias correction: rounding the weights shifts each channel's mean, so the bias undoes that.
        unrounded = scaled_kernel * output_factors
        input_means = source.channel_means.reshape(input_factors.shape) / input_factors
        input_means = input_means / source.scale
        bias = offset / weight_scales
        bias += ((unrounded - unrounded.round()) * input_means).sum((2, 3)).ravel()

        weights = self._add_node("Reshape", conv.input[1], grouped_shape)
        weights = self._add_node("Mul", weights, input_factors)
        weights = self._add_node("Mul", weights, output_factors)
        weights = self._add_node("Round", weights)
        weights = self._add_node("Reshape", weights, np.array(kernel.shape))
        weights = self._add_node("Cast", weights, to=onnx.TensorProto.INT8)
        output = self._add_node(
            "QLinearConv",
            self._quantize_tensor(conv.input[0]),
            *source.operands,
            weights,
            weight_scales,
            np.array(0, np.int8),
            *result.operands,
            bias.round().astype(np.int32),
        )
        self.nodes[-1].attribute.extend(conv.attribute)
        return output

    def _add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add a node and return its output's name. An array input becomes an initializer."""
        input_names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                name = f"k{len(self._graph.initializer)}"
                self._graph.initializer.append(numpy_helper.from_array(value, name))
                input_names.append(name)
            else:
                input_names.append(value)
        output = f"q{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, input_names, [output], **attributes))
        return output
