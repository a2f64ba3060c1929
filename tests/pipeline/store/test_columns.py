"""Checks that the column tables, the record types and the SQL schema agree."""

from contextlib import closing

import pytest

from followspot.io.columns import EVENT_TABLE, ROW_TABLE
from followspot.pipeline.store.database import Store
from followspot.types import Box, Event, Observation


@pytest.mark.parametrize(
    ("table_name", "table", "key_names"),
    [("rows", ROW_TABLE, {"source"}), ("events", EVENT_TABLE, {"id", "job", "source"})],
)
def test_migrations_create_exactly_the_stored_columns(tmp_path, table_name, table, key_names):
    def list_column_names(db):
        return {row["name"] for row in db.execute(f"PRAGMA table_info({table_name})")}

    with closing(Store(tmp_path)) as store:
        sql_names = store.run_query_blocking(list_column_names)
    assert sql_names == key_names | {column.name for column in table.stored_columns}


def test_every_observation_field_has_a_column():
    expected_names = {*Observation._fields, *Box._fields, "state"} - {"box"}
    assert set(ROW_TABLE.column_names) == expected_names


def test_every_event_field_except_the_image_has_a_column():
    assert set(EVENT_TABLE.column_names) == set(Event._fields) - {"picture"}
