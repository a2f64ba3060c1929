"""The time that a source's frames cover."""

import numpy as np
import pytest

from followspot.frame import Frame
from followspot.io.urls import Address
from followspot.operators.base import Step
from followspot.operators.coverage import extend_coverage
from followspot.operators.detection.motion import Motion
from followspot.operators.sources import synthetic
from followspot.operators.sources.camera import Camera
from followspot.operators.sources.factory import create_source
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.coverage import CoverageMeter
from followspot.pipeline.stream.local_run import LocalRun
from followspot.pipeline.stream.messages import FrameInput, StreamConfig
from followspot.trackers.settings import Settings
from followspot.types import Event
from tests.helpers.finders import draw_van_image, generate_outputs, get_backend

CAMERA = Camera(Address.from_url("rtsp://127.0.0.1/gate", ["rtsp"]))
RECORDING = Recording(())


@pytest.mark.parametrize(
    ("source", "resume_time", "times", "gap_time", "expected"),
    [
        pytest.param(RECORDING, None, [5, 5.1, 5.2, 60], None, [(5, 60.1)], id="skipped frames"),
        pytest.param(RECORDING, None, [0, 9, 9.1], 9, [(0, 0.1), (9, 9.2)], id="gap event"),
        pytest.param(RECORDING, 3, [4, 5], None, [(3, 5.1)], id="resumed recording"),
        pytest.param(CAMERA, 3, [90, 90.1], 90, [(90, 90.2)], id="resumed camera"),
        pytest.param(CAMERA, None, [0, 0.1, 1, 9], None, [(0, 1.1), (9, 9.1)], id="stall"),
        pytest.param(CAMERA, None, [0, 5, 10, 15], None, [(0, 15.1)], id="low analysis_fps"),
    ],
)
def test_spans_end_only_at_gaps(source, resume_time, times, gap_time, expected):
    meter = CoverageMeter(resume_time)
    task = Task("gate", source)
    spans = []
    for index, time in enumerate(times):
        events = [Event("gap", index, time)] if time == gap_time else []
        step = Step(Frame(index, time, (), utc=1000 + time), [], events)
        extend_coverage(spans, meter.add_coverage(step, task, fps=10).coverage)
    assert [span[:3] for span in spans] == [(start, end, 1000) for start, end in expected]


def test_a_covered_lens_has_no_coverage(tmp_path):
    street = draw_van_image(None)
    images = [street] * 10 + [np.zeros_like(street)] * 20 + [street] * 10
    synthetic.write_video(tmp_path / "covered.mp4", images, fps=10)
    task = Task("gate", create_source(tmp_path / "covered.mp4"), operators=(Motion(),))
    spans = []
    event_times = {}
    for step in LocalRun(task, Settings()).steps:
        extend_coverage(spans, step.coverage)
        event_times |= {event.type: event.time for event in step.events}
    expected = [0, event_times["view_lost"], event_times["view_restored"], 4]
    assert [bound for span in spans for bound in span[:2]] == pytest.approx(expected)


@pytest.mark.parametrize("keeps_motion", [True, False])
def test_a_lost_view_is_restored_from_a_checkpoint_only_with_its_finder(keeps_motion):
    street = draw_van_image(None)
    *frames, last_frame = synthetic.convert_to_frames(
        [street] * 8 + [np.zeros_like(street)] * 12, 10
    )
    *_, output = generate_outputs(Motion(), frames, checkpoint_frames=[frames[-1].index])
    assert output.is_view_lost
    config = StreamConfig(
        operators={"finder": Motion()} if keeps_motion else {}, restored_state=output.state
    )
    ((_, resumed_output),) = get_backend()(config, [FrameInput(last_frame)])
    assert resumed_output.is_view_lost == keeps_motion
