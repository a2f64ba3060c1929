"""`followspot eval --auto`."""

import json

import numpy as np
import pytest

from followspot.errors import InputError
from followspot.operators.detection.motion import Motion
from followspot.operators.sources import synthetic
from followspot.pipeline.batch.evaluation import evaluate_counting
from followspot.trackers.evaluation.crossings import Segment
from followspot.trackers.settings import Settings
from tests.helpers.commands import run_cli, write_labelled_street

FPS = 10
FRAME_COUNT = 25


def write_labelled_video(path):
    """Write the street, with the orange van as a label and the blue van flagged as ignored."""
    synthetic.write_video(path, synthetic.generate_street(FPS, FRAME_COUNT / FPS), FPS)
    rows = []
    for index in range(FRAME_COUNT):
        rows.append([index + 1, 1, *synthetic.get_van_box(index / FPS), 1])
        rows.append([index + 1, 2, 600 - 85 * index / FPS, 286, 90, 47, 0])
    np.savetxt(f"{path}.gt.txt", rows, "%g", ",")


def evaluate_motion(dataset, output_directory, lines=()):
    """Return the contents of `summary.json`."""
    settings = Settings(device="cpu")
    evaluate_counting(dataset, output_directory, settings, [Motion()], lines, None, 1, min)
    return json.loads((output_directory / "summary.json").read_text())


def list_crossings(summary):
    return [
        (item["line"][0], item["direction"], item["labelled"], item["reported"])
        for item in summary["sequences"]["gate.mp4"]["crossings"]
        if item["labelled"] or item["reported"]
    ]


def test_eval_scores_automatic_targets_and_rescores_without_tracking(tmp_path):
    dataset = tmp_path / "set"
    output = tmp_path / "out"
    write_labelled_video(dataset / "gate.mp4")

    options = ("--auto", "motion", "--line", "170,0,170,360")
    metrics = json.loads(run_cli("eval", dataset, "-o", output, *options).stdout)
    assert metrics["crossing_f1"] == 1
    assert metrics["hota"] > 0.3
    modification_time = (output / "gate.mp4.csv").stat().st_mtime_ns

    assert len(evaluate_motion(dataset, output)["sequences"]["gate.mp4"]["crossings"]) == 20
    (dataset / "gate.mp4.lines.txt").write_text("160,0,160,360\n180,0,180,100\n")
    assert list_crossings(evaluate_motion(dataset, output)) == [(160, "rightward", 1, 1)]
    assert evaluate_motion(dataset, output, [Segment(0, 5, 640, 5)])["crossing_f1"] is None
    assert (output / "gate.mp4.csv").stat().st_mtime_ns == modification_time

    (dataset / "gate.mp4.gt.txt").write_text("99,1,5,5,20,20\n")
    with pytest.raises(InputError, match="labels 99 frames, but there are 25"):
        evaluate_motion(dataset, output)


def test_eval_rejects_labels_of_one_object(tmp_path):
    write_labelled_street(tmp_path / "set/a", seconds=0.1)
    with pytest.raises(InputError, match="--auto needs every object"):
        evaluate_motion(tmp_path / "set", tmp_path / "out")
