import asyncio
from contextlib import closing

import pytest

from followspot.errors import FieldError
from followspot.pipeline.store import events, jobs
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.filter_validation import check_event_filter
from followspot.types import Event

PLAIN_JOB = 1
PLUGIN_JOB = 2


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A store with a finished job that has a line, and a queued job that has a plugin."""

    def create_jobs(db):
        for operator in ({"type": "line", "name": "door"}, {"type": "radar"}):
            name = operator["type"]
            jobs.create_job(db, name, name, {"operators": [operator]}, None, [("yard/a", False)])
        jobs.end_job(db, PLAIN_JOB, None)
        events.add_event(db, PLUGIN_JOB, 2, Event("speeding", 0, 0))

    with closing(Store(tmp_path_factory.mktemp("store"))) as store:
        asyncio.run(store.run_update(create_jobs))
        yield store


@pytest.mark.parametrize(
    "event_filter",
    [
        EventFilter(PLAIN_JOB, type="dwell", name="door", source="yard", label="bus"),
        EventFilter(PLUGIN_JOB, type="speeding", label="bus"),
        EventFilter(PLUGIN_JOB, type="parked", name="lane", target="future"),
        EventFilter(type="parked", name="door", source="yard/a"),
    ],
)
def test_value_that_could_match_is_accepted(store, event_filter):
    store.run_query_blocking(check_event_filter, event_filter)


@pytest.mark.parametrize(
    ("event_filter", "message"),
    [
        (
            EventFilter(PLAIN_JOB, type="speeding"),
            "unknown event type 'speeding'; allowed: crossed",
        ),
        (EventFilter(PLAIN_JOB, name="gate"), "unknown line or zone 'gate'; allowed: door"),
        (EventFilter(PLAIN_JOB, target="van"), "no target 'van'; allowed: none"),
        (EventFilter(PLAIN_JOB, source="yar"), "no source 'yar'; allowed: yard/a"),
        (EventFilter(PLUGIN_JOB, type="speding"), "allowed: .*speeding"),
        (EventFilter(type="dwel"), "allowed: .*dwell"),
        (EventFilter(source="yard/"), "no job has a source"),
    ],
)
def test_value_that_cannot_match_is_rejected(store, event_filter, message):
    with pytest.raises(FieldError, match=message):
        store.run_query_blocking(check_event_filter, event_filter)
