"""Warnings of empty and incomplete results, from their origin to checkpoints and summaries."""

from dataclasses import dataclass, replace

import pytest

from followspot.errors import IncompleteError, InputError
from followspot.operators.analytics.line import Line
from followspot.operators.base import Analytic
from followspot.operators.detection.motion import Motion
from followspot.operators.source_warnings import SourceWarning, report_warning
from followspot.operators.sources import synthetic
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.batch.summary import BatchSummary
from followspot.pipeline.config.commit_policy import CommitPolicy
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.commands import TargetCommand
from followspot.pipeline.stream.loop import SourceLoop
from followspot.pipeline.stream.messages import FrameInput, StreamConfig
from followspot.pipeline.stream.results import ResumePoint
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.types import Start

LINE = Line(name="gate", points=((300, 0), (300, 360)))
FAR_LINE = Line(name="far", points=((1024, 0), (1024, 360)))
VAN_START = Start("van", synthetic.get_van_box(0))


@dataclass(frozen=True, kw_only=True)
class FirstFrameWarning(Analytic):
    def observe(self, state, frame, observations):
        if frame.index == 0:
            report_warning("operator", "from an operator", is_incomplete=True)
        return ()


@pytest.fixture(scope="module")
def backend():
    return create_local_backend(load_model(Settings(device="cpu")))


def collect_final_keys(loop, backend):
    """Run `loop` to its end, and return the keys of its warnings."""
    list(loop.run_steps(backend))
    return [warning.key for warning in loop.warnings]


def test_warnings_survive_resume(clip, backend):
    policy = CommitPolicy(checkpoint_interval_seconds=0)
    task = Task("a", Recording((clip,)), (VAN_START,), (FirstFrameWarning(),), (), policy)
    loop = SourceLoop(task)
    loop.reader.warnings.add_warning("reader", "from a reader")
    checkpoints = [checkpoint for _, checkpoint in loop.run_steps(backend) if checkpoint]
    assert [warning.key for warning in loop.warnings] == ["reader", "operator"]

    resumed_loop = SourceLoop(task, ResumePoint(checkpoints[-1], 0, 0.0))
    assert resumed_loop.warnings == loop.warnings
    assert collect_final_keys(resumed_loop, backend) == ["reader", "operator"]


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ((FAR_LINE,), "line 'far' lies outside the 640x360"),
        ((LINE, LINE), "2 lines are named 'gate'"),
        ((replace(LINE, classes=("car",)),), "line 'gate' has classes"),
    ],
)
def test_recording_rejects_ineffective_shapes(clip, operators, expected):
    with pytest.raises(InputError, match=expected):
        Task("a", Recording((clip,)), (VAN_START,), operators).open_source()


def test_camera_warns_of_shape_outside_first_frame(clip, backend):
    frame = next(Recording((clip,)).open().read_items())
    config = StreamConfig(operators={"line:far": FAR_LINE, "line:gate": LINE}, is_live=True)
    ((_, output),) = backend(config, [FrameInput(frame)])
    (warning,) = output.warnings
    assert "line 'far' lies outside" in warning.message


def test_warning_of_no_targets_clears_when_one_is_added(clip, backend):
    loop = SourceLoop(Task("a", Recording((clip,)), operators=(LINE,)))
    steps = loop.run_steps(backend)
    next(steps)
    assert "nothing can start a target" in loop.warnings[0].message
    loop.queue_command(TargetCommand(1, VAN_START.target, VAN_START.box))
    list(steps)
    assert loop.warnings == ()


def test_recording_without_frames_or_targets_warns(clip, backend):
    task = Task("a", Recording((clip,)), operators=(Motion(min_size=5000),))
    assert collect_final_keys(SourceLoop(task), backend) == ["no_targets"]
    task = replace(task, source=Recording((clip,), since=TimeBound(60)))
    assert collect_final_keys(SourceLoop(task), backend) == ["empty_range"]


def test_summary_groups_warnings_and_raises_for_incomplete_source():
    names = list("abcdefg")
    summary = BatchSummary(finished=names, skipped_count=1)
    summary.warnings = dict.fromkeys(names, (SourceWarning("key", "empty"),))
    summary.raise_failures()
    summary.warnings["cached"] = (SourceWarning("key", "truncated", is_incomplete=True),)
    assert summary.format_warnings() == ["sources a, b, c, d, e and 2 more: empty"]
    assert summary.format_counts().startswith("Sources: 7 finished, 1 incomplete.")
    with pytest.raises(IncompleteError, match=r"source cached: .* truncated"):
        summary.raise_failures()
