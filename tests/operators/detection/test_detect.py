"""The `detect` operator: its schedule, its motion proposals and its thread on cameras."""

import threading
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest

from followspot import Box, InputError
from followspot.frame import Frame
from followspot.operators.analytics.line import Line
from followspot.operators.detection import duty_cycle, live_detection
from followspot.operators.detection.detect import Detect
from followspot.operators.detection.detect_schedule import (
    FRAMES_PER_RUN,
    MAX_SECONDS_PER_RUN,
    MAX_TOKEN_COUNT,
    DetectSchedule,
)
from followspot.operators.detection.detection_batch import TrackSummary
from followspot.operators.detection.factory import create_finders
from followspot.operators.detection.live_detection import _EXECUTOR, _LOADER
from followspot.operators.detection.motion import Motion
from followspot.operators.sources import synthetic
from followspot.pipeline.config.loader import load_pipeline
from followspot.trackers.longterm.model import LongTerm
from tests.helpers.commands import run_cli
from tests.helpers.documents import read_csv_rows, write_pipeline
from tests.helpers.finders import (
    BACKGROUND,
    VanDetector,
    collect_results,
    create_van_frames,
    generate_outputs,
    register_detector,
    track_static_scene,
)
from tests.operators.detection.test_onnx_detector import NAMES, build_v8_output, write_model

PARKED_BOX = Box(200, 200, 84, 44)
ROAD_MASK = ((0, 180), (640, 180), (640, 360), (0, 360))


def get_moving_box(index):
    return Box(20 + 8 * index, 200, 84, 44)


def wait_for_detector_thread():
    for executor in (_LOADER, _EXECUTOR):
        executor.submit(int).result()


def test_empty_scene_is_examined_once_until_something_appears(monkeypatch):
    detector = VanDetector()
    finder = Detect(detector=register_detector(monkeypatch, detector))
    frames = create_van_frames([None] * 80 + [PARKED_BOX] * 20, fps=2)
    call_counts = []
    for output in generate_outputs(finder, frames):
        call_counts.append(detector.call_count)
        observations = output.observations
    assert call_counts[79] == 1
    assert call_counts[-1] == call_counts[-10] <= 5
    assert [observation.label for observation in observations] == ["van"]


def test_burned_in_clock_stops_causing_runs(monkeypatch):
    detector = VanDetector()
    finder = Detect(detector=register_detector(monkeypatch, detector))
    images = [
        cv2.putText(BACKGROUND.copy(), f"{second:02}", (20, 20), 0, 0.4, (0, 0, 0), 2)
        for second in range(60)
    ]
    rows, _ = collect_results(finder, synthetic.convert_to_frames(images, 1))
    assert rows == []
    assert detector.call_count <= 8


@pytest.mark.parametrize("fps", [5, 30])
def test_runs_stay_within_the_budget(fps):
    """Every frame changes, and a track is always uncertain."""
    schedule = DetectSchedule()
    tracks = TrackSummary([], [PARKED_BOX], has_uncertain_track=True)
    frames = [
        Frame(index, index / fps, (np.full((36, 64, 3), 17 * index % 256, np.uint8),))
        for index in range(20 * fps)
    ]
    requests = [schedule.request_run(frame, tracks, 0.4, ()) for frame in frames]
    refill_count = max(len(frames) / FRAMES_PER_RUN, 20 / MAX_SECONDS_PER_RUN)
    run_count = sum(request is not None for request in requests)
    assert refill_count - 1 <= run_count <= refill_count + MAX_TOKEN_COUNT


def test_small_object_is_found_in_an_enlarged_region(monkeypatch):
    """In the whole frame, the detector finds only the larger of two small vans."""
    boxes = [Box(900, 420, 50, 26), Box(1000, 470, 40, 22)]
    image = cv2.resize(BACKGROUND, (1280, 720))
    for box in boxes:
        synthetic.draw_van(image, box, synthetic.ORANGE)

    def detect(bgr):
        return [item for item in VanDetector()(bgr) if item[0][2] > bgr.shape[1] / 28]

    finder = Detect(detector=register_detector(monkeypatch, detect))
    rows, _ = collect_results(finder, synthetic.convert_to_frames([image] * 20, 2))
    final_boxes = sorted(row.box for row in rows if row.frame == 19)
    assert len(final_boxes) == 2
    assert all(box.iou(expected) > 0.7 for box, expected in zip(final_boxes, boxes, strict=True))


