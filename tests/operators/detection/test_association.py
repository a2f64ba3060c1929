"""Paths, identities and rest of automatic targets, with and without lookahead."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest

from followspot import Box
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.zone import Zone
from followspot.operators.base import Detection, Finder
from followspot.operators.detection.detect import Detect
from followspot.operators.sources import synthetic
from tests.helpers.finders import (
    VanDetector,
    collect_results,
    create_van_frames,
    draw_van_image,
    generate_outputs,
    register_detector,
)

BAY = Zone(name="bay", points=((250, 190), (450, 190), (450, 300), (250, 300)), dwell_seconds=3000)
both_modes = pytest.mark.parametrize("reads_ahead", [False, True], ids=["immediate", "lookahead"])


@dataclass(frozen=True, kw_only=True)
class ListedDetections(Finder):
    boxes_by_frame: dict

    def find(self, state, frame, followed):
        boxes = self.boxes_by_frame.get(frame.index)
        return None if boxes is None else [Detection(box, 0.9, "van") for box in boxes]


def get_van_box(x):
    return Box(x, 210, 84, 44)


def create_gate(x):
    return Line(name="gate", points=((x, 0), (x, 360)))


def list_event_details(events, event_type):
    return [event.detail for event in events if event.type == event_type]


@both_modes
def test_line_near_the_edge_counts_a_target_that_is_confirmed_beyond_it(monkeypatch, reads_ahead):
    frames = create_van_frames([get_van_box(17 * index - 230) for index in range(36)])
    finder = Detect(detector=register_detector(monkeypatch, VanDetector()))
    _, events = collect_results(finder, frames, create_gate(60), reads_ahead=reads_ahead)
    assert list_event_details(events, "crossed") == ["rightward"]


def test_path_extends_back_from_the_first_detection():
    boxes = [get_van_box(20 + 8 * index) for index in range(22)]
    finder = ListedDetections(boxes_by_frame={index: [boxes[index]] for index in (12, 20)})
    rows, _ = collect_results(finder, create_van_frames(boxes), reads_ahead=True)
    assert [row.frame for row in rows] == list(range(22))
    assert min(row.box.iou(boxes[row.frame]) for row in rows) > 0.6


@both_modes
def test_single_false_detection_gives_no_row(reads_ahead):
    finder = ListedDetections(boxes_by_frame={0: [Box(90, 60, 50, 80)], 4: [], 8: []})
    frames = create_van_frames([None] * 10)
    assert collect_results(finder, frames, reads_ahead=reads_ahead) == ([], [])


@both_modes
@pytest.mark.parametrize(
    ("color", "expected_name"), [(synthetic.ORANGE, "1"), (synthetic.BLUE, "2")]
)
def test_hidden_target_returns_under_its_name(reads_ahead, color, expected_name):
    """It is hidden for 4 s. A van of another color that emerges in its stead gets another name."""
    boxes = [get_van_box(30 + 12 * index) for index in range(36)]
    images = [draw_van_image(box) for box in boxes[:8]] + [draw_van_image(None)] * 20
    images += [draw_van_image(box, color) for box in boxes[28:]]
    detections = {index: [] if 8 <= index < 28 else [boxes[index]] for index in range(0, 36, 2)}
    frames = synthetic.convert_to_frames(images, 5)
    finder = ListedDetections(boxes_by_frame=detections)
    rows, _ = collect_results(finder, frames, reads_ahead=reads_ahead)
    assert [row.target for row in rows if row.box and row.frame == 35] == [expected_name]


@both_modes
def test_identical_vans_at_2_fps_keep_their_direction(monkeypatch, reads_ahead):
    boxes = [None] * 3 + [*map(get_van_box, range(-44, 640, 90)), None, None] * 3
    finder = Detect(detector=register_detector(monkeypatch, VanDetector()))
    frames = create_van_frames(boxes, fps=2)
    _, events = collect_results(finder, frames, create_gate(320), reads_ahead=reads_ahead)
    assert list_event_details(events, "crossed") == ["rightward"] * 3


@both_modes
def test_parked_target_that_the_detector_misses_stays_for_an_hour_of_dusk(monkeypatch, reads_ahead):
    arrival = [draw_van_image(get_van_box(x)) for x in [*range(100, 300, 20), *[300] * 8]]
    gains = np.linspace(1, 0.3, 40)
    dusk = [cv2.convertScaleAbs(arrival[-1], alpha=gain) for gain in gains]
    departure = [
        cv2.convertScaleAbs(draw_van_image(get_van_box(x)), alpha=0.3) for x in range(320, 540, 20)
    ]
    # Indices are skipped, as `skip_still` does.
    indices = [*range(18), *range(500, 20500, 500), *range(20001, 20012)]
    frames = [
        replace(frame, index=index, time=index / 5)
        for index, frame in zip(
            indices, synthetic.convert_to_frames(arrival + dusk + departure), strict=True
        )
    ]
    finder = Detect(detector=register_detector(monkeypatch, VanDetector(range(5, 1000))))
    _, events = collect_results(finder, frames, BAY, reads_ahead=reads_ahead)
    assert [event.type for event in events] == ["started", "enter", "dwell", "exit"]
    assert events[-1].seconds > 4000


@both_modes
def test_resume_gives_the_same_rows_and_events(monkeypatch, reads_ahead):
    frames = create_van_frames([get_van_box(min(22 * index - 150, 400)) for index in range(34)], 5)
    finder = Detect(detector=register_detector(monkeypatch, VanDetector()))
    gate = create_gate(320)
    indices = (1, 8, 21)
    outputs = list(
        generate_outputs(finder, frames, gate, checkpoint_frames=indices, reads_ahead=reads_ahead)
    )
    assert any(event.type == "crossed" for output in outputs for event in output.events)
    for index in indices:
        state = outputs[index].state
        resumed = generate_outputs(
            finder, frames[index + 1 :], gate, restored_state=state, reads_ahead=reads_ahead
        )
        assert list(resumed) == [output._replace(state=None) for output in outputs[index + 1 :]]
