"""Checks that event queries return the right events, in a number of steps linear in the result."""

import asyncio
from contextlib import closing, contextmanager
from itertools import product

import pytest

from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.store import events, jobs, rows, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import MAX_MERGED_SOURCES, EventFilter
from followspot.pipeline.store.event_histogram import count_events
from followspot.types import Event, Observation
from tests.helpers.store_factory import ORIGIN

PAGE_SIZE = 10
SMALL_FRAME_COUNT = 30
SOURCE_NAMES = ("gate", "gate-2", "yard/a.mp4", "yard/b.mp4")
UTC_RANGE = {"since": TimeBound(ORIGIN + 2, True), "until": TimeBound(ORIGIN + 1e6, True)}
CONDITIONS = (
    {},
    {"type": "crossed", "name": "door"},
    {"target": "1"},
    {"label": "car"},
    {"label": ""},
    {"since": TimeBound(2), "until": TimeBound(1e6)},
    UTC_RANGE,
)


def fill_store(db, frame_count):
    """Store two jobs with interleaved sources. Only those of the first job have `utc`."""
    for job_id in ("dated", "undated"):
        job = jobs.create_job(db, job_id, job_id, {}, None, product(SOURCE_NAMES, [False]))
        for frame, source in product(range(frame_count), sources.list_sources(db, job.number)):
            utc = ORIGIN + frame if job_id == "dated" else None
            label = "car" if frame % 2 else None
            observation = Observation(frame, frame, str(frame % 2), None, 0, utc, label)
            rows.add_rows(db, source.id, [observation])
            event = Event.of("crossed", observation, (0, 0), "door")
            events.add_event(db, job.number, source.id, event)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Two stores, of which the second has 10 times as many rows and events."""
    with (
        closing(Store(tmp_path_factory.mktemp("small"))) as small_store,
        closing(Store(tmp_path_factory.mktemp("large"))) as large_store,
    ):
        asyncio.run(small_store.run_update(fill_store, SMALL_FRAME_COUNT))
        asyncio.run(large_store.run_update(fill_store, 10 * SMALL_FRAME_COUNT))
        yield small_store, large_store


@contextmanager
def count_steps(db):
    """Yield a list that gains one item for every 10 steps of SQLite's virtual machine."""
    samples = []
    db.set_progress_handler(lambda: samples.append(None), 10)
    yield samples
    db.set_progress_handler(None, 0)


def export_records(db, read_page):
    """Return every record that `read_page(db, after)` returns, and the cost of reading them."""
    records = []
    with count_steps(db) as samples:
        while page := read_page(db, records[-1].key if records else None):
            records += page
    return records, len(samples)


def matches_filter(record, event_filter):
    event = record.event

    def is_within(bound, compare):
        value = event.utc if bound and bound.is_utc else event.time
        return bound is None or (value is not None and compare(value, bound.seconds))

    return (
        record.job == {None: record.job, 1: "dated", 2: "undated"}[event_filter.job]
        and event_filter.source in (None, record.source, record.source.partition("/")[0])
        and event_filter.target in (None, event.target)
        and event_filter.label in (None, event.label or "")
        and is_within(event_filter.since, lambda value, since: value >= since)
        and is_within(event_filter.until, lambda value, until: value <= until)
    )


@pytest.mark.parametrize("max_merged_sources", [1, MAX_MERGED_SOURCES])
@pytest.mark.parametrize("job_number", [None, 1])
@pytest.mark.parametrize("source_name", [None, "gate", "yard"])
def test_event_export_is_correct_and_linear(
    stores, monkeypatch, max_merged_sources, job_number, source_name
):
    monkeypatch.setattr(
        "followspot.pipeline.store.event_filter.MAX_MERGED_SOURCES", max_merged_sources
    )
    all_records = stores[0].run_query_blocking(events.list_events, EventFilter(), None, 10**6)
    all_records.sort(key=lambda record: record.key.id if job_number else record.key)
    for conditions, newest_first in product(CONDITIONS, [False, True]):
        event_filter = EventFilter(job_number, source_name, **conditions)

        def read_page(db, after, event_filter=event_filter, newest_first=newest_first):
            return events.list_events(db, event_filter, after, PAGE_SIZE, newest_first)

        (records, small_cost), (_, large_cost) = (
            store.run_query_blocking(export_records, read_page) for store in stores
        )
        expected = [record for record in all_records if matches_filter(record, event_filter)]
        assert records == (expected[::-1] if newest_first else expected), event_filter
        assert large_cost < 12 * small_cost, event_filter
        counts = stores[0].run_query_blocking(count_events, event_filter, 60)
        dated_count = sum(record.job == "dated" for record in expected)
        assert sum(count.count for count in counts) == dated_count, event_filter


def test_export_of_one_source_does_not_read_the_others(stores):
    def measure_cost(source_name):
        def read_page(db, after):
            return events.list_events(db, EventFilter(1, source_name), after, 1000)

        return stores[1].run_query_blocking(export_records, read_page)[1]

    assert measure_cost("gate") < 1.4 * measure_cost(None) / len(SOURCE_NAMES)


@pytest.mark.parametrize(
    "row_filter", [rows.RowFilter(), rows.RowFilter("1"), rows.RowFilter(since=TimeBound(2))]
)
def test_row_export_is_linear(stores, row_filter):
    def read_page(db, after):
        return rows.list_rows(db, sources.list_sources(db, 1), row_filter, after, PAGE_SIZE)

    small_cost, large_cost = (
        store.run_query_blocking(export_records, read_page)[1] for store in stores
    )
    assert large_cost < 12 * small_cost
