import asyncio
import gzip
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from followspot import Observation
from followspot.pipeline.store import deliveries, events, rows, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.migrations import apply_migrations
from tests.pipeline.stream.release_fixture import FIXTURE_DIRECTORY

SCHEMA_1_FIXTURE = Path(__file__).parents[2] / "fixtures/store-1"
"""Written by a server that was killed during a job. Never regenerate it."""


@pytest.mark.parametrize(
    ("fixture_path", "decompress"),
    [
        (SCHEMA_1_FIXTURE / "followspot.db.gz", gzip.decompress),
        (FIXTURE_DIRECTORY / "recordings.db.xz", lzma.decompress),
        (FIXTURE_DIRECTORY / "camera.db.xz", lzma.decompress),
    ],
)
def test_schema_1_data_is_kept_and_accepts_labels(tmp_path, fixture_path, decompress):
    def read_tables(db):
        return [
            [tuple(row) for row in db.execute(f"SELECT * FROM {table_name}")]
            for table_name in ("rows", "events")
        ]

    database_path = tmp_path / "followspot.db"
    database_path.write_bytes(decompress(fixture_path.read_bytes()))
    with closing(sqlite3.connect(database_path)) as db:
        expected_tables = [[(*row, None) for row in table] for table in read_tables(db)]
    with closing(Store(tmp_path)) as store:
        assert store.run_query_blocking(read_tables) == expected_tables
        assert store.run_query_blocking(deliveries.sum_backlogs) == []
        (source,) = store.run_query_blocking(sources.list_sources, 1)
        assert (source.warnings, source.identity) == ((), None)
        event_filter = EventFilter(1, source.name, label="")
        assert store.run_query_blocking(events.list_events, event_filter, None, 1)

        observation = Observation(10**6, 1e5, "new", None, 0, label="car")
        asyncio.run(store.run_update(rows.add_rows, source.id, [observation]))
        records = store.run_query_blocking(rows.list_rows, [source], rows.RowFilter(), None, 10**6)
        assert [record.observation.label for record in records[-2:]] == [None, "car"]


def test_migration_does_not_visit_the_rows(tmp_path):
    def count_migration_steps(row_count):
        database_path = tmp_path / f"{row_count}.db"
        compressed_bytes = (SCHEMA_1_FIXTURE / "followspot.db.gz").read_bytes()
        database_path.write_bytes(gzip.decompress(compressed_bytes))
        steps = []
        with closing(sqlite3.connect(database_path)) as db:
            db.executemany(
                "INSERT INTO rows (source, time, frame, target, score) VALUES (9, ?, 0, 1, 0)",
                zip(range(row_count)),
            )
            db.commit()
            db.set_progress_handler(lambda: steps.append(None), 1)
            apply_migrations(db)
        return len(steps)

    assert count_migration_steps(10_000) == count_migration_steps(1)
