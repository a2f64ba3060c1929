"""Keyframes in a targets file, a pipeline and Python, and tracking backward."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import followspot
from followspot import Box, InputError, Keyframe, Observation
from followspot.io.results import read_results
from followspot.io.targets import read_keyframes
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.commit_policy import CommitPolicy
from followspot.pipeline.config.loader import load_pipeline
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.loop import SourceLoop
from followspot.pipeline.stream.results import ResumePoint
from followspot.pipeline.stream.span_fusion import RowPair, fuse_passes
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from tests.helpers import video_factory
from tests.helpers.commands import run_cli
from tests.helpers.video_factory import get_lap_box

FRAME_COUNT = 24
CUT_FRAME = 10
JUMP_PIXELS = 260
FRAMES_BESIDE_CUT = [index for index in range(FRAME_COUNT) if index != CUT_FRAME]


def get_van_box(frame_index):
    """Return the van's box. It jumps at CUT_FRAME, which no tracker follows from one side."""
    box = get_lap_box(frame_index)
    return box._replace(x=box.x + JUMP_PIXELS) if frame_index >= CUT_FRAME else box


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    def draw_image(index):
        color = video_factory.ORANGE if index < CUT_FRAME else (200, 60, 30)
        return video_factory.draw_scene((get_van_box(index), color))

    path = tmp_path_factory.mktemp("keyframes") / "jump.mp4"
    return video_factory.encode_video(path, map(draw_image, range(FRAME_COUNT)), fps=10, g="8")


def create_keyframe(frame_index, name="van"):
    return Keyframe(name, get_van_box(frame_index), frame_index)


def list_correct_frames(rows):
    return [row.frame for row in rows if row.box and row.box.iou(get_van_box(row.frame)) > 0.5]


def test_span_is_tracked_from_both_ends(video_path):
    lines = [followspot.Line(name=str(x), points=[(x, 0), (x, 360)]) for x in (300, 500)]
    options = {"operators": lines, "redetect": False}
    before = followspot.track(video_path, targets=[create_keyframe(0)], **options).collect_results()
    assert list_correct_frames(before) == list(range(CUT_FRAME))

    keyframes = [create_keyframe(20), create_keyframe(0)]
    rows = followspot.track(video_path, targets=keyframes, **options).collect_results()
    assert list_correct_frames(rows) == FRAMES_BESIDE_CUT
    assert (rows[20].box, rows[20].score) == (get_van_box(20), 1)
    assert [event.type for event in rows.events] == ["started", "lost", "found", "crossed", "ended"]
    assert rows.events[3].name == "500", "the jump across the other line is not a crossing"


def test_absent_target_is_lost_until_its_next_keyframe(video_path):
    keyframes = [create_keyframe(0), Keyframe("van", None, 4), create_keyframe(15)]
    rows = followspot.track(
        video_path, targets=[*keyframes, Keyframe("van", None, 20)]
    ).collect_results()
    assert [row.frame for row in rows] == list(range(FRAME_COUNT))
    assert [row.frame for row in rows if row.box] == [0, 1, 2, 3, 15, 16, 17, 18, 19]
    assert [(event.type, event.frame) for event in rows.events] == [
        ("started", 0),
        ("lost", 4),
        ("found", 15),
        ("lost", 20),
        ("ended", 23),
    ]


def test_absent_target_ends_after_max_lost_seconds(video_path):
    keyframes = [create_keyframe(0), Keyframe("van", None, 4)]
    rows = followspot.track(video_path, targets=keyframes, max_lost_seconds=0.25).collect_results()
    assert rows[-1].frame == 6


def test_backward_starts_where_the_target_appears(video_path, tmp_path):
    path = tmp_path / "targets.csv"
    path.write_text(f"frame,target,x,y,w,h\n18,van,{get_van_box(18)}\n21,van,,,,\n")
    assert read_keyframes(path) == [create_keyframe(18), Keyframe("van", None, 21)]
    output_path = tmp_path / "rows.csv"
    run_cli(
        "track", video_path, "--targets", path, "--backward", "--no-redetect", "-o", output_path
    )
    rows = list(read_results(output_path))
    assert [row.frame for row in rows] == list(range(CUT_FRAME, FRAME_COUNT))
    assert list_correct_frames(rows) == list(range(CUT_FRAME, 21))


def test_absent_keyframe_bounds_the_backward_pass(video_path):
    keyframes = [Keyframe("van", None, 13), create_keyframe(18)]
    rows = followspot.track(video_path, targets=keyframes, backward=True).collect_results()
    assert [row.frame for row in rows] == list(range(14, FRAME_COUNT))


def test_detector_starts_no_duplicate_of_a_keyframed_target(video_path, tmp_path):
    path = tmp_path / "det.txt"
    indices = range(CUT_FRAME, FRAME_COUNT)
    path.write_text("".join(f"{index + 1},-1,{get_van_box(index)},1\n" for index in indices))
    keyframes = [Keyframe("van", None, CUT_FRAME - 1), create_keyframe(15), create_keyframe(21)]
    rows = followspot.track(
        video_path, targets=keyframes, backward=True, detections=path
    ).collect_results()
    assert [(row.target, row.frame) for row in rows] == [("van", index) for index in indices]


def create_loop(video_path, resume_point=None):
    keyframes = (create_keyframe(0), Keyframe("van", None, 3), *map(create_keyframe, (6, 20)))
    policy = CommitPolicy(checkpoint_interval_seconds=0, commits_each_frame=True)
    task = Task("a", Recording((video_path,)), (keyframes[0].start,), keyframes=keyframes)
    model = load_model(Settings(device="cpu"))
    loop = SourceLoop(replace(task, commit_policy=policy), resume_point, lambda: model)
    return loop, loop.run_steps(create_local_backend(model))


