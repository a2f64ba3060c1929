"""Score scales, coordinate checks and limits, for detection files and for detector plugins."""

import math

import numpy as np
import pytest

from followspot import InputError
from followspot.operators.detection.detections import Detections
from tests.helpers.finders import BACKGROUND, register_detector, track_static_scene

HEIGHT, WIDTH = BACKGROUND.shape[:2]
BOXES = [(x, 200, 60, 50) for x in (40, 160, 280, 400)]


@pytest.fixture(params=["file", "plugin"])
def create_finder(request, tmp_path, monkeypatch):
    """A function that returns a finder which gives `boxes` and `scores` in every frame."""

    def create_detector(boxes, scores, **options):
        pairs = list(zip(boxes, scores, strict=True))
        if request.param == "plugin":
            name = register_detector(monkeypatch, lambda bgr: pairs)
            return Detections(detector=name, every_seconds=0, **options)
        rows = [[number, -1, *box, score] for number in range(1, 5) for box, score in pairs]
        np.savetxt(tmp_path / "det.txt", rows, "%g", ",")
        return Detections(path=tmp_path / "det.txt", **options)

    return create_detector


@pytest.mark.parametrize(
    "scores",
    [
        [0.91, 0.95, 1.001, 0.05],
        [91, 95, 99, 5],
        [232, 242, 252, 13],
        [910, 950, 990, 50],
        [2.3, 2.9, 14.6, -2.9],
        [-0.09, -0.05, -0.01, -3],
    ],
    ids=["probability", "percent", "byte", "per-mille", "logit", "log-probability"],
)
def test_only_confident_detections_start_targets_on_any_scale(create_finder, scores):
    output = track_static_scene(create_finder(BOXES, scores))[-1]
    assert sorted(round(row.box.x / 20) * 20 for row in output.observations) == [40, 160, 280]


def test_min_score_may_be_on_the_scale_of_the_scores(create_finder):
    output = track_static_scene(create_finder(BOXES, [60, 70, 90, 95], min_score=80))[-1]
    assert len(output.observations) == 2


def test_fractional_coordinates_are_rejected(create_finder):
    with pytest.raises(InputError, match="from 0 to 1, but must be pixels"):
        track_static_scene(create_finder([(0.42, 0.52, 0.16, 0.17)], [0.9]))


@pytest.mark.parametrize("box", [(WIDTH + 50, 200, 60, 50), (300, 200, -60, 50)])
def test_detections_outside_the_image_mark_the_result_incomplete(create_finder, box):
    output = track_static_scene(create_finder([BOXES[0], box], [0.9, 0.8]))[-1]
    (warning,) = output.warnings
    assert warning.is_incomplete
    assert f"outside the {WIDTH}x{HEIGHT} image" in warning.message
    assert len(output.observations) == 1


@pytest.mark.parametrize(("max_targets", "expected_warning_count"), [(3, 1), (4, 0)])
def test_max_targets_is_reported_only_if_it_drops_an_object(
    create_finder, max_targets, expected_warning_count
):
    output = track_static_scene(create_finder(BOXES, [0.9] * 4, max_targets=max_targets))[-1]
    assert len(output.observations) == max_targets
    assert len(output.warnings) == expected_warning_count
    for warning in output.warnings:
        assert warning.is_incomplete
        assert "max_targets of 3" in warning.message


@pytest.mark.parametrize("item", [((1, 2, 3), 0.9), (BOXES[0], math.nan), BOXES[0], "person"])
def test_malformed_detector_output_is_rejected(monkeypatch, item):
    finder = Detections(detector=register_detector(monkeypatch, lambda bgr: [item]))
    with pytest.raises(InputError, match=r"detector 'detector\d+' returned .*; expected a box"):
        track_static_scene(finder)
