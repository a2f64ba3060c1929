import asyncio
from contextlib import closing

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from followspot import Box, Observation
from followspot.io.columns import ROW_TABLE
from followspot.pipeline.store import rows
from followspot.pipeline.store.database import Store
from tests.helpers.store_factory import ORIGIN, create_finished_job, list_observations

optional_boxes = st.builds(Box, *[st.floats(0, 8192)] * 4) | st.none()
labels = st.sampled_from([None, "", "car", "=bus"])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("store")
    create_finished_job(data_directory, source_count=1, target_count=1, frame_count=1)
    with closing(Store(data_directory)) as store:
        yield store


@given(time=st.floats(1, 1e7), box=optional_boxes, score=st.floats(0, 1), label=labels)
@example(time=1.0000005, box=Box(0.005, 0.015, 0.025, -2.675), score=0.0005, label="car")
def test_stored_row_has_the_same_csv_cells_as_the_original(store, time, box, score, label):
    original = Observation(5, time, "=a", box, score, ORIGIN + round(time, 6), label)

    def replace_rows(db):
        db.execute("DELETE FROM rows")
        rows.add_rows(db, 1, [original])
        return list_observations(db)

    stored = asyncio.run(store.run_update(replace_rows))
    assert list(ROW_TABLE.format_csv_rows(stored)) == list(ROW_TABLE.format_csv_rows([original]))
