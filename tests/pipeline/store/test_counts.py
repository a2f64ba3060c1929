"""The table of counts from the store: rollups, coverage, expiry and repeated analyses."""

import csv
import gzip
import random
import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import pairwise
from types import SimpleNamespace

import pytest

from followspot import Line, Zone
from followspot.errors import FieldError
from followspot.operators.base import Step, View
from followspot.operators.counts.intervals import parse_interval
from followspot.operators.counts.table import COUNT_TABLE
from followspot.operators.coverage import CountSetup, CoverageSpan, Series
from followspot.operators.sinks.counts import Counts
from followspot.pipeline.store import counts, events, jobs, pruning, results, rollups, sources
from followspot.pipeline.store.counts import CountQuery
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.migrations import apply_migrations
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from followspot.types import Event
from tests.pipeline.store.test_migrations import SCHEMA_1_FIXTURE

HOUR = 3600
ORIGIN = datetime.fromisoformat("2027-10-30T22:00:00+02:00").timestamp()
"""In Paris, clocks go back five hours later."""
DOOR = Line(name="door", points=[(5, 0), (5, 9)], direction_names={"rightward": "in"})
YARD = Zone(name="yard", points=[(0, 0), (9, 0), (9, 9)])


def create_setup(*shapes, camera_fingerprint=None):
    series = [Series("started"), *(item for shape in shapes for item in shape.list_series())]
    return CountSetup("Europe/Paris", tuple(series), camera_fingerprint)


def open_database(path):
    db = sqlite3.connect(path, isolation_level=None)
    db.row_factory = sqlite3.Row
    apply_migrations(db)
    return closing(db)


@pytest.fixture
def db():
    with open_database(":memory:") as db:
        yield db


class Analysis:
    """A job with one source, to which a test commits video."""

    def __init__(self, db, name="gate", live=False, origin=ORIGIN, setup=None, identity=None):
        self.db = db
        self.origin = origin
        self.setup = setup or create_setup(DOOR, YARD)
        self.steps = []
        job_id = str(db.execute("SELECT count(*) FROM jobs").fetchone()[0])
        self.job = jobs.create_job(db, job_id, name, {}, None, [(name, live)]).number
        self.source = sources.get_source(db, self.job, None).id
        sources.save_view(db, self.source, View(9, 9, 10, origin, b""))
        sources.save_identity(db, self.source, identity)

    def create_event(self, time, type="crossed", name="door", target="1", label=None):
        detail = "in" if type == "crossed" else None
        utc = self.origin and self.origin + time
        return Event(type, 0, time, utc, target, name=name, detail=detail, label=label)

    def commit_span(self, start, end, *new_events):
        """Commit the video from `start` to `end`. A number is a crossing at that time."""
        batch = ResultBatch(
            events=[
                item if isinstance(item, Event) else self.create_event(item) for item in new_events
            ],
            coverage=[CoverageSpan(start, end, self.origin, self.setup)],
            last_frame=FrameStamp(0, end),
        )
        results.commit_results(self.db, self.job, self.source, batch)
        frame = SimpleNamespace(time=end)
        self.steps.append(Step(frame, [], batch.events, None, tuple(batch.coverage)))
        return self

    def expire_events(self, before):
        while pruning.delete_expired(self.db, self.source, before):
            pass


def list_rows(db, interval="hour", type=None, label=None, job=None, now=0.0, **fields):
    event_filter = EventFilter(job=job, type=type, label=label)
    query = CountQuery(parse_interval(interval), now, event_filter, **fields)
    return counts.list_count_rows(db, query)


def list_entries(db, interval="hour", **fields):
    """Return the counts of the door's direction `in`."""
    return [row.count for row in list_rows(db, interval, **fields) if row.direction == "in"]