@pytest.mark.parametrize(
    ("detected_label", "options", "expected_labels"),
    [
        pytest.param(None, {}, [None], id="unnamed"),
        pytest.param(None, {"unlabelled": False}, [], id="unlabelled-off"),
        pytest.param("van", {"classes": ("person",)}, [], id="other-class"),
        pytest.param("van", {"masks": (ROAD_MASK,)}, [], id="masked"),
    ],
)
def test_moving_object_is_counted_unless_excluded(
    monkeypatch, detected_label, options, expected_labels
):
    detect = VanDetector(label=detected_label) if detected_label else lambda bgr: []
    finder = Detect(detector=register_detector(monkeypatch, detect), **options)
    frames = create_van_frames([Box(16 * index - 200, 200, 84, 44) for index in range(36)])
    gate = Line(name="gate", points=((200, 0), (200, 360)))
    _, events = collect_results(finder, frames, gate, reads_ahead=True)
    assert [event.label for event in events if event.type == "crossed"] == expected_labels


def test_moving_object_that_is_named_only_once_is_counted(monkeypatch):
    detector = VanDetector()
    named_detections = []

    def detect_once(bgr):
        if named_detections:
            return []
        named_detections.extend(detector(bgr))
        return named_detections

    finder = Detect(detector=register_detector(monkeypatch, detect_once))
    frames = create_van_frames(
        [None] * 10 + [Box(20 + 10 * index, 200, 84, 44) for index in range(30)]
    )
    gate = Line(name="gate", points=((90, 0), (90, 360)))
    _, events = collect_results(finder, frames, gate, reads_ahead=True)
    assert [event.label for event in events if event.type == "crossed"] == ["van"]


def test_covered_camera_is_reported_and_a_moving_one_is_not(monkeypatch):
    panned_images = [np.roll(BACKGROUND, 40 * index, axis=1) for index in range(3, 11)]
    images = [BACKGROUND] * 3 + [np.zeros_like(BACKGROUND)] * 5 + panned_images
    finder = Detect(detector=register_detector(monkeypatch, lambda bgr: []))
    _, events = collect_results(finder, synthetic.convert_to_frames(images, 5))
    assert [(event.type, event.frame, event.detail) for event in events] == [
        ("view_lost", 6, "covered"),
        ("view_restored", 8, None),
    ]


def test_weak_detection_keeps_a_target_but_starts_none(monkeypatch):
    scores = iter([0.9, *[0.5] * 9])
    name = register_detector(
        monkeypatch, lambda bgr: [(PARKED_BOX, next(scores)), ((400, 90, 60, 50), 0.5)]
    )
    finder = Detect(detector=name, min_score=0.8)
    (observation,) = track_static_scene(finder, 7)[-1].observations
    # The box holds only empty road, so the tracker has no outline for its size.
    assert observation.box.iou(PARKED_BOX) > 0.7


def test_person_in_front_of_a_bus_is_a_target_and_a_second_vehicle_label_is_not(monkeypatch):
    detections = [
        ((100, 80, 300, 180), 0.95, "bus"),
        ((110, 100, 120, 150), 0.9, "truck"),
        ((300, 150, 36, 100), 0.9, "person"),
    ]
    finder = Detect(detector=register_detector(monkeypatch, lambda bgr: detections))
    observations = track_static_scene(finder, 7)[-1].observations
    assert sorted(observation.label for observation in observations) == ["bus", "person"]


@pytest.mark.parametrize("motion_seconds", [0, 1], ids=["idle-cpu", "overloaded-cpu"])
def test_camera_is_tracked_while_the_detector_runs_and_late_boxes_are_moved(
    monkeypatch, motion_seconds
):
    """Calls return up to 9 frames late, when the van has moved by most of its length."""
    monkeypatch.setattr(duty_cycle, "monotonic", count(step=motion_seconds).__next__)
    permits = threading.Semaphore(0)
    detector = VanDetector()

    def detect_when_permitted(bgr):
        assert permits.acquire(timeout=60)
        return detector(bgr)

    finder = Detect(detector=register_detector(monkeypatch, detect_when_permitted))
    frames = create_van_frames([get_moving_box(index) for index in range(50)])
    observations = []
    earlier_observations = []

    def read_frames():
        wait_for_detector_thread()  # It loads the detector.
        yield from frames

    try:
        for index, output in enumerate(generate_outputs(finder, read_frames(), is_live=True)):
            observations += output.observations
            earlier_observations += output.earlier_observations
            if index % 9 == 8:
                permits.release()
                wait_for_detector_thread()
    finally:
        permits.release(10)
    assert {(observation.target, observation.label) for observation in observations} == {
        ("1", "van")
    }
    assert len(observations) >= 20
    assert earlier_observations[0].frame < 9
    assert min(item.box.iou(get_moving_box(item.frame)) for item in observations) > 0.6


