"""Whole checkpoints: their version, their upgrade, and operator ids."""

import pickle
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from followspot import checkpoint
from followspot.checkpoint import RawRecord
from followspot.errors import RunError
from followspot.pipeline.config.commit_policy import CommitPolicy
from followspot.pipeline.config.operator_ids import create_operator_ids
from followspot.pipeline.config.paths import PathResolver
from followspot.pipeline.config.plan_builder import build_plan
from followspot.pipeline.config.schema import PipelineSpec
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.checkpoint_format import (
    CHECKPOINT_TAG,
    CHECKPOINT_VERSION,
    decode_checkpoint,
    encode_checkpoint,
)
from followspot.pipeline.stream.loop import SourceLoop
from followspot.pipeline.stream.results import ResumePoint
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings
from tests.pipeline.stream.release_fixture import (
    JOBS,
    MEDIA_DIRECTORY,
    extract_database,
    read_checkpoints,
)

RELEASED_TAGS = {
    "association",
    "association.track",
    "box",
    "life",
    "line.side",
    "lives",
    "longterm.memory",
    "longterm.target",
    "motion.background",
    "observation",
    "online.sample",
    "online.target",
    "place",
    "scene",
    "siamese.target",
    "start",
    "steadiness",
    "stream",
    "zone.stay",
}
MASKED_MOTION = {"type": "motion", "masks": [[[0, 0], [320, 0], [320, 180], [0, 180]]]}
"""A finder that detects nothing."""


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """The released checkpoints, by job name."""
    checkpoints = {}
    for name in ("recordings", "camera"):
        path = tmp_path_factory.mktemp(name) / "followspot.db"
        extract_database(name, path)
        checkpoints |= read_checkpoints(path)
    return checkpoints


@pytest.fixture(scope="module")
def resume_job(checkpoints):
    """A function that finishes a job with other operators, and returns observations and events."""
    backend = create_local_backend(load_model(Settings(device="cpu")))

    def resume_with_operators(job_name, operators):
        # The upgrade needs the original operators. Only a current checkpoint has their ids.
        restored = decode_checkpoint(checkpoints[job_name], build_task(job_name).operators_by_id)
        resume_point = ResumePoint(encode_checkpoint(restored.cursor, restored.state), 0, 0.0)
        loop = SourceLoop(build_task(job_name, operators=operators), resume_point)
        steps = [step for step, _ in loop.run_steps(backend)]
        observations = [observation for step in steps for observation in step.observations]
        return observations, [event for step in steps for event in step.events]

    return resume_with_operators


def build_task(job_name, **overrides):
    """Return a fixture job's task, with `overrides` applied to its document."""
    document = JOBS[job_name]["pipeline"] | overrides
    if job_name == "camera":
        # The placeholder URI is invalid, and only the operators are needed.
        document["sources"] = JOBS["split"]["pipeline"]["sources"]
    plan = build_plan(PipelineSpec.model_validate(document), PathResolver(MEDIA_DIRECTORY))
    return plan.tasks["street"]


def collect_tags(value):
    """Return the tags of all records in a result of `checkpoint.loads_raw`."""
    if isinstance(value, RawRecord):
        return {value.tag} | collect_tags(value.fields)
    if isinstance(value, dict):
        return collect_tags(list(value.values()))
    if isinstance(value, list | tuple):
        return set().union(*map(collect_tags, value))
    return set()


def test_fixture_holds_every_released_tag(checkpoints):
    assert checkpoints.keys() == JOBS.keys()
    assert len(RELEASED_TAGS) == 19
    assert collect_tags(list(map(checkpoint.loads_raw, checkpoints.values()))) == RELEASED_TAGS


@pytest.mark.parametrize("job_name", JOBS)
def test_released_checkpoint_decodes(checkpoints, job_name):
    tracker_name = JOBS[job_name]["pipeline"]["tracker"].get("type", "longterm")
    load_model(Settings(tracker_name, "cpu"))
    operators = build_task(job_name).operators_by_id
    restored = decode_checkpoint(checkpoints[job_name], operators)
    assert restored.cursor.position.frame == JOBS[job_name]["frame"]
    scene = checkpoint.loads(restored.state.tracking).scene
    assert scene.targets or scene.pending_starts
    assert list(restored.state.operators) == list(operators)
    for encoded_state in restored.state.operators.values():
        assert isinstance(checkpoint.loads(encoded_state), dict)
    assert decode_checkpoint(encode_checkpoint(restored.cursor, restored.state), {}) == restored


