"""The annotated video."""

import json
from xml.etree import ElementTree
from zipfile import ZipFile

import av
import cv2
import numpy as np
import pytest
import yaml

from followspot import Box, Event, Line, Observation, Zone
from followspot.operators.imaging.annotation import Annotator
from followspot.operators.imaging.drawing import render_label
from followspot.operators.imaging.shape_overlays import LINE_COLOR
from followspot.operators.imaging.text import render_text
from followspot.operators.sinks.video import Video
from followspot.operators.sources import synthetic
from followspot.operators.sources.factory import create_source
from followspot.pipeline.config.task import Output, Task
from followspot.pipeline.stream.local_run import LocalRun
from followspot.trackers.settings import Settings
from followspot.types import Start
from tests.helpers.documents import read_code_blocks

(FRAME,) = synthetic.convert_to_frames([np.full((360, 640, 3), 90, np.uint8)])
GATE = Line(name="gate", points=[(80, 0), (80, 360)])


def measure_text_match(luma, *texts):
    """Return the highest normalized correlation of the label `texts` with any part of `luma`."""
    return cv2.matchTemplate(luma, 255 - render_label(FRAME, *texts), cv2.TM_CCOEFF_NORMED).max()


def check_gate_video(path):
    """Assert that the video at `path` shows `GATE`, and a count that rises from 0 to 1."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    assert frames[0].to_ndarray(format="rgb24")[100, 80] == pytest.approx(LINE_COLOR, abs=60)
    for frame, counts in ((frames[0], "0 crossed"), (frames[-1], "1 rightward")):
        assert measure_text_match(frame.to_ndarray(format="gray"), "gate", counts) > 0.85


def test_a_run_draws_its_line_and_the_running_count(clip, tmp_path):
    path = tmp_path / "annotated.mp4"
    starts = (Start("van", synthetic.get_van_box(0)),)
    task = Task(
        "gate", create_source(clip), starts, (GATE,), (Output(Video(path=str(path)), path),)
    )
    list(LocalRun(task, Settings()).steps)
    check_gate_video(path)


def test_the_service_exports_the_manuals_sinks(server, tmp_path):
    (sinks_yaml,) = read_code_blocks("docs/exports.md", "yaml")
    source = {"name": "gate", "uri": "clip.mp4", "targets": [{"box": synthetic.get_van_box(0)}]}
    line = {"type": "line", "name": GATE.name, "points": GATE.points}
    job = server.wait_for_job(
        server.create_job(source, operators=[line], **yaml.safe_load(sinks_yaml))
    )
    assert job["state"] == "succeeded", job
    for name in ("gate.mp4", "gate.xml", "gate.json", "gate.zip"):
        response = server.http.get(f"/v1/jobs/{job['id']}/files/out/{name}")
        (tmp_path / name).write_bytes(response.content)
    check_gate_video(tmp_path / "gate.mp4")
    assert len(ElementTree.parse(tmp_path / "gate.xml").findall("track/box")) == 20
    assert len(json.loads((tmp_path / "gate.json").read_text())["annotations"]) == 20
    with ZipFile(tmp_path / "gate.zip") as archive:
        assert len(archive.namelist()) == 3


def test_zone_counts_and_classes_are_drawn():
    zone = Zone(name="gate", points=[(80, -50), (900, 0), (300, 300)])
    annotator = Annotator([GATE, zone])
    annotator.shape_overlays.count_events(
        Event(event_type, 0, 0.0, target=target, name="gate")
        for event_type, target in (("enter", "1"), ("enter", "2"), ("dwell", "2"), ("exit", "1"))
    )
    observation = Observation(0, 0.0, "2", Box(300, 200, 50, 50), 1.0, label="行人")
    luma = annotator.annotate_frame(FRAME, [observation]).planes[0]
    for texts in (("gate", "0 crossed"), ("gate", "1 inside, 2 entered"), ("2", "行人")):
        assert measure_text_match(luma, *texts) > 0.99


@pytest.mark.parametrize("characters", ["ệő", "αβ", "жя", "行人", "자차", "سم", "אב", "कग", "รถ"])
def test_each_script_has_its_own_glyphs(characters):
    assert len({render_text(character, 16).tobytes() for character in characters + "?"}) == 3


@pytest.mark.parametrize("size", [(2, 2), (16, 600), (600, 16)])
@pytest.mark.parametrize("name", ["W" * 200, "行" * 200, "\u0301", " ", "🚗\ud800\0"])
def test_any_name_is_drawn_in_any_frame(size, name):
    (frame,) = synthetic.convert_to_frames([np.zeros((*size, 3), np.uint8)])
    observation = Observation(0, 0.0, name, Box(1, 1, 1, 1), 1.0)
    assert Annotator([GATE]).annotate_frame(frame, [observation]).width == size[1]
