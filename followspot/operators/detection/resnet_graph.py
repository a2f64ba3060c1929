"""A bottleneck ResNet as ONNX nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np

from followspot.frame import Floats
from followspot.operators.detection.graph_builder import GraphBuilder

BATCH_NORM_EPSILON = 1e-5


@dataclass
class ResNet:
    """Adds the network that `weights` describes. Its tensors are named as in `timm`."""

    graph: GraphBuilder
    weights: Mapping[str, Floats]

    def add_network(self, image: str) -> str:
        """Return the (1, C, H / 32, W / 32) features of a normalized (1, 3, H, W) `image`."""
        x = self.graph.add_node("Relu", self._add_convolution(image, "conv1", "bn1", stride=2))
        x = self.graph.add_node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            blocks = (f"layer{stage}.{index}" for index in count())
            x = self._add_block(x, next(blocks), stride=1 if stage == 1 else 2)
            for block in takewhile(lambda name: f"{name}.conv1.weight" in self.weights, blocks):
                x = self._add_block(x, block, stride=1)
        return x

    def _add_block(self, x: str, block: str, stride: int) -> str:
        add_node = self.graph.add_node
        y = add_node("Relu", self._add_convolution(x, f"{block}.conv1", f"{block}.bn1", 1))
        y = add_node("Relu", self._add_convolution(y, f"{block}.conv2", f"{block}.bn2", stride))
        y = self._add_convolution(y, f"{block}.conv3", f"{block}.bn3", 1)
        if f"{block}.downsample.0.weight" in self.weights:
            x = self._add_convolution(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return add_node("Relu", add_node("Add", x, y))

    def _add_convolution(self, x: str, layer: str, norm_layer: str, stride: int) -> str:
        """Add one convolution that equals `layer` followed by the batch norm `norm_layer`."""
        gamma, beta, mean, variance = (
            self.weights[f"{norm_layer}.{name}"]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
        weight = self.weights[f"{layer}.weight"] * gain[:, None, None, None]
        bias = beta - mean * gain
        pads = [weight.shape[-1] // 2] * 4
        return self.graph.add_node("Conv", x, weight, bias, strides=[stride] * 2, pads=pads)
