"""The DETR detector, through the `detections` operator."""

import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from followspot import Box, InputError
from followspot.operators.detection.detections import Detections
from followspot.operators.detection.detr import DEFAULT_MODEL, Detr
from followspot.operators.detection.detr_checkpoint import read_detr_checkpoint
from followspot.operators.detection.model_files import fetch_model_file
from followspot.operators.sources.recording import Recording


def test_detr_detects_people_and_filters_by_class(data_directory):
    scene_directory = data_directory / "eval/scenes/TUD-Stadtmitte"
    frame = next(Recording((scene_directory / "video.mp4",)).open().read_items())
    finder = Detections(detector="detr", classes=("person",))
    state = {}
    detections = finder.find(state, frame, [])

    ground_truth = np.loadtxt(scene_directory / "gt.txt", delimiter=",")
    true_boxes = [Box(*row[2:6]) for row in ground_truth[ground_truth[:, 0] == 1]]
    best_ious = [max(box.iou(detection.box) for detection in detections) for box in true_boxes]
    assert {detection.label for detection in detections} == {"person"}
    assert np.median(best_ious) > 0.5
    assert finder.find(state, frame, []) is None
    with pytest.raises(InputError, match="no class 'people'"):
        Detections(detector="detr", classes=("people",)).find({}, frame, [])


def test_model_in_a_directory_has_its_own_labels(tmp_path):
    config = json.loads(fetch_model_file(DEFAULT_MODEL, "config.json").read_bytes())
    config["id2label"]["1"] = "pedestrian"
    (tmp_path / "config.json").write_text(json.dumps(config))
    weights_path = fetch_model_file(DEFAULT_MODEL, "model.safetensors")
    (tmp_path / "model.safetensors").symlink_to(weights_path)
    finder = Detections(detector="detr", model_folder=tmp_path, classes=("pedestrian",))
    assert finder.load_detector().labels[1:4] == ["pedestrian", "bicycle", "car"]


@pytest.mark.parametrize(
    ("config", "expected_text"),
    [
        (None, "has no config.json"),
        ({"model_type": "yolos"}, "its model_type is 'yolos'; allowed: detr"),
        ({"model_type": "detr"}, "has no 'bn1.weight'"),
    ],
)
def test_unsupported_directory_is_rejected(tmp_path, config, expected_text):
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    save_file({}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=expected_text):
        Detr(tmp_path)


def test_tensors_of_a_transformers_backbone_get_their_timm_names(tmp_path):
    expected_names = {
        "embedder.embedder.convolution.weight": "conv1.weight",
        "encoder.stages.0.layers.0.shortcut.normalization.bias": "layer1.0.downsample.1.bias",
        "encoder.stages.2.layers.22.layer.2.convolution.weight": "layer3.22.conv3.weight",
    }
    (tmp_path / "config.json").write_text("{}")
    tensors = {f"model.backbone.conv_encoder.model.{key}": np.ones(1) for key in expected_names}
    save_file(tensors, tmp_path / "model.safetensors")
    assert set(read_detr_checkpoint(tmp_path).backbone_weights) == set(expected_names.values())


def test_detr_imports_no_torch():
    code = "import sys, followspot.operators.detection.detr; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
