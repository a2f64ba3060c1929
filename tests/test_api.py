import math
import re
import runpy
import subprocess
import sys

import cv2
import numpy as np
import pytest
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st

import followspot
from followspot import Box, Detections, InputError, Line, Start, Tracker, Zone
from followspot.io.columns import EVENT_TABLE, ROW_TABLE
from followspot.operators.sources import synthetic
from tests.helpers.documents import REPOSITORY_ROOT, read_code_blocks
from tests.operators.detection.test_onnx_detector import NAMES, build_v8_output, write_model

pytestmark = pytest.mark.usefixtures("shared_engines")

FIRST_IMAGE, SECOND_IMAGE, THIRD_IMAGE = synthetic.generate_street(seconds=3 / synthetic.FPS)
GATE = Line(name="gate", points=[(80, 0), (80, 360)])
ROAD = Zone(name="road", points=[(0, 200), (640, 200), (640, 360), (0, 360)])


def convert_to_xyxy(box):
    return [box.x, box.y, box.x + box.w, box.y + box.h]


def detect_van(image):
    """Return the bounding box of the orange pixels, as a real detector's result."""
    mask = cv2.inRange(image, np.subtract(synthetic.ORANGE, 25), np.add(synthetic.ORANGE, 25))
    return sv.Detections(
        xyxy=np.array([convert_to_xyxy(Box(*cv2.boundingRect(mask)))], float),
        confidence=np.array([0.9]),
        class_id=np.array([7]),
        data={"class_name": np.array(["truck"])},
    )


def test_track_takes_boxes_or_named_starts(clip):
    numbered = list(followspot.track(clip, boxes=[synthetic.get_van_box(0)]))
    named = list(followspot.track(str(clip), targets=[Start("van", (*synthetic.get_van_box(0),))]))
    assert [observation._replace(target="van") for observation in numbered] == named
    assert [(observation.frame, observation.target) for observation in numbered] == [
        (n, "1") for n in range(20)
    ]
    assert all(
        observation.box.iou(synthetic.get_van_box(observation.time)) > 0.8 for observation in named
    )


def test_track_validates_before_iteration(clip):
    with pytest.raises(InputError, match="outside"):
        followspot.track(clip, boxes=[(-50, 0, 20, 20)])


def test_tracker_adds_and_removes_targets():
    tracker = Tracker(fps=25)
    assert tracker.add(FIRST_IMAGE, synthetic.get_van_box(0)) == "1"
    assert [observation[:3] for observation in tracker.update(SECOND_IMAGE)] == [(1, 0.04, "1")]
    tracker.add(SECOND_IMAGE, synthetic.KIOSK, name="kiosk")
    tracker.remove("1")
    (observation,) = tracker.update(THIRD_IMAGE, time=0.5)
    assert observation[:3] == (2, 0.5, "kiosk")
    assert observation.box.iou(synthetic.KIOSK) > 0.7


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda tracker: tracker.update(None), "got None"),
        (lambda tracker: tracker.update(SECOND_IMAGE / 255), "float64"),
        (lambda tracker: tracker.update(SECOND_IMAGE[:100]), "640x100"),
        (lambda tracker: tracker.update(SECOND_IMAGE, time=-1), "not less than"),
        (lambda tracker: tracker.add(FIRST_IMAGE, (1, 1, 9, 9), name="1"), "already"),
        (lambda tracker: tracker.remove("2"), "no target"),
        (lambda tracker: tracker.remove(["1"]), "name must be a string"),
        (lambda tracker: tracker.correct("2", (1, 1, 9, 9)), "no target"),
        (lambda tracker: tracker.correct("1", (-20, 1, 9, 9)), "outside"),
        (lambda tracker: tracker.correct("1", "1234"), "four numbers"),
        (lambda tracker: tracker.update(SECOND_IMAGE, time="1"), "time must be a number"),
        (lambda tracker: tracker.update([[1], [1, 2]]), "uint8"),
        (lambda tracker: tracker.update(SECOND_IMAGE, detections=np.ones((1, 4))), "got ndarray"),
        (
            lambda tracker: tracker.update(SECOND_IMAGE, detections=Detections([[0, 0, 0.5, 1]])),
            "must be pixels",
        ),
    ],
)
def test_invalid_call_raises_and_keeps_the_state(invalid_call, message):
    tracker = Tracker()
    tracker.add(FIRST_IMAGE, synthetic.get_van_box(0))
    with pytest.raises(InputError, match=message):
        invalid_call(tracker)
    assert [
        (observation.frame, observation.state) for observation in tracker.update(SECOND_IMAGE)
    ] == [(1, "tracking")]


