"""Corrections of generated tracks, in process: events, undo, restarts and anomalies."""

import asyncio
import random
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

import numpy as np
import pytest

from followspot.errors import ConflictError, InputError
from followspot.frame import Frame
from followspot.operators.analytics.line import Line
from followspot.operators.analytics.zone import Zone
from followspot.operators.base import Analytic, View
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.distributed import recording_tasks
from followspot.pipeline.service.corrections import anomalies
from followspot.pipeline.service.corrections.event_replay import Replay, get_event_key
from followspot.pipeline.service.corrections.manager import CorrectionManager
from followspot.pipeline.service.corrections.planning import CorrectionPlanner
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import (
    corrections,
    edits,
    events,
    jobs,
    pruning,
    results,
    sources,
    targets,
)
from followspot.pipeline.store.corrections import CorrectionRequest
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from followspot.types import Box, Event, Observation
from tests.helpers.store_factory import list_observations

FPS = 2
FRAME_COUNT = 400
SHAPES = (
    Line(name="gate", points=[(100, 0), (100, 200)]),
    Zone(name="bay", points=[(60, 0), (160, 0), (160, 200), (60, 200)], dwell_seconds=20),
)
RESULT_TABLES = ("rows", "events", "pictures", "targets")


@dataclass(frozen=True, kw_only=True)
class Meeting(Analytic):
    """A plugin that compares targets, and reads the frame."""

    def observe(self, state, frame, observations):
        boxes = [row.box for row in observations if row.box]
        if len(boxes) > 1 and frame.planes[0].any() and frame.index % 50 == 0:
            yield Event("met", frame.index, frame.time, detail=str(len(boxes)))


def create_frame(index):
    return Frame(index, index / FPS, (np.ones((200, 200, 3), np.uint8),))


def generate_track(name, rng, first_frame, last_frame):
    """Return a random walk that pauses, also on the line, and is lost for up to 20 seconds."""
    x = rng.randrange(180)
    rows = []
    while (frame := first_frame + len(rows)) <= last_frame:
        step = rng.choice([-6, -2, 0, 0, 2, 6])
        is_lost = bool(rows) and rng.random() < 0.2
        for index in range(frame, min(frame + rng.randrange(1, 40), last_frame + 1)):
            x = min(max(x + step, 0), 180)
            box = None if is_lost else Box(x + 0.5, 50, 20, 20)
            rows.append(Observation(index, index / FPS, name, box, 0.0 if is_lost else 0.9))
    return rows


def compute_events(rows, analytics):
    """Return the events of one pass over all of `rows`."""
    replay = Replay(analytics)
    last_frames = {row.target: row.frame for row in rows}
    for index, group in groupby(rows, attrgetter("frame")):
        replay.observe_rows(create_frame(index), list(group))
        replay.end_targets(name for name, last in last_frames.items() if last > index)
    return replay.events


class StoredJob:
    """A finished job whose tracker follows a random path of its own from each keyframe."""

    def __init__(self, store, rows, analytics=SHAPES, document=None):
        self.store = store
        self.task = Task("a", Recording(()), operators=analytics)
        self.job = self.run_update(
            jobs.create_job, "id", "job", document or {}, None, [("a", False)]
        )
        (source,) = store.run_query_blocking(sources.list_sources, self.job.number)
        rows = sorted(rows, key=attrgetter("frame"))
        batch = ResultBatch(rows, compute_events(rows, analytics), frame_count=FRAME_COUNT)
        batch.view = View(200, 200, FPS, None, b"still")
        batch.last_frame = FrameStamp(FRAME_COUNT - 1, (FRAME_COUNT - 1) / FPS)
        self.run_update(results.commit_results, self.job.number, source.id, batch)
        self.run_update(sources.end_source, source.id, "succeeded", None)
        self.run_update(jobs.end_job, self.job.number, None)
        (self.source,) = store.run_query_blocking(sources.list_sources, self.job.number)

    def run_update(self, update, *arguments):
        return asyncio.run(self.store.run_update(update, *arguments))

    def run_task(self, function, *arguments):
        if function is recording_tasks.read_frames:
            yield from map(create_frame, range(FRAME_COUNT))
        elif function is recording_tasks.encode_thumbnails:
            yield from [b"image"] * len(arguments[0])
        else:
            start, bound = arguments
            is_forward = function is recording_tasks.track_forward
            indices = range(start.frame, bound) if is_forward else range(start.frame, bound - 1, -1)
            stored = {row.frame: row for row in self.list_rows() if row.target == start.target}
            path = generate_track(start.target, random.Random(start.frame), 0, 30)
            for offset, index in enumerate(indices):
                row = path[offset] if offset < len(path) else stored.get(index, path[-1])
                yield row._replace(frame=index, time=index / FPS)

    def apply_request(self, request):
        planner = CorrectionPlanner(self.store, self.source, self.task, self.run_task)
        change = planner.plan_change(request)
        correction_id = self.run_update(corrections.add_correction, self.source.id, request)
        record = self.store.run_query_blocking(corrections.get_correction, 1, correction_id)
        self.run_update(edits.apply_correction, self.source, record, change, ())
        return correction_id

    def list_rows(self):
        return self.store.run_query_blocking(list_observations)

    def dump_tables(self, table_names=RESULT_TABLES):
        def read_tables(db):
            return [list(map(tuple, db.execute(f"SELECT * FROM {name}"))) for name in table_names]

        return self.store.run_query_blocking(read_tables)

    def assert_events_follow_rows(self):
        def describe_events(items):
            return sorted(
                repr((get_event_key(item), round(item.x or 0, 2), item.seconds)) for item in items
            )

        records = self.store.run_query_blocking(events.list_events, EventFilter(1), None, 10**6)
        expected = compute_events(self.list_rows(), self.task.operators)
        assert describe_events(record.event for record in records) == describe_events(expected)


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path, reserves_space=False)) as store:
        yield store


