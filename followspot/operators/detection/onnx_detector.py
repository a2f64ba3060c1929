"""Runs a user's own detector from an ONNX file, as YOLO or RT-DETR exports it."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from followspot.errors import InputError
from followspot.frame import Pixels
from followspot.operators.base import Detection, Detector
from followspot.operators.detection.onnx_outputs import (
    Outputs,
    Predictions,
    has_fractional_boxes,
    select_output_decoder,
)
from followspot.operators.detection.onnx_session import open_detector_session
from followspot.types import Box

DEFAULT_INPUT_SIDE = 640
PADDING_VALUE = 114
MIN_RETURNED_SCORE = 0.01
MAX_RETURNED_COUNT = 5000
MAX_UNNAMED_CLASSES = 2000
COCO_LABELS = tuple(
    (  # noqa: SIM905
        "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
        "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"
        "backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
        "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,"
        "fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,"
        "cake,chair,couch,potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,"
        "cell phone,microwave,oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,"
        "hair drier,toothbrush"
    ).split(",")
)
_SIZE_INPUT = "orig_target_sizes"
"""The second input of RT-DETR's own export, by which it scales its boxes."""


class OnnxDetector(Detector):
    """Infers the layout of the outputs once, by running the model on a blank image."""

    default_min_score = 0.4

    def __init__(self, model: Path) -> None:
        try:
            self._session = open_detector_session(model)
            self._inspect_model()
        except Exception as error:
            # ONNX Runtime's errors have no common base class.
            reason = " ".join(str(error).split())
            raise InputError(
                f"{model}: cannot be used as an ONNX detector: {reason:.300}"
            ) from None

    def detect(self, bgr: Pixels) -> Iterator[Detection]:
        image_size = np.array(bgr.shape[1::-1])
        fitted_size = self._input_size
        if self._keeps_aspect_ratio:
            scaled_size = image_size * (self._input_size / image_size).min()
            fitted_size = np.maximum(scaled_size.round().astype(int), 1)
        left, top = (self._input_size - fitted_size) // 2
        fitted_width, fitted_height = fitted_size.tolist()
        canvas = self._create_blank_image()
        canvas[top : top + fitted_height, left : left + fitted_width] = cv2.resize(
            bgr, (fitted_width, fitted_height)
        )
        corners, scores, class_indices = self._decode_outputs(self._run_session(canvas))
        if self._has_fractional_boxes:
            corners = corners * np.tile(self._input_size, 2)
        corners = (corners.reshape(-1, 2, 2) - [left, top]) * image_size / fitted_size
        corners = corners.clip(0, image_size)
        sizes = corners[:, 1] - corners[:, 0]
        is_kept = (scores >= MIN_RETURNED_SCORE) & (sizes > 0).all(axis=1)
        order = np.argsort(-scores, kind="stable")
        for index in order[is_kept[order]][:MAX_RETURNED_COUNT]:
            box = Box.of([*corners[index, 0], *sizes[index]])
            yield Detection(box, float(scores[index]), self._get_label(int(class_indices[index])))

    def _inspect_model(self) -> None:
        """Set the input's size and type, the decoder and the labels. Raise if unsupported."""
        metadata = self._session.get_modelmeta().custom_metadata_map
        if metadata.get("task", "detect") != "detect":
            raise ValueError(f"its task is {metadata['task']!r}; allowed: detect")
        inputs = {item.name: item for item in self._session.get_inputs()}
        self._has_size_input = inputs.pop(_SIZE_INPUT, None) is not None
        self._image_input, *other_inputs = inputs.values()
        shape = self._image_input.shape
        if other_inputs or len(shape) != 4 or (isinstance(shape[1], int) and shape[1] != 3):
            actual = {name: item.shape for name, item in inputs.items()}
            raise ValueError(f"its inputs are {actual}; expected one (1, 3, height, width) image")
        default_sides = np.broadcast_to(
            ast.literal_eval(metadata.get("imgsz", str(DEFAULT_INPUT_SIDE))), 2
        )
        height, width = (
            side if isinstance(side, int) else default_side
            for side, default_side in zip(shape[2:], default_sides, strict=True)
        )
        self._input_size = np.array([width, height])

        names = ast.literal_eval(metadata.get("names", "[]"))
        labels = [str(names[index]) for index in range(len(names))]
        outputs = self._run_session(self._create_blank_image())
        self._decode_outputs, class_count = select_output_decoder(outputs, len(labels))
        predictions = self._decode_outputs(outputs)
        _check_predictions(predictions)
        self._has_fractional_boxes = has_fractional_boxes(predictions.corners)
        # YOLO is trained on padded images, and RT-DETR on stretched ones.
        self._keeps_aspect_ratio = not (self._has_fractional_boxes or self._has_size_input)
        if not labels and class_count == len(COCO_LABELS):
            labels = list(COCO_LABELS)
        self.labels = labels or [str(index) for index in range(class_count or MAX_UNNAMED_CLASSES)]

    def _create_blank_image(self) -> Pixels:
        return np.full((*self._input_size[::-1], 3), PADDING_VALUE, np.uint8)

    def _run_session(self, bgr: Pixels) -> Outputs:
        dtype = np.float16 if self._image_input.type == "tensor(float16)" else np.float32
        image = bgr[..., ::-1].transpose(2, 0, 1)[None] / np.float32(255)
        feeds: dict[str, NDArray[Any]] = {self._image_input.name: image.astype(dtype, order="C")}
        if self._has_size_input:
            feeds[_SIZE_INPUT] = self._input_size[None].astype(np.int64)
        arrays = self._session.run(None, feeds)
        return {
            output.name: np.asarray(array, np.float32)
            for output, array in zip(self._session.get_outputs(), arrays, strict=True)
        }

    def _get_label(self, class_index: int) -> str:
        return self.labels[class_index] if 0 <= class_index < len(self.labels) else str(class_index)


def _check_predictions(predictions: Predictions) -> None:
    """Raise `ValueError` if the values show that the layout was mistaken."""
    corners, scores, _ = predictions
    has_negative_size = (corners[:, 2:] < corners[:, :2]).any(axis=1)
    is_probability = np.abs(scores - 0.5) < 0.51
    if 4 * has_negative_size.sum() > len(corners) or not is_probability.all():
        raise ValueError("its output is not decoded boxes with scores from 0 to 1")