def test_camera_is_tracked_at_a_bounded_rate_and_extrapolated_in_between(monkeypatch):
    tracked_frames = set()
    follow = LongTerm.follow

    def record_follow(model, batch):
        tracked_frames.update(frame.index for _, frame in batch)
        follow(model, batch)

    monkeypatch.setattr(LongTerm, "follow", record_follow)
    boxes = [Box(4 * index - 120, 200, 84, 44) for index in range(90)]
    rows, _ = collect_results(Motion(), create_van_frames(boxes, fps=30), is_live=True)
    late_rows = [row for row in rows if row.frame >= 60]
    assert [(row.frame, row.target) for row in late_rows] == [(i, "1") for i in range(60, 90)]
    assert len(tracked_frames & set(range(60, 90))) == 10
    assert all(np.diff([row.box.centre[0] for row in late_rows]) > 0)
    assert min(row.box.iou(boxes[row.frame]) for row in late_rows) > 0.6


def test_object_that_turns_around_before_the_detector_returns_is_counted(monkeypatch):
    may_return = threading.Event()

    def wait_in_detector(bgr):
        may_return.wait(timeout=60)

    def read_frames():
        wait_for_detector_thread()
        boxes = [Box(330 - 50 * abs(index % 12 - 6), 200, 84, 44) for index in range(23)]
        yield from create_van_frames([None] * 2 + boxes, fps=2)

    finder = Detect(detector=register_detector(monkeypatch, wait_in_detector))
    gate = Line(name="gate", points=((200, 0), (200, 360)))
    try:
        _, events = collect_results(finder, read_frames(), gate, is_live=True)
    finally:
        may_return.set()
        wait_for_detector_thread()
    directions = [event.detail for event in events if event.type == "crossed"]
    assert directions == ["rightward", "leftward"] * 2


def test_error_in_the_detector_thread_fails_the_camera(monkeypatch):
    finder = Detect(detector=register_detector(monkeypatch, lambda bgr: ["person"]))
    outputs = generate_outputs(finder, create_van_frames([None] * 4), is_live=True)
    with pytest.raises(InputError, match="expected a box"):
        [wait_for_detector_thread() for _ in outputs]


def test_hung_detector_fails_the_camera(monkeypatch):
    has_started = threading.Event()
    may_return = threading.Event()

    def wait_in_detector(bgr):
        has_started.set()
        may_return.wait(timeout=60)

    def read_frames():
        wait_for_detector_thread()
        first_frame, second_frame = create_van_frames([None] * 2)
        yield first_frame
        assert has_started.wait(timeout=60)
        yield second_frame

    monkeypatch.setattr(live_detection, "DETECTOR_TIMEOUT_SECONDS", 0)
    finder = Detect(detector=register_detector(monkeypatch, wait_in_detector))
    try:
        with pytest.raises(live_detection.DetectorTimeoutError, match="not returned for 0 s"):
            collect_results(finder, read_frames(), is_live=True)
    finally:
        may_return.set()
        wait_for_detector_thread()


def test_command_labels_rows_from_an_onnx_file(clip, tmp_path):
    model_path = write_model(tmp_path / "model.onnx", build_v8_output([0, 0.9, 0]), NAMES)
    options = ["--auto", "detect", "--model", model_path, "--classes", "cat, dog"]
    run_cli("track", clip, *options, "-o", tmp_path / "out.csv")
    assert {row["label"] for row in read_csv_rows(tmp_path / "out.csv")} == {"dog"}


def test_model_option_selects_the_setting(tmp_path):
    assert create_finders("detect", None, model=tmp_path) == (Detect(model_folder=tmp_path),)
    assert create_finders("detect", None, model="a.onnx") == (Detect(model_file=Path("a.onnx")),)
    assert create_finders("detect", None, model="owner/name") == (Detect(model="owner/name"),)
    with pytest.raises(InputError, match="only when auto is detect"):
        create_finders("motion", None, classes="person")


def test_pipeline_resolves_the_model_file_against_its_directory(clip, tmp_path):
    model_path = write_model(tmp_path / "model.onnx", build_v8_output([0, 0.9, 0]), NAMES)
    path = write_pipeline(
        tmp_path,
        sources=[{"name": "gate", "uri": str(clip)}],
        operators=[{"type": "detect", "model_file": "model.onnx", "classes": ["dog"]}],
        sinks=[{"type": "csv", "path": "rows.csv"}],
    )
    expected = Detect(model_file=model_path, classes=("dog",))
    assert load_pipeline(path).tasks["gate"].operators == (expected,)
