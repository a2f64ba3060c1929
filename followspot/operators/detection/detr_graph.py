"""DETR's transformer and prediction heads as ONNX nodes (Carion et al., 2020, figure 10)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from followspot.frame import Floats
from followspot.operators.detection.graph_builder import GraphBuilder, Operand

POSITION_TEMPERATURE = 10_000


@dataclass
class DetrTransformer:
    """Adds the layers that `config` lists. Tensors are named as in `facebook/detr-resnet-50`."""

    graph: GraphBuilder
    weights: Mapping[str, Floats]
    config: Mapping[str, Any]

    def add_network(self, features: str, positions: str) -> tuple[str, str]:
        """Return the (1, Q, classes + 1) probabilities and the (1, Q, 4) boxes of the queries.

        `features` is (1, C, H, W) and `positions` is (1, H * W, D). A box is its center and its
        size, as fractions of the image.
        """
        add_node = self.graph.add_node
        x = add_node("Conv", features, *self._get_parameters("model.input_projection"))
        x = add_node("Transpose", add_node("Reshape", x, np.array([0, 0, -1])), perm=[0, 2, 1])
        x = self._add_decoder(self._add_encoder(x, positions), positions)
        probabilities = add_node("Softmax", self._add_linear(x, "class_labels_classifier"))
        for index in range(2):
            x = add_node("Relu", self._add_linear(x, f"bbox_predictor.layers.{index}"))
        return probabilities, add_node("Sigmoid", self._add_linear(x, "bbox_predictor.layers.2"))

    def _add_encoder(self, x: str, positions: str) -> str:
        head_count = self.config["encoder_attention_heads"]
        for index in range(self.config["encoder_layers"]):
            layer = f"model.encoder.layers.{index}"
            keys = self.graph.add_node("Add", x, positions)
            x = self._add_attention(x, keys, keys, x, f"{layer}.self_attn", head_count)
            x = self._add_feed_forward(x, layer)
        return x

    def _add_decoder(self, memory: str, positions: str) -> str:
        add_node = self.graph.add_node
        head_count = self.config["decoder_attention_heads"]
        embeddings = self.weights["model.query_position_embeddings.weight"][None]
        memory_keys = add_node("Add", memory, positions)
        x: Operand = np.zeros_like(embeddings)
        for index in range(self.config["decoder_layers"]):
            layer = f"model.decoder.layers.{index}"
            queries = add_node("Add", x, embeddings)
            x = self._add_attention(x, queries, queries, x, f"{layer}.self_attn", head_count)
            queries = add_node("Add", x, embeddings)
            x = self._add_attention(
                x, queries, memory_keys, memory, f"{layer}.encoder_attn", head_count
            )
            x = self._add_feed_forward(x, layer)
        return self._add_layer_norm(x, "model.decoder.layernorm")

    def _add_attention(
        self, residual: Operand, queries: str, keys: str, values: Operand, layer: str, heads: int
    ) -> str:
        attended = self.graph.add_node(
            "Attention",
            self._add_linear(queries, f"{layer}.q_proj"),
            self._add_linear(keys, f"{layer}.k_proj"),
            self._add_linear(values, f"{layer}.v_proj"),
            q_num_heads=heads,
            kv_num_heads=heads,
        )
        total = self.graph.add_node(
            "Add", residual, self._add_linear(attended, f"{layer}.out_proj")
        )
        return self._add_layer_norm(total, f"{layer}_layer_norm")

    def _add_feed_forward(self, x: str, layer: str) -> str:
        hidden = self.graph.add_node("Relu", self._add_linear(x, f"{layer}.fc1"))
        total = self.graph.add_node("Add", x, self._add_linear(hidden, f"{layer}.fc2"))
        return self._add_layer_norm(total, f"{layer}.final_layer_norm")

    def _add_linear(self, x: Operand, layer: str) -> str:
        weight, bias = self._get_parameters(layer)
        return self.graph.add_node("Add", self.graph.add_node("MatMul", x, weight.T), bias)

    def _add_layer_norm(self, x: Operand, layer: str) -> str:
        return self.graph.add_node("LayerNormalization", x, *self._get_parameters(layer))

    def _get_parameters(self, layer: str) -> tuple[Floats, Floats]:
        return self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]


@lru_cache(4)
def compute_position_embeddings(height: int, width: int, channel_count: int) -> Floats:
    """Return the (1, height * width, channel_count) sine embeddings: first of y, then of x."""
    frequency_count = channel_count // 4
    frequencies = POSITION_TEMPERATURE ** (-np.arange(frequency_count) / frequency_count)
    cells = np.indices((height, width)).reshape(2, -1).T + 1  # (height * width, 2)
    angles = (2 * np.pi * cells / [height, width])[..., None] * frequencies
    embeddings = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return embeddings.reshape(1, height * width, channel_count).astype(np.float32)