def generate_rows(rng):
    lifetimes = {"1": (0, FRAME_COUNT - 1), "2": (20, 180), "3": (220, 390), "4": (100, 300)}
    return [row for name, ends in lifetimes.items() for row in generate_track(name, rng, *ends)]


def generate_request(rng, names):
    target, other = rng.sample(names, 2)
    frame = rng.randrange(FRAME_COUNT)
    name = f"new {rng.random()}"
    box = Box(5, 5, 20, 20)
    return rng.choice(
        [
            CorrectionRequest("keyframe", target, frame),
            CorrectionRequest("keyframe", target, frame, box),
            CorrectionRequest("keyframe", target, frame, box, tracks_backward=True),
            CorrectionRequest("keyframe", name, frame, box, creates_target=True),
            CorrectionRequest("split", target, frame, name=name),
            CorrectionRequest("merge", target, other=other),
            CorrectionRequest("rename", target, name=name),
            CorrectionRequest("delete", target),
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_events_equal_a_full_replay_and_undo_restores_all(store, seed):
    rng = random.Random(seed)
    job = StoredJob(store, generate_rows(rng), SHAPES if seed else (*SHAPES, Meeting()))
    history = []
    for _ in range(8):
        names = store.run_query_blocking(targets.list_target_names, job.source.id, 100)
        if len(names) < 2:
            break
        tables = job.dump_tables()
        with suppress(InputError):
            history.append((job.apply_request(generate_request(rng, names)), tables))
        job.assert_events_follow_rows()
    assert len(history) > 2
    for correction_id, tables in reversed(history):
        job.run_update(edits.undo_correction, 1, correction_id)
        assert job.dump_tables() == tables


def test_target_that_stands_on_a_line_keeps_the_side_that_it_came_from(store):
    centers = [120.5] * 10 + [97.5] * (FRAME_COUNT - 10)
    rows = [
        Observation(index, index / FPS, "1", Box(center - 10, 50, 20, 20), 0.9)
        for index, center in enumerate(centers)
    ]
    later_rows = [row._replace(target="2", box=rows[0].box) for row in rows[200:]]
    job = StoredJob(store, rows[:200] + later_rows)
    job.apply_request(CorrectionRequest("merge", "1", other="2"))
    job.assert_events_follow_rows()


@pytest.mark.parametrize("last_box", [None, Box(0, 50, 20, 20), Box(120, 50, 20, 20)])
def test_long_visit_is_updated_without_replaying_it(store, monkeypatch, last_box):
    """The visit ends by a loss, by leaving, or with the target. A keyframe moves its entry."""
    boxes = [Box(120, 50, 20, 20)] * 350 + [last_box] * 50
    rows = [Observation(index, index / FPS, "1", box, 0.9) for index, box in enumerate(boxes)]
    job = StoredJob(store, rows, (replace(SHAPES[1], dwell_seconds=60),))

    def track_outside_once(function, *arguments):
        if function is recording_tasks.encode_thumbnails:
            yield from [b"image"] * len(arguments[0])
            return
        yield rows[10]._replace(box=arguments[0].box)
        yield from rows[11:] if function is recording_tasks.track_forward else rows[9::-1]

    observed_frames = []
    observe_rows = Replay.observe_rows
    with monkeypatch.context() as patch:
        patch.setattr(
            Replay,
            "observe_rows",
            lambda self, frame, rows: (
                observed_frames.append(frame.index) or observe_rows(self, frame, rows)
            ),
        )
        job.run_task = track_outside_once
        job.apply_request(CorrectionRequest("keyframe", "1", 10, Box(0, 50, 20, 20)))
    assert max(observed_frames) < 60
    job.assert_events_follow_rows()


def test_interrupted_transaction_changes_nothing(store, monkeypatch):
    job = StoredJob(store, generate_rows(random.Random(0)))
    tables = job.dump_tables()
    monkeypatch.setattr(edits.revisions, "increment_revision", None)
    with pytest.raises(TypeError):
        job.apply_request(CorrectionRequest("merge", "2", other="3"))
    assert job.dump_tables() == tables


def test_restart_applies_pending_corrections_and_rewrites_files(store, tmp_path, clip):
    document = {
        "sources": [{"name": "a", "uri": clip.name}],
        "sinks": [{"type": "csv", "path": "rows.csv"}],
    }
    job = StoredJob(store, generate_rows(random.Random(0)), document=document)
    job.apply_request(CorrectionRequest("delete", "4"))
    for name in ("missing", "1"):
        request = CorrectionRequest("rename", name, name="van")
        last_id = job.run_update(corrections.add_correction, job.source.id, request)
    path = tmp_path / "jobs" / "id" / "rows.csv"

    async def restart_service():
        manager = CorrectionManager(store, None, Workspace(tmp_path, clip.parent), None, {})
        await manager.resume_corrections()
        request = CorrectionRequest("rename", "2", name="car")
        await manager.submit_correction(job.job, job.source, request, wait_seconds=30)
        await manager.files.wait_for_files("id", path)
        await manager.suspend_corrections()

    asyncio.run(restart_service())
    assert {line.split(",")[3] for line in path.read_text().splitlines()[1:]} == {"van", "car", "3"}
    assert store.run_query_blocking(corrections.get_correction, 1, last_id - 1).state == "failed"
    assert store.run_query_blocking(corrections.list_unfinished_sources) == []


def test_downsampled_rows_allow_only_renames_and_deletions(store):
    job = StoredJob(store, generate_rows(random.Random(0)))
    job.run_update(pruning.downsample_rows, job.source.id, None, 5.0)
    with pytest.raises(ConflictError, match="downsampled"):
        job.apply_request(CorrectionRequest("split", "1", 50, name="new"))
    job.apply_request(CorrectionRequest("delete", "1"))
    assert "1" not in {row.target for row in job.list_rows()}


def test_purging_a_job_deletes_its_corrections(store):
    job = StoredJob(store, generate_rows(random.Random(0)))
    job.apply_request(CorrectionRequest("keyframe", "1", 50))
    table_names = ("corrections", "undo_records", "revisions", "keyframes")
    assert all(job.dump_tables(table_names))
    while job.run_update(pruning.purge_job, 1):
        pass
    assert not any(job.dump_tables(table_names))


def test_anomalies_are_found_once_across_pages(store, monkeypatch):
    rows = []
    for index in range(60):
        box = None if 40 <= index < 46 else Box(3 * index, 50, 20, 20)
        rows.append(Observation(index, index / FPS, "1", box, 0.1 if index in (5, 7) else 0.9))
        rows.append(Observation(index, index / FPS, "2", Box(60, 52, 20, 20), 0.9))
    job = StoredJob(store, rows)
    for max_rows in (1000, 14):
        monkeypatch.setattr(anomalies, "MAX_SCANNED_ROWS", max_rows)
        page = anomalies.AnomalyPage([], 0.0)
        all_anomalies = []
        while page.next_time is not None:
            page = anomalies.scan_anomalies(store, job.source, page.next_time)
            all_anomalies += page.anomalies
        assert [
            (item.type, item.row.target, item.other, item.row.frame) for item in all_anomalies
        ] == [
            ("low_score", "1", None, 5),
            ("close_pass", "1", "2", 20),
            ("redetection", "1", None, 46),
        ]
