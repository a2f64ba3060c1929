"""DETR (Carion et al., 2020) as a detector, on ONNX Runtime.

The graph is assembled from the checkpoint when it loads, so no export step needs torch.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from followspot.errors import InputError
from followspot.frame import Floats, Pixels
from followspot.operators.base import Detection, Detector
from followspot.operators.detection.detr_checkpoint import DetrCheckpoint, read_detr_checkpoint
from followspot.operators.detection.detr_graph import DetrTransformer, compute_position_embeddings
from followspot.operators.detection.graph_builder import GraphBuilder, Shape
from followspot.operators.detection.onnx_session import Session, open_detector_session
from followspot.operators.detection.resnet_graph import ResNet
from followspot.types import Box

DEFAULT_MODEL = "facebook/detr-resnet-50"
INPUT_PIXELS = 800 * 480
"""An image is scaled to this area, at its own aspect ratio."""
IMAGE_SHAPE: Shape = (1, 3, "height", "width")
FEATURE_STRIDE = 32

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


class Detr(Detector):
    """Runs a DETR model, given as a name on the hub (`str`) or as a directory (`Path`)."""

    default_min_score = 0.8
    confident_score = 0.96
    """DETR is overconfident."""

    def __init__(self, model: str | Path | None = None) -> None:
        model = model or DEFAULT_MODEL
        checkpoint = read_detr_checkpoint(model)
        try:
            self._session = _open_session(checkpoint)
            self._channel_count = checkpoint.config["d_model"]
            class_count = len(checkpoint.transformer_weights["class_labels_classifier.bias"]) - 1
        except KeyError as error:
            raise InputError(
                f"{model}: has no {error}; expected DETR with a ResNet-50 or ResNet-101 backbone"
            ) from None
        names = checkpoint.config.get("id2label") or {}
        self.labels = [names.get(str(index), f"LABEL_{index}") for index in range(class_count)]

    def detect(self, bgr: Pixels) -> Iterator[Detection]:
        image = _preprocess_image(bgr)
        feature_size = (math.ceil(side / FEATURE_STRIDE) for side in image.shape[2:])
        positions = compute_position_embeddings(*feature_size, self._channel_count)
        probabilities, boxes = self._session.run(None, {"image": image, "positions": positions})
        # The last class is "no object".
        class_scores = probabilities[0, :, :-1]
        height, width = bgr.shape[:2]
        for box, score, class_index in zip(
            (boxes[0] * [width, height, width, height]).tolist(),
            class_scores.max(axis=1).tolist(),
            class_scores.argmax(axis=1).tolist(),
            strict=True,
        ):
            yield Detection(Box.around(*box), score, self.labels[class_index])


def _preprocess_image(bgr: Pixels) -> Floats:
    """Return the network's normalized (1, 3, H, W) RGB input."""
    height, width = bgr.shape[:2]
    scale = math.sqrt(INPUT_PIXELS / (width * height))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    rgb = cv2.resize(bgr, size, interpolation=interpolation)[..., ::-1]
    normalized = (rgb / np.float32(255) - _IMAGENET_MEAN) / _IMAGENET_STD
    return np.ascontiguousarray(normalized.transpose(2, 0, 1)[None], np.float32)


def _open_session(checkpoint: DetrCheckpoint) -> Session:
    graph = GraphBuilder()
    backbone = ResNet(graph, checkpoint.backbone_weights)
    transformer = DetrTransformer(graph, checkpoint.transformer_weights, checkpoint.config)
    outputs = transformer.add_network(backbone.add_network("image"), "positions")
    input_shapes = {"image": IMAGE_SHAPE, "positions": (1, "cells", checkpoint.config["d_model"])}
    return open_detector_session(graph.serialize_model(input_shapes, outputs), graph.tensors)
