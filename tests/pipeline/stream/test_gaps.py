"""Targets are lost at a gap in the video, and keep their names only if they are recognized."""

from dataclasses import dataclass
from functools import cache

import pytest

from followspot.frame import Frame
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.zone import Zone
from followspot.operators.base import Detection, Finder
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.synthetic import ORANGE
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.gaps import GapDetector
from followspot.pipeline.stream.local_run import LocalRun
from followspot.pipeline.stream.messages import FrameInput, StreamConfig
from followspot.trackers.base import Model
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.types import Box, Event, Start
from tests.helpers.video_factory import draw_scene, encode_video

BLUE = (200, 90, 30)
BOX = Box(200, 215, 84, 44)
MOVED_BOX = BOX._replace(x=240)
START = Start("van", BOX)
LINE = Line(name="gate", points=((255, 0), (255, 360)))
ZONE = Zone(name="bay", points=((100, 200), (400, 200), (400, 300), (100, 300)))
GAP_FRAME = 4
FRAME_COUNT = 9


class StationaryModel(Model):
    """Like a plugin that knows nothing of gaps, it reports every target in every frame."""

    def __init__(self):
        self.settings = Settings()

    def describe(self, frame, targets):
        return list(targets)

    def follow(self, batch):
        for scene, frame in batch:
            for target in scene.targets.values():
                target.move(frame, target.x, target.y, target.w, target.h)


@dataclass(frozen=True, kw_only=True)
class FixedDetections(Finder):
    def find(self, state, frame, followed):
        return [Detection(BOX)]


@cache
def create_backend(tracker_name, **options):
    if tracker_name == "plugin":
        return create_local_backend(StationaryModel())
    return create_local_backend(load_model(Settings(tracker_name, "cpu", **options)))


def create_inputs(van_after_gap, gap_seconds=5.0, is_reported=False):
    """Return frames of the orange van, and from `GAP_FRAME` on, of a (box, color) pair."""
    images = draw_scene((BOX, ORANGE)), draw_scene(van_after_gap)
    messages = []
    for index in range(FRAME_COUNT):
        is_after_gap = index >= GAP_FRAME
        frame = Frame(index, index / 5 + is_after_gap * gap_seconds, (images[is_after_gap],))
        has_event = is_reported and index == GAP_FRAME
        messages.append(FrameInput(frame, (Event("gap", index, frame.time),) if has_event else ()))
    return messages


def collect_results(backend, messages, *operators, **config):
    """Return the rows and the events of `messages`."""
    operators_by_id = {str(index): operator for index, operator in enumerate(operators)}
    steps = backend(StreamConfig(operators=operators_by_id, **config), messages)
    outputs = [output for _, output in steps]
    rows = [row for output in outputs for row in output.observations]
    return rows, [event for output in outputs for event in output.events]


@pytest.mark.parametrize("tracker_name", ["longterm", "siamfc", "mdnet", "plugin"])
def test_name_does_not_pass_to_another_object(tracker_name):
    messages = create_inputs((MOVED_BOX, BLUE))
    rows, events = collect_results(create_backend(tracker_name), messages, LINE, starts=[START])
    assert [row.state for row in rows] == ["tracking"] * 4 + ["lost"] * 5
    assert [event.type for event in events] == ["started", "gap", "lost"]
    assert events[1].seconds == pytest.approx(5)


@pytest.mark.parametrize("tracker_name", ["longterm", "plugin"])
def test_parked_target_is_found_in_second_frame_and_stays_in_zone(tracker_name):
    messages = create_inputs((BOX, ORANGE), gap_seconds=3600)
    backend = create_backend(tracker_name, max_lost_seconds=1)
    rows, events = collect_results(backend, messages, ZONE, starts=[START])
    assert [row.frame for row in rows if row.box is None] == [GAP_FRAME]
    assert rows[-1].box.iou(BOX) > 0.8
    assert [event.type for event in events] == ["started", "enter", "gap", "lost", "found"]


@pytest.mark.parametrize("tracker_name", ["longterm", "siamfc"])
def test_moved_target_is_recognized_and_its_crossing_counts(tracker_name):
    messages = create_inputs((MOVED_BOX, ORANGE))
    rows, events = collect_results(create_backend(tracker_name), messages, LINE, starts=[START])
    assert rows[-1].box.iou(MOVED_BOX) > 0.6
    assert [event.type for event in events] == ["started", "gap", "lost", "found", "crossed"]


@pytest.mark.parametrize(("color", "expected_name"), [(ORANGE, "1"), (BLUE, "2")])
def test_automatic_name_is_kept_only_by_same_object(color, expected_name):
    messages = create_inputs((BOX, color), gap_seconds=0.5, is_reported=True)
    rows, _ = collect_results(create_backend("longterm"), messages, FixedDetections())
    assert {row.target for row in rows if row.box and row.frame < GAP_FRAME} == {"1"}
    assert {row.target for row in rows if row.box and row.frame >= GAP_FRAME} == {expected_name}


def test_jump_in_file_timestamps_is_one_gap(tmp_path):
    images = [draw_scene((BOX, ORANGE))] * 4 + [draw_scene((BOX, BLUE))] * 4
    times = [index / 5 + 30 * (index >= 4) for index in range(8)]
    path = encode_video(tmp_path / "jump.mkv", images, times=times)
    run = LocalRun(Task("a", Recording((path,)), (START,)), Settings(device="cpu"))
    events = [(event.type, event.frame) for step in run.steps for event in step.events]
    assert events == [("started", 0), ("gap", 4), ("lost", 4), ("ended", 7)]


def test_gap_after_resume_gives_same_results():
    backend = create_backend("longterm")
    messages = create_inputs((BOX, BLUE))
    messages[GAP_FRAME - 1].is_checkpoint_due = True
    config = StreamConfig(starts=[START])
    outputs = [output for _, output in backend(config, messages)]
    resumed_config = StreamConfig(restored_state=outputs[GAP_FRAME - 1].state)
    resumed_outputs = [output for _, output in backend(resumed_config, messages[GAP_FRAME:])]
    assert resumed_outputs == outputs[GAP_FRAME:]
    assert outputs[-1].observations[0].box is None


@pytest.mark.parametrize(
    ("indices", "times", "is_live", "expected"),
    [
        pytest.param([0, 1, 2, 3], [0, 5, 10, 15], False, [], id="time-lapse"),
        pytest.param([0, 1, 101, 102], [0, 0.1, 10.1, 10.2], False, [], id="skip-still"),
        pytest.param([0, 1, 101, 102], [0, 0.1, 10.1, 10.2], True, [101], id="dropped"),
        pytest.param([0, 1, 2, 3], [0, 0.1, 1.9, 2], False, [], id="short-pause"),
        pytest.param([0, 1, 2, 3], [0, 0.1, 60, 120], False, [2, 3], id="two-jumps"),
    ],
)
def test_gap_detection(indices, times, is_live, expected):
    detector = GapDetector()
    frames = [Frame(index, time, ()) for index, time in zip(indices, times, strict=True)]
    gap_indices = [frame.index for frame in frames if detector.measure_gap(frame, is_live=is_live)]
    assert gap_indices == expected
