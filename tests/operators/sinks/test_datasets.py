"""The CVAT, COCO and YOLO sinks, read back by other libraries."""

import json
import os
import subprocess
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
import supervision as sv

from followspot import Box, InputError, Observation, Observations
from followspot.operators.base import Step
from followspot.operators.sinks import cvat
from followspot.operators.sinks.coco import Coco
from followspot.operators.sinks.cvat import Cvat
from followspot.operators.sinks.yolo import Yolo
from followspot.operators.sources import synthetic

DATUMARO_PYTHON = os.environ.get("FOLLOWSPOT_DATUMARO_PYTHON")
"""An interpreter that has Datumaro, which needs an older OpenCV and NumPy than followspot."""
NAME = '<"行人" & co>'
LABEL = 'no: "a" & <b>'
BOXES = [
    {NAME: Box(10, 20, 30, 40)},
    {NAME: None, "2": Box(0, 0, 640, 360)},
    {NAME: Box(12.25, 20.5, 30, 40), "2": Box(600, 300, 40, 60)},
    {},
    {"2": Box(1, 2, 3, 4)},
]
"""By frame. One target is lost and found, and the other's name is used again after it has ended."""


def generate_steps():
    frames = synthetic.convert_to_frames(synthetic.generate_street())
    for boxes, frame in zip(BOXES, frames, strict=False):
        observations = [
            Observation(frame.index, frame.time, name, box, 0.5, label={"2": LABEL}.get(name))
            for name, box in boxes.items()
        ]
        yield Step(frame, Observations(observations), [])


def write_dataset(sink_class, path, **fields):
    with sink_class(path=str(path), **fields).writer(path, "<gate>", live=False) as write_step:
        for step in generate_steps():
            write_step(step)
    return path


def read_archive(sink_class, directory, **fields):
    """Write an archive with `sink_class`, and return it as supervision reads it."""
    with ZipFile(write_dataset(sink_class, directory / "dataset.zip", **fields)) as archive:
        archive.extractall(directory)
    if sink_class is Coco:
        return sv.DetectionDataset.from_coco(
            f"{directory}/images/default", f"{directory}/annotations/instances_default.json"
        )
    return sv.DetectionDataset.from_yolo(
        f"{directory}/images/train", f"{directory}/labels/train", f"{directory}/data.yaml"
    )


@pytest.mark.parametrize("sink_class", [Coco, Yolo])
def test_supervision_reads_the_images_boxes_and_classes(tmp_path, sink_class):
    dataset = read_archive(sink_class, tmp_path)
    assert dataset.classes == ["object", LABEL]
    samples = sorted(dataset, key=lambda sample: sample[0])
    for (_, _, detections), step in zip(samples, generate_steps(), strict=True):
        expected = step.observations.to_arrays()
        np.testing.assert_allclose(detections.xyxy, expected.xyxy, atol=0.01)
        assert len(expected) == 0 or list(detections.class_id) == list(expected.labels == LABEL)
    assert np.abs(samples[0][1].astype(int) - next(synthetic.generate_street())).mean() < 4


@pytest.mark.parametrize("sink_class", [Coco, Yolo])
def test_sampling_and_classes(tmp_path, sink_class):
    dataset = read_archive(sink_class, tmp_path, every_seconds=0.08, classes=("car", "Object"))
    assert dataset.classes == ["car", "Object"]
    assert {path[-10:]: len(detections) for path, _, detections in dataset} == {
        "000000.jpg": 1,
        "000002.jpg": 1,
        "000004.jpg": 0,
    }


def test_coco_json_has_track_ids_and_is_valid_after_an_interruption(tmp_path):
    path = tmp_path / "coco.json"
    document = json.loads(write_dataset(Coco, path).read_text())
    attributes = [annotation["attributes"] for annotation in document["annotations"]]
    assert [item["track_id"] for item in attributes] == [1, 2, 1, 2, 2]
    assert attributes[0]["target"] == NAME
    with pytest.raises(KeyboardInterrupt), Coco(path=str(path)).writer(path, "gate", live=False):
        raise KeyboardInterrupt
    assert json.loads(path.read_text())["images"] == []


def test_yolo_needs_a_zip_path():
    with pytest.raises(InputError, match=r"\.zip"):
        Yolo(path="labels")


@pytest.mark.parametrize("max_buffered_boxes", [2, 1000])
def test_cvat_tracks_are_outside_while_absent(tmp_path, monkeypatch, max_buffered_boxes):
    monkeypatch.setattr(cvat, "MAX_BUFFERED_BOXES", max_buffered_boxes)
    root = ElementTree.parse(write_dataset(Cvat, tmp_path / "tracks.xml"))
    assert root.findtext("meta/task/size") == "5"
    assert {
        (track.get("label"), track.findtext("box/attribute")): [
            (int(box.get("frame")), int(box.get("outside"))) for box in track
        ]
        for track in root.iter("track")
    } == {
        ("object", NAME): [(0, 0), (1, 1), (2, 0), (3, 1)],
        (LABEL, "2"): [(1, 0), (2, 0), (3, 1), (4, 0)],
    }


@pytest.mark.skipif(not DATUMARO_PYTHON, reason="FOLLOWSPOT_DATUMARO_PYTHON is not set")
def test_datumaro_reads_cvat_tracks(tmp_path):
    code = """
import json, sys, datumaro
dataset = datumaro.Dataset.import_from(sys.argv[1], "cvat")
print(json.dumps([
    [item.attributes["frame"], str(box.attributes["target"]), box.get_bbox()]
    for item in dataset for box in item.annotations if not box.attributes["outside"]
]))
"""
    path = write_dataset(Cvat, tmp_path / "tracks.xml")
    rows = json.loads(subprocess.check_output([DATUMARO_PYTHON, "-I", "-c", code, path]))
    assert sorted(rows) == sorted(
        [index, name, list(box)]
        for index, boxes in enumerate(BOXES)
        for name, box in boxes.items()
        if box
    )