def test_zeros_are_listed_and_time_without_video_is_marked(db):
    Analysis(db).commit_span(0, 1.5 * HOUR, 10, 20).commit_span(3 * HOUR, 6 * HOUR, 5 * HOUR)
    rows = [row for row in list_rows(db) if row.direction == "in"]
    assert [(row.start[11:], row.count, row.coverage) for row in rows] == [
        ("22:00:00+02:00", 2, 1),
        ("23:00:00+02:00", 0, 0.5),
        ("00:00:00+02:00", None, 0),
        ("01:00:00+02:00", 0, 1),
        ("02:00:00+02:00", 0, 1),
        ("02:00:00+01:00", 1, 1),
    ]
    assert {row.count for row in list_rows(db) if row.direction == "leftward"} == {0, None}


def test_line_is_not_zero_before_it_was_drawn(db):
    camera = Analysis(db, setup=create_setup(YARD)).commit_span(0, HOUR)
    camera.setup = create_setup(DOOR)
    camera.commit_span(HOUR, 2 * HOUR)
    assert list_entries(db) == [None, 0]
    assert [row.count for row in list_rows(db, type="enter")] == [0, None]


def test_running_camera_is_listed_until_now(db):
    Analysis(db, live=True).commit_span(0, HOUR, 10)
    now = ORIGIN + 2.5 * HOUR
    assert list_entries(db, now=now) == [1, None, None]
    assert list_entries(db, now=now, last=2) == [None, None]
    assert list_entries(db, now=now, since=datetime(2027, 10, 30, 21)) == [None, 1, None, None]
    assert list_entries(db, now=now, until=datetime(2027, 10, 30, 23)) == [1]
    assert list_entries(db, "day", now=now, until=datetime(2028, 1, 1)) == [1, None]


def test_counts_are_split_by_label(db):
    analysis = Analysis(db)
    labels = ["car", "car", "bus", None]
    analysis.commit_span(0, HOUR, *(analysis.create_event(9, label=label) for label in labels))
    rows = list_rows(db, type="crossed")
    assert [(row.direction, row.label, row.count) for row in rows] == [
        ("in", None, 1),
        ("in", "bus", 1),
        ("in", "car", 2),
        ("leftward", None, 0),
        ("leftward", "bus", 0),
        ("leftward", "car", 0),
    ]
    assert list_entries(db, by_label=False) == [4]
    assert list_entries(db, label="car") == [2]
    assert list_entries(db, label="") == [1]
    assert list_entries(db, label="van") == [0]


def test_occupancy_is_measured_over_the_time_with_video(db):
    analysis = Analysis(db)
    visit_events = [
        analysis.create_event(time, event_type, "yard", target)
        for time, event_type, target in [(1800, "enter", "1"), (2700, "enter", "2")]
    ]
    analysis.commit_span(
        0, 1.5 * HOUR, *visit_events, analysis.create_event(HOUR, "exit", "yard", "2")
    )
    analysis.commit_span(3 * HOUR, 4 * HOUR, analysis.create_event(3.25 * HOUR, "exit", "yard"))
    rows = list_rows(db, type="occupancy")
    expected = [(2, 0.75), (1, 1), (None, None), (1, 0.25)]
    assert [(row.count, row.mean_occupancy) for row in rows] == expected


def test_video_without_a_date_is_counted_in_its_own_time(db):
    job = Analysis(db, origin=None).commit_span(0, 150, 10, 130).job
    rows = [row for row in list_rows(db, "minute", job=job) if row.direction == "in"]
    expected = [(0, 1, 1), (60, 0, 1), (120, 1, 0.5)]
    assert [(row.start, row.count, row.coverage) for row in rows] == expected
    assert list_rows(db) == []


@pytest.mark.parametrize(
    ("first", "second", "expected_total"),
    [
        ({}, {}, 3),
        ({"identity": "a"}, {"identity": "a", "name": "renamed"}, 3),
        ({"identity": "a"}, {"identity": "b", "name": "other"}, 4),
        ({"live": True}, {}, 3),
        ({"setup": create_setup(DOOR, camera_fingerprint="a"), "live": True},) * 2 + (3,),
        (
            {"setup": create_setup(DOOR, camera_fingerprint="a"), "live": True},
            {"setup": create_setup(DOOR, camera_fingerprint="b"), "live": True},
            4,
        ),
    ],
)
def test_video_that_is_analysed_twice_counts_once(db, first, second, expected_total):
    first_job = Analysis(db, **first).commit_span(0, 1000, 10, 555.5).job
    Analysis(db, origin=ORIGIN + 555.5, **second).commit_span(0, 4000, 0, 3500)
    assert sum(filter(None, list_entries(db))) == expected_total
    histogram = counts.list_event_counts(db, EventFilter(), HOUR)
    assert sum(item.count for item in histogram) == expected_total
    assert list_entries(db, job=first_job) == [2]