def test_resumed_source_gives_the_same_rows(video_path):
    results = [result for result in create_loop(video_path)[1] if result[0].frame]
    for index in (4, 12):
        step, checkpoint = results[index]
        _, steps = create_loop(video_path, ResumePoint(checkpoint, index, step.frame.time))
        expected = [step.observations for step, _ in results[index + 1 :]]
        assert [step.observations for step, _ in steps if step.frame] == expected


def test_dropped_target_ignores_its_later_keyframes(video_path):
    loop, steps = create_loop(video_path)
    loop.queue_command(TargetCommand(1, "van"))
    assert [row.frame for step, _ in steps for row in step.observations] == [0]


def test_pipeline_entries_of_one_name_are_keyframes(video_path, tmp_path):
    path = tmp_path / "pipeline.yaml"
    path.write_text(f"""
sources:
  - name: a
    uri: {video_path}
    backward: true
    targets:
      - {{name: van, frame: 9, box: null}}
      - {{name: van, frame: 2, box: [1, 2, 30, 40]}}
sinks: [{{type: csv, path: out.csv}}]
""")
    task = load_pipeline(path).tasks["a"]
    assert task.keyframes == (Keyframe("van", None, 9), Keyframe("van", Box(1, 2, 30, 40), 2))
    assert task.starts == (task.keyframes[1].start,)
    assert task.tracks_backward


@pytest.mark.parametrize(
    ("keyframes", "message"),
    [
        ([Keyframe("van", None, 3)], "has no keyframe with a box"),
        ([create_keyframe(3), Keyframe("van", None, 3)], "listed twice for frame 3"),
        ([create_keyframe(3), Keyframe("van", None, 99)], "a keyframe at frame 99, past the end"),
        ([create_keyframe(3), Keyframe("van", Box(900, 0, 9, 9), 5)], "lies outside"),
    ],
)
def test_bad_keyframes_are_rejected_before_tracking(video_path, keyframes, message):
    with pytest.raises(InputError, match=message):
        followspot.track(video_path, targets=keyframes)


@given(st.integers(1, 30), st.integers(0, 30), st.integers(0, 30))
def test_fusion_discards_each_pass_after_it_changes_object(shared, forward_only, backward_only):
    correct_box = Box(0, 0, 10, 10)
    forward_boxes = [correct_box] * (forward_only + shared) + [Box(50, 0, 10, 10)] * backward_only
    backward_boxes = [Box(0, 50, 10, 10)] * forward_only + [correct_box] * (shared + backward_only)
    pairs = [
        RowPair(*(Observation(index, index, "a", box, 0.9) for box in boxes))
        for index, boxes in enumerate(zip(forward_boxes, backward_boxes, strict=True))
    ]
    assert [row.box for row in fuse_passes(pairs)] == [correct_box] * len(pairs)


def test_passes_that_never_agree_are_joined_where_they_are_closest():
    """Two objects pass each other at frame 12, and there both passes change to the wrong one."""
    correct_boxes = [Box(10 * index, 0, 10, 10) for index in range(30)]
    wrong_boxes = [Box(240 - 10 * index, 12, 10, 10) for index in range(30)]
    pairs = [
        RowPair(
            Observation(index, index, "a", forward, 0.9),
            Observation(index, index, "a", backward, 0.9),
        )
        for index, (forward, backward) in enumerate(
            zip(
                correct_boxes[:12] + wrong_boxes[12:],
                wrong_boxes[:12] + correct_boxes[12:],
                strict=True,
            )
        )
    ]
    assert [row.box for row in fuse_passes(pairs)] == correct_boxes


def test_keyframe_command_changes_only_later_rows(video_path):
    model = load_model(Settings(device="cpu", redetect=False))
    loop = SourceLoop(Task("a", Recording((video_path,)), (create_keyframe(6).start,)))
    commands = {
        7: TargetCommand(1, "van", None, 7, is_keyframe=True),
        14: TargetCommand(2, "van", get_van_box(12), 12, is_keyframe=True),
        15: TargetCommand(3, "nobody", get_van_box(12), 12, is_keyframe=True),
    }
    rows = []
    event_types = []
    for step, _ in loop.run_steps(create_local_backend(model)):
        rows += step.observations
        event_types += [event.type for event in step.events]
        if step.frame and step.frame.index in commands:
            loop.queue_command(commands[step.frame.index])
    assert [row.frame for row in rows] == list(range(6, FRAME_COUNT))
    assert list_correct_frames(rows) == [6, 7, *range(15, FRAME_COUNT)]
    assert event_types == ["started", "lost", "found", "refused", "ended"]


def test_tracker_marks_a_target_as_absent_until_its_next_correction():
    image = video_factory.draw_scene((get_van_box(0), video_factory.ORANGE))
    tracker = followspot.Tracker()
    tracker.add(image, get_van_box(0), "van")
    tracker.correct("van", None)
    assert [row.state for row in tracker.update(image)] == ["lost"]
    with pytest.raises(InputError, match="already a target"):
        tracker.add(image, get_van_box(0), "van")
    tracker.correct("van", get_van_box(0))
    assert [row.state for row in tracker.update(image)] == ["tracking"]
    tracker.correct("van", None)
    assert [event.type for event in tracker.end_all_targets()] == ["ended"]
