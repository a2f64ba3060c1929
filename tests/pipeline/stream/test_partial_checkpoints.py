"""A camera's partial checkpoints, on a recording that is committed as a camera is."""

from contextlib import closing
from itertools import islice

from followspot import checkpoint
from followspot.operators.analytics.line import Line
from followspot.operators.detection.motion import Motion
from followspot.operators.sources.factory import create_source
from followspot.pipeline.config.commit_policy import CommitPolicy
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.checkpoint_format import decode_checkpoint
from followspot.pipeline.stream.loop import SourceLoop
from followspot.pipeline.stream.partial_checkpoints import CheckpointReducer, merge_checkpoints
from followspot.pipeline.stream.results import ResumePoint
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from followspot.types import Start
from tests.helpers import video_factory


def test_a_partial_checkpoint_is_small_and_resumes_without_repeating_its_event(lap_video):
    task = Task(
        "laps",
        create_source(str(lap_video)),
        starts=(Start("van", video_factory.get_lap_box(0)),),
        operators=(Motion(), Line(name="post", points=((300, 0), (300, 360)))),
        commit_policy=CommitPolicy(checkpoint_interval_seconds=1000, commits_each_frame=True),
    )
    operators = task.operators_by_id
    backend = create_local_backend(load_model(Settings(device="cpu")))
    reducer = CheckpointReducer()
    with closing(SourceLoop(task).run_steps(backend)) as steps:
        checkpointed_steps = (item for item in steps if item[1])
        (first_step, base), (step, full) = islice(checkpointed_steps, 2)
    assert [event.type for event in step.events] == ["crossed"]
    assert reducer.reduce_checkpoint(base, first_step, operators) is None
    partial = reducer.reduce_checkpoint(full, step, operators)
    assert len(partial) < len(full) / 5
    assert reducer.reduce_checkpoint(full, step, operators | {"added": Motion()}) == partial

    merged = decode_checkpoint(merge_checkpoints(base, partial), operators)
    expected = decode_checkpoint(full, operators)
    assert merged.cursor == expected.cursor
    assert merged.state.operators["1"] == expected.state.operators["1"]
    merged_state = checkpoint.loads(merged.state.tracking)
    assert checkpoint.dumps(merged_state.lifecycle) == checkpoint.dumps(
        checkpoint.loads(expected.state.tracking).lifecycle
    )
    assert list(merged_state.scene.targets) == ["van"]

    resume_point = ResumePoint(merge_checkpoints(base, partial), step.frame.index, step.frame.time)
    with closing(SourceLoop(task, resume_point).run_steps(backend)) as steps:
        event_types = {event.type for later, _ in islice(steps, 5) for event in later.events}
    assert not event_types & {"started", "crossed"}

    source_event = step.events[0]._replace(type="gap", target=None)
    assert reducer.reduce_checkpoint(full, step._replace(events=[source_event]), operators) is None
