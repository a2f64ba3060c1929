"""A camera's rows in the store: their retention, and the queries of a long history."""

import asyncio
from contextlib import closing

import pytest

from followspot.operators.base import View
from followspot.pipeline.config.camera import build_camera_document
from followspot.pipeline.service.retention import SECONDS_PER_DAY
from followspot.pipeline.store import cameras, events, results
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from followspot.types import Event
from tests.helpers.store_factory import ORIGIN
from tests.pipeline.store.test_pruning import run_retention

SETTINGS = {"name": "gate", "uri": "rtsp://camera/stream"}
EVENT_COUNT = 2000


@pytest.fixture
def camera(tmp_path):
    """Store a camera that has had one event each second, and return its record."""
    stored_events = [
        Event("crossed", index, index, ORIGIN + index, "1", name="door", label="person")
        for index in range(EVENT_COUNT)
    ]
    batch = ResultBatch(
        events=stored_events,
        view=View(640, 360, 1, ORIGIN, b""),
        last_frame=FrameStamp(EVENT_COUNT, EVENT_COUNT),
    )
    with closing(Store(tmp_path)) as store:
        document = build_camera_document(SETTINGS)
        record = asyncio.run(store.run_update(cameras.create_camera, "id", SETTINGS, document))
        asyncio.run(store.run_update(results.commit_results, record.job, record.source, batch))
    return record


def test_retention_deletes_old_events_but_never_the_camera(tmp_path, camera):
    _, records = run_retention(tmp_path, ORIGIN + SECONDS_PER_DAY + 1500, keep_days=1)
    assert [record.event.time for record in records] == list(range(1500, EVENT_COUNT))
    _, records = run_retention(tmp_path, ORIGIN + 9999 * SECONDS_PER_DAY, keep_days=1)
    assert records == []
    with closing(Store(tmp_path)) as store:
        assert store.run_query_blocking(cameras.list_cameras) == [camera]


def test_deleted_camera_is_purged(tmp_path, camera):
    with closing(Store(tmp_path)) as store:
        asyncio.run(store.run_update(cameras.delete_camera, camera))
    run_retention(tmp_path, ORIGIN)
    with closing(Store(tmp_path)) as store:
        for table_name in ("cameras", "jobs", "documents", "sources", "events", "stills"):
            query = f"SELECT * FROM {table_name}"
            assert not store.run_query_blocking(
                lambda db, query: db.execute(query).fetchall(), query
            )


@pytest.mark.parametrize("condition", [{"type": "gap"}, {"name": "new"}, {"label": "bus"}])
def test_filter_with_no_match_does_not_read_the_history(tmp_path, camera, condition):
    def count_instructions(db):
        instructions = []
        db.set_progress_handler(lambda: instructions.append(1), 1)
        event_filter = EventFilter(source_ids=(camera.source,), **condition)
        assert events.list_events(db, event_filter, None, 10, newest_first=True) == []
        return len(instructions)

    with closing(Store(tmp_path)) as store:
        assert store.run_query_blocking(count_instructions) < EVENT_COUNT