@pytest.mark.parametrize(
    ("camera", "start", "expected"), [("a", 90, [2, 1]), ("a", 99, [2, 2]), ("b", 90, [2, 2])]
)
def test_overlap_of_one_cameras_files_counts_once(db, camera, start, expected):
    job = jobs.create_job(db, "job", "job", {}, None, [("cam/1", False), ("cam/2", False)]).number
    files = [("a", ORIGIN, (5, 99.5)), (camera, ORIGIN + start, (0.5, 50))]
    for source, (fingerprint, origin, times) in zip(
        sources.list_sources(db, job), files, strict=True
    ):
        sources.save_view(db, source.id, View(9, 9, 10, origin, b""))
        batch = ResultBatch(
            events=[
                Event("crossed", 0, time, origin + time, name="door", detail="in") for time in times
            ],
            coverage=[
                CoverageSpan(0, 100, origin, create_setup(DOOR, camera_fingerprint=fingerprint))
            ],
            last_frame=FrameStamp(0, 100),
        )
        results.commit_results(db, job, source.id, batch)
    assert list_entries(db, job=job) == list_entries(db) == expected


def test_later_analysis_replaces_only_its_own_shapes_while_its_job_exists(db):
    first = Analysis(db)
    first.commit_span(0, HOUR, 10, 20, first.create_event(30, "enter", "yard"))
    second = Analysis(db, setup=create_setup(DOOR)).commit_span(0, HOUR, 10)
    assert list_entries(db) == [1]
    assert [row.count for row in list_rows(db, type="enter")] == [1]
    jobs.mark_job_deleted(db, second.job)
    while pruning.purge_job(db, second.job):
        pass
    assert list_entries(db) == [2]
    for table_name in ("coverage", "rollups", "rollup_marks"):
        query = f"SELECT DISTINCT source FROM {table_name}"
        assert [source for (source,) in db.execute(query)] == [first.source]


def test_counts_outlive_their_events(db):
    camera = Analysis(db, live=True)
    camera.commit_span(0, 2 * HOUR, 10, camera.create_event(20, "enter", "yard"), HOUR + 10)
    expected = list_rows(db)
    camera.expire_events(HOUR + 100)
    assert events.list_events(db, EventFilter(), None, 10) == []
    assert list_rows(db) == expected
    assert list_entries(db, "10min") == [None] * 7 + [0] * 5
    assert rollups.list_unexpired_spans(db, camera.source)[0].start == HOUR + 900

    # After a long outage, a visit ends at its last row, whose events have expired.
    camera.expire_events(9 * HOUR)
    camera.commit_span(9 * HOUR, 10 * HOUR, camera.create_event(2 * HOUR - 1, "exit", "yard"))
    assert list_rows(db, type="occupancy")[-1].count == 0


def test_table_size_is_limited(db):
    Analysis(db).commit_span(0, 24 * HOUR)
    with pytest.raises(FieldError, match="over 200000 rows"):
        list_rows(db, "1s")


def commit_random_history(analysis, rng, after_commit=lambda end: None):
    """Commit 30 hours with outages, and return the events."""
    all_events = []
    inside_targets = set()
    for start, end in pairwise([0, *sorted(rng.sample(range(1, 30 * HOUR), 60)), 30 * HOUR]):
        if start and rng.random() < 0.2:
            continue
        new_events = []
        for time in sorted(rng.randrange(start, end) for _ in range(4)):
            target = rng.choice("abc")
            label = rng.choice(["car", "bus"])
            event_type = "exit" if target in inside_targets else "enter"
            inside_targets ^= {target}
            new_events.append(analysis.create_event(time, event_type, "yard", target, label))
            new_events.append(analysis.create_event(time, label=label))
        analysis.commit_span(start, end, *new_events)
        after_commit(end)
        all_events += new_events
    return all_events


