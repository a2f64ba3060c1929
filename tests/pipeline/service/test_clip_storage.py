import asyncio
import gzip
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from followspot.operators.analytics.line import Line
from followspot.operators.base import View
from followspot.operators.clips import files
from followspot.operators.clips.recorder import ClipChunk
from followspot.operators.clips.settings import SECONDS_PER_DAY, ClipSettings
from followspot.operators.sources.camera import Camera
from followspot.pipeline.config.task import Task
from followspot.pipeline.service.clip_storage import ClipWriter
from followspot.pipeline.service.retention import RetentionPolicy, RetentionWorker
from followspot.pipeline.store import clips, jobs, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from tests.pipeline.store.test_migrations import SCHEMA_1_FIXTURE

ORIGIN = 4_000_000_000.0
SEGMENT_BYTES = 200_000


@pytest.fixture
def store(tmp_path):
    """Yield a store that was migrated from schema 1."""
    database_bytes = gzip.decompress((SCHEMA_1_FIXTURE / "followspot.db.gz").read_bytes())
    (tmp_path / "followspot.db").write_bytes(database_bytes)
    with closing(Store(tmp_path)) as store:
        yield store


class StoredCamera:
    """A live source in `store`, whose segments are written as its supervisor would."""

    def __init__(self, store, name, **settings):
        def create_source(db):
            job = jobs.create_job(db, name, name, {}, None, [(name, True)])
            source = sources.get_source(db, job.number, name)
            sources.save_view(db, source.id, View(64, 48, 10, ORIGIN, b""))
            return source

        self.source = asyncio.run(store.run_update(create_source))
        self.task = Task(name, Camera(None), clips=ClipSettings(**settings))
        self.writer = ClipWriter(store, self.source.id)
        self._store = store

    def write_segments(self, *start_times):
        half = bytes(SEGMENT_BYTES // 2)
        for time in start_times:
            chunks = [
                ClipChunk(time, time + 1, 0, half, is_last=False),
                ClipChunk(time, time + 2, len(half), half, is_last=True),
            ]
            batch = ResultBatch(clip_chunks=chunks, last_frame=FrameStamp(0, time))
            asyncio.run(self.writer.store_batch(self.task, batch))

    def list_start_times(self):
        """Return the start times of the files, after checking that the rows agree."""
        paths = list((self._store.path.parent / f"clips/{self.source.id}").glob("*"))
        records = self._store.run_query_blocking(clips.list_oldest_segments, self.source.id)
        sizes = {float(path.stem): path.stat().st_size for path in paths}
        assert {record.start_time: record.byte_count for record in records} == sizes
        return sorted(sizes)


def run_retention(store, age_days, **policy):
    worker = RetentionWorker(store, store.path.parent / "jobs", RetentionPolicy(**policy))
    asyncio.run(worker.run_once(ORIGIN + age_days * SECONDS_PER_DAY))


def test_each_camera_is_bounded_by_its_own_size_and_age(store):
    small = StoredCamera(store, "small", max_gigabytes=0.001)
    short_lived = StoredCamera(store, "short-lived", keep_days=1)
    small.write_segments(*range(0, 80, 10))
    short_lived.write_segments(0, SECONDS_PER_DAY)
    assert small.list_start_times() == [30, 40, 50, 60, 70]

    run_retention(store, age_days=1.5)
    assert short_lived.list_start_times() == [SECONDS_PER_DAY]
    assert len(small.list_start_times()) == 5
    run_retention(store, age_days=1.5, keep_days=1)
    assert small.list_start_times() == []


def test_a_filling_disk_loses_the_oldest_clips_of_any_camera_and_then_new_ones(store, monkeypatch):
    capacity = 3 * SEGMENT_BYTES
    real_usage = shutil.disk_usage(store.path)

    def get_disk_usage(_):
        used_bytes = sum(path.stat().st_size for path in store.path.parent.rglob("*.mp4"))
        free_bytes = files.MAX_RESERVED_BYTES + capacity - used_bytes
        return real_usage._replace(total=10**12, free=free_bytes)

    monkeypatch.setattr(files.shutil, "disk_usage", get_disk_usage)
    first = StoredCamera(store, "first")
    second = StoredCamera(store, "second")
    first.write_segments(0, 20)
    second.write_segments(10, 30, 40)
    assert (first.list_start_times(), second.list_start_times()) == ([20], [30, 40])
    assert second.writer.warnings == ()

    capacity = 0
    second.write_segments(50)
    assert first.list_start_times() == second.list_start_times() == []
    assert second.writer.warnings[0].message == files.DISK_FULL_MESSAGE
    capacity = SEGMENT_BYTES
    second.write_segments(60)
    assert (second.list_start_times(), second.writer.warnings) == ([60], ())


def test_clips_are_deleted_with_their_job_only(store):
    deleted = StoredCamera(store, "deleted")
    kept = StoredCamera(store, "kept")
    deleted.write_segments(0)
    kept.write_segments(0)
    asyncio.run(store.run_update(jobs.mark_job_deleted, deleted.source.job))
    run_retention(store, age_days=0)
    assert (deleted.list_start_times(), kept.list_start_times()) == ([], [0])
    assert store.run_query_blocking(clips.find_config, deleted.source.id) is None


def test_an_event_keeps_the_line_that_it_crossed_after_the_line_is_moved(store):
    camera = StoredCamera(store, "gate")
    for time, x in ((10, 5), (20, 30)):
        line = Line(name="door", points=((x, 0), (x, 48)))
        camera.task = replace(camera.task, operators=(line,))
        camera.write_segments(time)
    configs = [
        store.run_query_blocking(clips.find_config, camera.source.id, t) for t in (5, 19, 20)
    ]
    assert [config.shapes[0].points[0][0] for config in configs] == [5, 5, 30]