@pytest.mark.parametrize(
    "box",
    [(150, 300, 5, 5), (120, 310, 90, 4), (150, 230, 4, 90), (0, 320, 50, 40), (0, 0, 60, 40)],
)
def test_tracks_tiny_thin_and_edge_boxes(box):
    x, y, w, h = box
    texture = cv2.resize(np.random.default_rng(0).integers(90, 256, (3, 3, 3), np.uint8), (w, h))
    tracker = Tracker()
    for step in range(20):
        image = FIRST_IMAGE.copy()
        image[y : y + h, x + step : x + step + w] = texture
        if step == 0:
            tracker.add(image, box)
        else:
            (observation,) = tracker.update(image)
    assert observation.box.iou(Box(x + step, y, w, h)) > 0.4


side_lengths = st.floats(1, 700)


@given(
    x=st.floats(0, 638), y=st.floats(0, 358), w=side_lengths, h=side_lengths, seed=st.integers(0, 9)
)
def test_any_box_gives_valid_observations(x, y, w, h, seed):
    tracker = Tracker()
    tracker.add(FIRST_IMAGE, (x, y, w, h))
    noise = np.random.default_rng(seed).integers(0, 256, FIRST_IMAGE.shape, np.uint8)
    for image in (SECOND_IMAGE, noise, THIRD_IMAGE[:, ::-1], THIRD_IMAGE[..., 0]):
        (observation,) = tracker.update(image)
        assert 0 <= observation.score <= 1
        if observation.box:
            assert all(map(math.isfinite, observation.box))
            assert observation.box.iou(observation.box.inside(640, 360)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda clip: followspot.track(None, auto="motion"), "video must be"),
        (lambda clip: followspot.track(clip, boxes=(1, 2, 3, 4)), "four numbers"),
        (lambda clip: followspot.track(clip, boxes=None), "boxes must be"),
        (lambda clip: followspot.track(clip, [(1, 2, 3, 4)], frame=1.5), "frame must be"),
        (lambda clip: followspot.track(clip, targets=[("van", (1, 2, 3, 4))]), "followspot.Start"),
        (lambda clip: followspot.track(clip, targets=[Start("van", None)]), "four numbers"),
        (lambda clip: followspot.track(clip, detections=3), "detections must be a path"),
        (lambda clip: followspot.track(clip, detector=3), "detector must be"),
        (lambda clip: followspot.track(clip, detector="nonexistent"), "allowed: "),
        (lambda clip: followspot.track(clip, detector=detect_van, classes=2), "classes must"),
        (lambda clip: followspot.track(clip, auto="motion", every_seconds=1), "give detector"),
        (lambda clip: list(followspot.track(clip, detector=np.shape)), "got tuple"),
        (lambda clip: Tracker(fps="25"), "fps must be a number"),
        (lambda clip: Tracker(threads="2"), "threads must be an integer"),
        (lambda clip: Tracker(thread=2), "no option 'thread'"),
        (lambda clip: Tracker(operators=GATE), "operators must be a list"),
        (lambda clip: Tracker(operators=[{"type": "line"}]), "such as a Line"),
        (lambda clip: Tracker(operators=[GATE, GATE]), "named 'gate'"),
        (lambda clip: Detections([1, 2, 3, 4]), r"shape \(N, 4\)"),
        (lambda clip: Detections([[50, 50, 20, 20]]), "left <= right"),
        (lambda clip: Detections([[0, 0, math.nan, 20]]), "finite"),
        (lambda clip: Detections([[0, 0, 9, 9]], [90]), "0 to 1"),
        (lambda clip: Detections([[0, 0, 9, 9]], [1, 1]), "2 values"),
        (lambda clip: Detections([[0, 0, 9, 9]], [1], "a"), "labels must be"),
    ],
)
def test_wrong_argument_is_an_input_error(clip, invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call(clip)


@pytest.mark.parametrize("detected_frames", [range(30), range(0, 30, 5), (0, 7, 8, 26)])
def test_detections_on_any_frames_give_one_counted_target(detected_frames):
    gate = Line(name="gate", points=[(110, 0), (110, 360)], classes=["van"])
    tracker = Tracker(fps=synthetic.FPS, operators=[gate, ROAD])
    events = []
    for index, image in enumerate(synthetic.generate_street(seconds=1.2)):
        box = synthetic.get_van_box(index / synthetic.FPS)
        detections = Detections([convert_to_xyxy(box)], [0.9], ["van"])
        observations = tracker.update(
            image, detections=detections if index in detected_frames else None
        )
        assert all(event.frame <= index for event in tracker.events)
        events += tracker.events
    (observation,) = observations
    assert observation.box.iou(box) > 0.7
    assert tracker.add(image, synthetic.KIOSK) == "2"
    tracker.remove("2")
    events += [event for event in tracker.end_all_targets() if event.target == "1"]
    assert [event.type for event in events] == ["started", "enter", "crossed", "exit", "ended"]
    assert {(event.target, event.label) for event in events} == {("1", "van")}


def test_events_of_add_and_remove_come_with_the_next_update():
    tracker = Tracker(operators=[ROAD])
    tracker.add(FIRST_IMAGE, synthetic.get_van_box(0), "van")
    tracker.remove("van")
    tracker.add(FIRST_IMAGE, (10, 10, 30, 30), "van")
    tracker.update(SECOND_IMAGE)
    assert [event.type for event in tracker.events] == [
        "started",
        "enter",
        "exit",
        "ended",
        "started",
    ]
    tracker.update(THIRD_IMAGE, detections=Detections([]))
    assert tracker.events == []


def test_correct_moves_a_target_under_the_same_name():
    tracker = Tracker(fps=synthetic.FPS)
    tracker.add(FIRST_IMAGE, synthetic.KIOSK, "van")
    tracker.update(SECOND_IMAGE)
    tracker.correct("van", tuple(synthetic.get_van_box(0.04)))
    (observation,) = tracker.update(THIRD_IMAGE)
    assert observation.target == "van"
    assert observation.box.iou(synthetic.get_van_box(0.08)) > 0.8
    assert tracker.events == []


def test_correct_swaps_or_supersedes_automatic_targets():
    van_box = synthetic.get_van_box(0)
    detections = Detections([convert_to_xyxy(van_box), convert_to_xyxy(synthetic.KIOSK)], [1, 0.9])
    tracker = Tracker(fps=5)

    def get_van_overlaps():
        observations = tracker.update(FIRST_IMAGE, detections=detections)
        return {row.target: round(row.box.iou(van_box)) for row in observations}

    get_van_overlaps()
    assert get_van_overlaps() == {"1": 1, "2": 0}
    tracker.correct(1, synthetic.KIOSK)
    tracker.correct(2, van_box, FIRST_IMAGE)
    assert get_van_overlaps() == {"1": 0, "2": 1}
    tracker.correct(1, van_box)
    assert get_van_overlaps() == {"1": 1}
    assert [(event.type, event.target) for event in tracker.events] == [("ended", "2")]


def test_track_runs_a_function_and_operators(clip):
    run = followspot.track(clip, detector=detect_van, classes=["Truck"], operators=[GATE])
    results = run.collect_results()
    assert [event.type for event in results.events] == ["started", "crossed", "ended"]
    events = results.events.to_pandas()
    assert tuple(events.columns) == EVENT_TABLE.column_names
    assert events["detail"][1] == "rightward"
    detections = results.to_supervision()
    assert len(detections) == len(results)
    assert set(detections.tracker_id) == {1}
    assert set(detections.class_id) == {7}
    assert set(detections["class_name"]) == {"truck"}
    with pytest.raises(InputError, match="read already"):
        run.to_pandas()


def test_track_passes_model_and_classes_to_auto_detect(clip, tmp_path):
    model_path = write_model(tmp_path / "model.onnx", build_v8_output([0, 0.9, 0]), NAMES)

    def list_labels(**options):
        run = followspot.track(clip, auto="detect", model=model_path, every_seconds=0.2, **options)
        return {observation.label for observation in run}

    (label,) = list_labels()
    assert list_labels(classes=label) == {label}
    with pytest.raises(InputError, match="unicorn"):
        list_labels(classes=["unicorn"])


def test_track_schedules_and_filters_a_function(clip):
    images = []

    def record_image(image):
        images.append(image)
        return detect_van(image)

    run = followspot.track(clip, detector=record_image, every_seconds=0.2, classes=["person"])
    assert list(run.iterate_frames()) == [[]] * 20
    assert len(images) == 4


def test_observations_convert_to_arrays_and_tables():
    observations = followspot.Observations(
        [
            followspot.Observation(3, 0.1, "van", Box(1, 2, 3, 4), 0.5, 86400.0),
            followspot.Observation(3, 0.1, "7", Box(5, 5, 1, 1), 0.25, label="person"),
            followspot.Observation(3, 0.1, "07", None, 0.0),
        ]
    )
    arrays = observations.to_arrays()
    assert arrays.xyxy.tolist() == [[1, 2, 4, 6], [5, 5, 6, 6]]
    assert arrays.labels.tolist() == ["", "person"]
    assert arrays.tracker_id[0] >= 10**9
    assert arrays.tracker_id[1] == 7
    table = observations.to_pandas()
    assert tuple(table.columns) == ROW_TABLE.column_names
    assert table["state"].tolist() == ["tracking", "tracking", "lost"]
    assert table["x"].sum() == 6
    assert table["utc"][0].isoformat() == "1970-01-02T00:00:00+00:00"
    empty = followspot.Observations()
    assert empty.to_arrow().schema == observations.to_arrow().schema
    assert empty.to_arrays().xyxy.shape == (0, 4)
    for results in (observations, empty):
        sv.BoxAnnotator().annotate(FIRST_IMAGE.copy(), results.to_supervision())


def test_incomplete_results_warn_once_at_the_callers_line(clip):
    detections = Detections([[20, 206, 104, 250], [700, 400, 800, 500]])
    tracker = Tracker()
    with pytest.warns(followspot.IncompleteResultWarning, match="outside") as records:
        _ = [tracker.update(image, detections=detections) for image in (FIRST_IMAGE, SECOND_IMAGE)]
    with pytest.warns(followspot.IncompleteResultWarning, match="outside") as track_records:
        list(followspot.track(clip, detector=lambda image: detections))
    assert [record.filename for record in (*records, *track_records)] == [__file__] * 2


def test_import_loads_no_large_library():
    code = "import followspot, sys; assert not {'numpy', 'cv2', 'av'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(hasattr(followspot, name) for name in followspot.__all__)


def test_three_lines_replace_bytetrack_in_a_supervision_script(tmp_path, monkeypatch, capsys):
    example_path = REPOSITORY_ROOT / "examples/supervision_counting.py"
    (diff,) = read_code_blocks("docs/python.md", "diff")
    added_lines = [line[1:].strip() for line in diff.splitlines() if line.startswith("+")]
    example_lines = [line.strip() for line in example_path.read_text().splitlines()[1:]]
    assert len(added_lines) <= 3
    assert added_lines == [
        line for line in example_lines if re.search("followspot|tracker\\b", line)
    ]

    video_path = tmp_path / "street.mp4"
    synthetic.write_video(video_path, synthetic.generate_street(seconds=1.8))
    monkeypatch.setattr(sys, "argv", ["", str(video_path), str(tmp_path / "annotated.mp4")])
    runpy.run_path(str(example_path), run_name="__main__")
    assert capsys.readouterr().out == "crossings: 1\n"


def test_the_manuals_examples_run(clip, capsys):
    for example in read_code_blocks("docs/python.md", "python"):
        exec(example.replace("gate.mp4", str(clip)), {"detect": detect_van})
        assert re.search("19 tracking|crossed", capsys.readouterr().out)
