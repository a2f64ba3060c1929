"""A user's ONNX detector, with tiny graphs in each exported layout."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from followspot import InputError
from followspot.frame import Frame
from followspot.operators.detection.detections import Detections

FRAME = Frame(0, 0.0, (np.zeros((320, 640, 3), np.uint8),))
NAMES = {"names": "{0: 'cat', 1: 'dog', 2: 'fox'}"}
EXPECTED_BOX = (160, 80, 80, 160)
# That box in an input of 320x320: padded above and below, or else stretched.
PADDED_CENTER = [100, 160, 40, 80]
PADDED_CORNERS = [80, 120, 120, 200]
STRETCHED_CORNERS = [80, 80, 120, 240]
FRACTIONAL_CENTER = [100 / 320, 0.5, 40 / 320, 0.5]


def write_model(path, outputs, metadata=(), shape=(1, 3, 320, 320), dtype=TensorProto.FLOAT):
    """Write a graph that ignores its image and returns `outputs`, arrays by name."""
    inputs = [helper.make_tensor_value_info("images", dtype, shape)]
    if "labels" in outputs:
        inputs.append(helper.make_tensor_value_info("orig_target_sizes", TensorProto.INT64, [1, 2]))
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.float32(values)))
        for name, values in outputs.items()
    ]
    value_infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    graph = helper.make_graph(nodes, "detector", inputs, value_infos)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, dict(metadata))
    onnx.save(model, path)
    return path


def pad_rows(rows, row_count):
    """Return a (1, row_count, columns) array of `rows`, followed by rows of zeros."""
    return np.pad(rows, [(0, row_count - len(rows)), (0, 0)])[None]


def build_v8_output(class_scores):
    rows = [[*PADDED_CENTER, *class_scores], [101, 160, 40, 80, *np.multiply(class_scores, 0.9)]]
    return {"output0": pad_rows(rows, 2100).transpose(0, 2, 1)}


LAYOUTS = {
    "v5": ({"output0": pad_rows([[*PADDED_CENTER, 0.9, 0, 1, 0]], 6300)}, NAMES, "dog"),
    "v5, one class": ({"output0": pad_rows([[*PADDED_CENTER, 0.9, 1]], 6300)}, {}, "0"),
    "v8": (build_v8_output([0, 0.9, 0.2]), NAMES, "dog"),
    "v8, two classes": (build_v8_output([0, 0.9]), {}, "1"),
    "v8, unnamed COCO": (build_v8_output([0, 0, 0.9] + [0] * 77), {}, "car"),
    "end-to-end": ({"output0": pad_rows([[*PADDED_CORNERS, 0.9, 1]], 300)}, NAMES, "dog"),
    "v7 end-to-end": ({"output": [[0, *PADDED_CORNERS, 1, 0.9]]}, {}, "1"),
    "Ultralytics RT-DETR": (
        {"output0": pad_rows([[*FRACTIONAL_CENTER, 0, 0.9, 0]], 300)},
        NAMES,
        "dog",
    ),
    "Ultralytics RT-DETR, end-to-end": (
        {"output0": pad_rows([[*FRACTIONAL_CENTER, 0.9, 1]], 300)},
        NAMES,
        "dog",
    ),
    "RT-DETR": ({"labels": [[1]], "boxes": [[STRETCHED_CORNERS]], "scores": [[0.9]]}, {}, "1"),
    "transformers RT-DETR": (
        {"logits": [[[-5, np.log(9), -5]]], "pred_boxes": [[FRACTIONAL_CENTER]]},
        {},
        "1",
    ),
}


@pytest.mark.parametrize(("outputs", "metadata", "label"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_gives_one_box_in_frame_pixels(tmp_path, outputs, metadata, label):
    finder = Detections(model_file=write_model(tmp_path / "model.onnx", outputs, metadata))
    (detection,) = finder.find({}, FRAME, [])
    assert detection.box == pytest.approx(EXPECTED_BOX, abs=0.01)
    assert detection.score == pytest.approx(0.9)
    assert detection.label == label


def test_dynamic_half_precision_input_takes_its_size_from_the_metadata(tmp_path):
    path = write_model(
        tmp_path / "model.onnx",
        build_v8_output([0, 0.9, 0]),
        NAMES | {"imgsz": "[320, 320]"},
        ("batch", 3, "height", "width"),
        TensorProto.FLOAT16,
    )
    (detection,) = Detections(model_file=path).find({}, FRAME, [])
    assert detection.box == pytest.approx(EXPECTED_BOX)


@pytest.mark.parametrize(
    ("outputs", "options", "expected_text"),
    [
        ({"output0": np.zeros((1, 1000))}, {}, r"shape \(1, 1000\)"),
        (build_v8_output([0, 7, 0]), {}, "scores from 0 to 1"),
        (build_v8_output([0, 1, 0]), {"metadata": {"task": "pose"}}, "its task is 'pose'"),
        (build_v8_output([0, 1, 0]), {"shape": (1, 320, 320, 3)}, "its inputs are"),
    ],
)
def test_unsupported_model_is_rejected(tmp_path, outputs, options, expected_text):
    finder = Detections(model_file=write_model(tmp_path / "model.onnx", outputs, **options))
    with pytest.raises(InputError, match=expected_text):
        finder.find({}, FRAME, [])


def test_file_that_is_not_onnx_is_rejected(tmp_path):
    (tmp_path / "model.pt").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match="cannot be used as an ONNX detector"):
        Detections(model_file=tmp_path / "model.pt").find({}, FRAME, [])