def assert_same_rows(rows, expected_rows):
    assert [row._replace(mean_occupancy=None) for row in rows] == [
        row._replace(mean_occupancy=None) for row in expected_rows
    ]
    expected_means = [row.mean_occupancy for row in expected_rows]
    assert [row.mean_occupancy for row in rows] == pytest.approx(expected_means, abs=0.0011)


@pytest.mark.parametrize("seed", range(3))
def test_rollup_follows_edits_of_events(db, seed):
    rng = random.Random(seed)
    analysis = Analysis(db)
    commit_random_history(analysis, rng)
    for _ in range(3):
        event_ids = [event_id for (event_id,) in db.execute("SELECT id FROM events")]
        events.delete_events(db, rng.sample(event_ids, 2))
        events.add_event(
            db, analysis.job, analysis.source, analysis.create_event(rng.random() * 9e4)
        )
        db.execute("UPDATE events SET target = 'z' WHERE id = ?", [rng.choice(event_ids)])
        rollups.advance_rollup(db, analysis.source, ORIGIN + rng.random() * 30 * HOUR)
    while rollups.advance_rollup(db, analysis.source, ORIGIN + 29.1 * HOUR):
        pass
    rolled_rows = list_rows(db)
    db.executescript("DELETE FROM rollups; DELETE FROM rollup_marks; DELETE FROM open_visits")
    assert_same_rows(rolled_rows, list_rows(db))


@pytest.mark.parametrize(("seed", "retention_seconds"), [(0, 0), (1, 100), (2, 5 * HOUR)])
def test_expiry_changes_no_count(db, seed, retention_seconds):
    all_events = commit_random_history(Analysis(db, live=True), random.Random(seed))
    assert sum(filter(None, list_entries(db))) == len(all_events) / 2
    with open_database(":memory:") as other_db:
        camera = Analysis(other_db, live=True)
        commit_random_history(
            camera, random.Random(seed), lambda end: camera.expire_events(end - retention_seconds)
        )
        assert_same_rows(list_rows(other_db), list_rows(db))


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("interval", ["10min", "hour", "day"])
def test_sink_writes_the_same_table(db, tmp_path, interval, live):
    analysis = Analysis(db)
    commit_random_history(analysis, random.Random(0))
    path = tmp_path / "counts.csv"
    sink = Counts(path=path.name, interval=interval, by_label=False)
    with sink.writer(path, "gate", live) as write_step:
        for step in analysis.steps:
            write_step(step)
        assert (path.read_text().count("\n") > 1) == live
    rows = list_rows(db, interval, by_label=False)
    expected_cells = [
        ["" if cell is None else str(cell) for cell in cells]
        for cells in [COUNT_TABLE.column_names, *COUNT_TABLE.format_csv_rows(rows)]
    ]
    assert list(csv.reader(path.read_text().splitlines())) == expected_cells


def test_schema_1_sources_get_their_coverage(tmp_path):
    path = tmp_path / "followspot.db"
    path.write_bytes(gzip.decompress((SCHEMA_1_FIXTURE / "followspot.db.gz").read_bytes()))
    with closing(sqlite3.connect(path, isolation_level=None)) as old_db:
        old_db.executescript(
            "UPDATE sources SET time = 299.9, fps = 10; "
            "INSERT INTO events (job, source, type, frame, time, utc, name, detail, seconds) "
            "VALUES (1, 1, 'gap', 0, 210, 0, NULL, NULL, 120), "
            "(1, 1, 'crossed', 0, 70, 0, 'door', 'upward', NULL); "
            "UPDATE events SET utc = time + (SELECT coalesce(origin, -events.time) FROM sources)"
        )
    with open_database(path) as db:
        rows = list_rows(db, "minute", job=1)
    assert [row.coverage for row in rows if row.type == "started"] == [1, 0.5, 0, 0.5, 1]
    assert [row.count for row in rows if row.name == "door"] == [0, 1, None, 0, 0]
