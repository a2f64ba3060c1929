"""The sinks that write rows and events to files."""

import numpy as np
import pyarrow.parquet
import pytest

from followspot import Box, Observation
from followspot.operators.base import Step
from followspot.operators.sinks.tables import Csv, Events, JsonLines, Mot
from tests.helpers.documents import read_csv_rows
from tests.helpers.receivers import EVENTS
from tests.operators.sinks.helpers import TARGET_NAME, read_json_lines

pytestmark = pytest.mark.xdist_group("sink_outputs")


def test_all_table_formats_contain_the_same_rows(output_directory):
    csv_rows = read_csv_rows(output_directory / "csv")
    json_rows = read_json_lines(output_directory / "jsonl")
    assert len(csv_rows) == len(json_rows) == 200
    assert csv_rows[1]["utc"] == "2026-05-01T08:00:00.040Z"
    assert csv_rows[1]["target"] == TARGET_NAME
    for csv_row, json_row in zip(csv_rows, json_rows, strict=True):
        for column, value in json_row.items():
            assert value == (type(value)(csv_row[column]) if csv_row[column] else None)
    parquet_rows = pyarrow.parquet.read_table(output_directory / "parquet").to_pylist()
    assert parquet_rows[1]["utc"].isoformat() == "2026-05-01T08:00:00.040000+00:00"
    assert [row | {"utc": 0} for row in parquet_rows] == [row | {"utc": 0} for row in json_rows]


def test_motchallenge_rows_are_one_based(output_directory):
    table = np.loadtxt(output_directory / "mot", delimiter=",")
    assert table[0].tolist() == [1, 1, 21, 207, 84, 44, 1, -1, -1, -1]
    states = [row["state"] for row in read_csv_rows(output_directory / "csv")]
    assert len(table) == states.count("tracking")


def test_the_events_file_contains_every_event(output_directory):
    events = read_json_lines(output_directory / "events")
    assert [event["type"] for event in events] == ["started", "lost", "found", "crossed", "ended"]
    for event in events:
        assert event["source"] == "gate"
        assert event["target"] == TARGET_NAME
        assert event["x"]
        assert event["utc"]


@pytest.mark.parametrize("sink_class", [Csv, JsonLines, Events, Mot])
def test_a_live_source_is_flushed_after_each_step(tmp_path, sink_class):
    path = tmp_path / "output"
    with sink_class(path=str(path)).writer(path, "gate", live=True) as write_step:
        header_count = len(path.read_text().splitlines())
        for index, event in enumerate(EVENTS):
            observation = Observation(index, index / 10, "a", Box(10, 10, 20, 20), 1.0)
            write_step(Step(None, [observation], [event]))
            assert path.read_text().count("\n") == header_count + index + 1
