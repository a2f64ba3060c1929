"""Recognizes and decodes the output layouts of exported YOLO and RT-DETR models."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from followspot.frame import Floats

COCO_CLASS_COUNT = 80
MAX_SELECTED_ROWS = 1000
"""A model that selects its own detections returns fewer rows, and one that does not, more."""
MAX_FRACTIONAL_COORDINATE = 2

type Outputs = Mapping[str, Floats]
"""A model's outputs for one image, by name and in order."""


class Predictions(NamedTuple):
    corners: Floats
    """(N, 4): left, top, right and bottom, in pixels of the input or as fractions of it."""
    scores: Floats
    class_indices: NDArray[np.float32 | np.intp]


class OutputDecoder(NamedTuple):
    decode: Callable[[Outputs], Predictions]
    class_count: int | None
    """None if the layout does not show it."""


def select_output_decoder(outputs: Outputs, named_class_count: int) -> OutputDecoder:
    """Return the decoder for the layout of `outputs`. Raise `ValueError` if there is none.

    `named_class_count` is the number of class names in the model's metadata, which may be 0.
    """
    if {"labels", "boxes", "scores"} <= outputs.keys():
        return OutputDecoder(_decode_rt_detr, None)
    if {"logits", "pred_boxes"} <= outputs.keys():
        return OutputDecoder(_decode_transformers_rt_detr, outputs["logits"].shape[-1])
    output = _get_first_output(outputs)
    if output.ndim == 2 and output.shape[1] == 7:
        return OutputDecoder(_decode_yolo_v7_end_to_end, None)
    if output.ndim != 3 or output.shape[0] != 1 or max(output.shape) < 5:
        raise ValueError(f"its output has the shape {output.shape}, which is no known layout")

    _, row_count, column_count = output.shape
    class_count = named_class_count or COCO_CLASS_COUNT
    known_widths = (6, 4 + class_count, 5 + class_count)
    if column_count not in known_widths and (row_count in known_widths or row_count < column_count):
        return OutputDecoder(_decode_yolo_v8, row_count - 4)
    rows = output[0]
    if column_count == 6 and row_count <= MAX_SELECTED_ROWS:
        last_column = rows[:, 5]
        if not (last_column % 1).any() and (last_column < (named_class_count or np.inf)).all():
            return OutputDecoder(_decode_end_to_end, None)
    if has_fractional_boxes(rows[:, :4]) or column_count == 4 + class_count:
        return OutputDecoder(_decode_class_score_rows, column_count - 4)
    return OutputDecoder(_decode_yolo_v5, column_count - 5)


def has_fractional_boxes(boxes: Floats) -> bool:
    """Return whether `boxes` are fractions of the input's size. Rows of zeros are padding."""
    return bool(0 < np.abs(boxes).max(initial=0) <= MAX_FRACTIONAL_COORDINATE)


def _decode_yolo_v5(outputs: Outputs) -> Predictions:
    """(1, N, 5 + C): center, size, objectness and class scores."""
    rows = _get_first_output(outputs)[0]
    return _select_best_classes(rows[:, :4], rows[:, 4:5] * rows[:, 5:])


def _decode_yolo_v8(outputs: Outputs) -> Predictions:
    """(1, 4 + C, N): center, size and class scores."""
    rows = _get_first_output(outputs)[0].T
    return _select_best_classes(rows[:, :4], rows[:, 4:])


def _decode_class_score_rows(outputs: Outputs) -> Predictions:
    """(1, N, 4 + C): center, size and class scores, as Ultralytics exports RT-DETR."""
    rows = _get_first_output(outputs)[0]
    return _select_best_classes(rows[:, :4], rows[:, 4:])


def _decode_end_to_end(outputs: Outputs) -> Predictions:
    """(1, N, 6): box, score and class. YOLO's box is corners, and RT-DETR's center and size."""
    rows = _get_first_output(outputs)[0]
    boxes = rows[:, :4]
    corners = _convert_to_corners(boxes) if has_fractional_boxes(boxes) else boxes
    return Predictions(corners, rows[:, 4], rows[:, 5])


def _decode_yolo_v7_end_to_end(outputs: Outputs) -> Predictions:
    """(N, 7): image index, corners, class and score."""
    rows = _get_first_output(outputs)
    return Predictions(rows[:, 1:5], rows[:, 6], rows[:, 5])


def _decode_rt_detr(outputs: Outputs) -> Predictions:
    return Predictions(outputs["boxes"][0], outputs["scores"][0], outputs["labels"][0])


def _decode_transformers_rt_detr(outputs: Outputs) -> Predictions:
    class_scores = (1 + np.tanh(outputs["logits"][0] / 2)) / 2
    return _select_best_classes(outputs["pred_boxes"][0], class_scores)


def _get_first_output(outputs: Outputs) -> Floats:
    return next(iter(outputs.values()))


def _select_best_classes(centers_and_sizes: Floats, class_scores: Floats) -> Predictions:
    corners = _convert_to_corners(centers_and_sizes)
    return Predictions(corners, class_scores.max(axis=1), class_scores.argmax(axis=1))


def _convert_to_corners(centers_and_sizes: Floats) -> Floats:
    centers = centers_and_sizes[:, :2]
    half_sizes = centers_and_sizes[:, 2:] / 2
    return np.hstack([centers - half_sizes, centers + half_sizes])