def test_upgrade_replaces_finder_indices_with_ids(checkpoints):
    data = checkpoints["detections"]
    stored_tracks = checkpoint.loads_raw(data).fields["association"].fields["tracks"]
    restored = decode_checkpoint(data, build_task("detections").operators_by_id)
    association = checkpoint.loads_raw(restored.state.tracking).fields["association"]
    tracks = checkpoint.loads(checkpoint.dumps(association)).tracks
    finder_ids = ["detections", "detections#2"]
    assert {track.finder_id for track in tracks.values()} == set(finder_ids)
    for name, track in tracks.items():
        assert track.finder_id == finder_ids[stored_tracks[name].fields["finder"]]


def test_decoder_resumes_without_importing_tracker_classes(checkpoints):
    script = """
import pickle, sys
from followspot.pipeline.stream.loop import SourceLoop
for task, resume_point in pickle.load(sys.stdin.buffer):
    SourceLoop(task, resume_point)
print(*sys.modules)
"""
    resumed_tasks = [
        (build_task(name), ResumePoint(checkpoints[name], 0, 0.0))
        for name in ("split", "siamrpn", "mdnet")
    ]
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, input=pickle.dumps(resumed_tasks)).decode()
    assert "followspot.pipeline.stream.checkpoint_format" in output
    for family in ("longterm", "siamese", "online"):
        assert f"followspot.trackers.{family}" not in output


def test_checkpoint_from_newer_release_is_rejected():
    data = checkpoint.dumps(RawRecord(CHECKPOINT_TAG, {}, CHECKPOINT_VERSION + 1))
    with pytest.raises(RunError, match=f"version {CHECKPOINT_VERSION + 1}, from a newer release"):
        decode_checkpoint(data, {})


def test_operator_ids_have_ordinals_only_among_equals():
    specs = [
        SimpleNamespace(type="line", name="gate"),
        SimpleNamespace(type="detections"),
        SimpleNamespace(type="zone", name="gate"),
        SimpleNamespace(type="line", name="door"),
        SimpleNamespace(type="detections"),
        SimpleNamespace(type="line", name="gate"),
    ]
    assert create_operator_ids(specs) == (
        "line:gate",
        "detections",
        "zone:gate",
        "line:door",
        "detections#2",
        "line#2:gate",
    )


def test_operators_keep_state_when_reordered_or_removed(resume_job):
    operators = JOBS["motion"]["pipeline"]["operators"]
    expected_observations, expected_events = resume_job("motion", operators)
    remaining_operators = [operator for operator in operators if operator.get("name") != "west"]
    observations, events = resume_job("motion", remaining_operators[::-1])
    assert observations == expected_observations
    expected_events = [event for event in expected_events if event.name != "west"]
    assert {"road", "bay", "middle"} <= {event.name for event in expected_events}
    assert sorted(events, key=repr) == sorted(expected_events, key=repr)


def test_targets_keep_their_finder_when_another_is_inserted(resume_job):
    operators = JOBS["detections"]["pipeline"]["operators"]
    expected = resume_job("detections", operators)
    assert resume_job("detections", [MASKED_MOTION, *operators]) == expected


def test_targets_of_removed_finders_end(resume_job):
    observations, events = resume_job("detections", [MASKED_MOTION])
    assert observations == []
    assert [(event.type, event.target) for event in events] == [("ended", "1"), ("ended", "2")]


def test_checkpoint_cursor_ignores_read_ahead():
    local_backend = create_local_backend(load_model(Settings(device="cpu")))

    def track_after_reading_all(config, messages):
        return local_backend(config, list(messages))

    policy = CommitPolicy(checkpoint_interval_seconds=0, commits_each_frame=True)
    loop = SourceLoop(replace(build_task("split"), commit_policy=policy))
    with closing(loop.run_steps(track_after_reading_all)) as steps:
        step, data = next(steps)
    assert decode_checkpoint(data, {}).cursor.position.frame == step.frame.index == 0
