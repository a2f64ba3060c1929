"""A real server resumes the jobs that release 0.2.1 left running."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from itertools import islice, repeat
from operator import itemgetter

import av
import pytest

from followspot import Box
from tests.helpers import cameras
from tests.helpers.documents import parse_row_box
from tests.helpers.server_process import ServerProcess
from tests.pipeline.stream.release_fixture import (
    FIXTURE_DIRECTORY,
    JOBS,
    MEDIA_DIRECTORY,
    extract_database,
)

pytestmark = pytest.mark.xdist_group("serial")

TOLERANCES = {"x": 0.11, "y": 0.11, "w": 0.11, "h": 0.11, "score": 0.011}
"""The last digits of these fields can depend on the CPU. All other fields must be equal."""
AUTOMATIC_JOBS = ("motion", "detections")
"""Association has changed since the release, and so have the rows after their checkpoints."""
MIN_RESUMED_IOU = 0.6
MIN_AGREEING_FRACTION = 0.9
"""`longterm`'s decision has changed too, so its rows need only agree this well."""


def prepare_server(directory, database_name, job_name, document):
    """Return a server on a fixture database, in which `document` replaces that of `job_name`."""
    server = ServerProcess(directory)
    shutil.copytree(MEDIA_DIRECTORY, server.media_directory, dirs_exist_ok=True)
    database_path = server.data_directory / "followspot.db"
    extract_database(database_name, database_path)
    with closing(sqlite3.connect(database_path)) as connection, connection:
        cursor = connection.execute(
            "UPDATE documents SET json = ? WHERE job = (SELECT number FROM jobs WHERE name = ?)",
            (json.dumps(document), job_name),
        )
        assert cursor.rowcount == 1
    return server


def assert_records_match(job_name, records, expected_records):
    assert len(records) == len(expected_records), job_name
    for record, expected_record in zip(records, expected_records, strict=True):
        for key, expected in expected_record.items():
            value = record[key]
            if key in TOLERANCES and expected not in (None, ""):
                value = float(value)
                expected = pytest.approx(float(expected), abs=TOLERANCES[key])
            assert value == expected, (job_name, key, expected_record)


def assert_rows_continue(job_name, rows, expected_rows, continuing_names):
    """Assert that the stored rows are kept, and that every box of the release is still reported.

    A target in `continuing_names` must keep its name. Other objects may have new names.
    """
    checkpoint_frame = JOBS[job_name]["frame"]
    stored_count = sum(int(row["frame"]) <= checkpoint_frame for row in expected_rows)
    assert_records_match(job_name, rows[:stored_count], expected_rows[:stored_count])

    for name in {row["target"] for row in rows}:
        frames = [int(row["frame"]) for row in rows if row["target"] == name]
        assert frames == list(range(frames[0], frames[-1] + 1)), (job_name, name)
    for expected in (row for row in expected_rows[stored_count:] if row["x"]):
        matching_names = {
            row["target"]
            for row in rows
            if row["frame"] == expected["frame"] and row["x"]
            if parse_row_box(row).iou(parse_row_box(expected)) > MIN_RESUMED_IOU
        }
        assert len(matching_names) == 1, (job_name, expected)
        if expected["target"] in continuing_names:
            assert matching_names == {expected["target"]}, (job_name, expected)


def assert_events_continue(job_name, events, expected_events, continuing_names):
    """Assert that the stored events are kept, and that `continuing_names` have all their others.

    Every target must also end, and leave each zone that it entered.
    """
    stored_count = sum(event["frame"] <= JOBS[job_name]["frame"] for event in expected_events)
    assert_records_match(job_name, events[:stored_count], expected_events[:stored_count])

    get_kind = itemgetter("type", "name", "detail")
    for name in continuing_names:
        actual, expected = (
            [event for event in items[stored_count:] if event["target"] == name]
            for items in (events, expected_events)
        )
        assert list(map(get_kind, actual)) == list(map(get_kind, expected)), (job_name, name)
        expected_frames = pytest.approx([event["frame"] for event in expected], abs=1)
        assert [event["frame"] for event in actual] == expected_frames, (job_name, name)

    def list_subjects(event_type):
        return sorted(
            (item["target"], item["name"]) for item in events if item["type"] == event_type
        )

    assert list_subjects("started") == list_subjects("ended"), job_name
    assert list_subjects("enter") == list_subjects("exit"), job_name


def list_visible_names(job_name, rows):
    """Return the targets that have a box in the frame of the job's checkpoint."""
    return {
        row["target"] for row in rows if row["x"] and int(row["frame"]) == JOBS[job_name]["frame"]
    }


def assert_boxes_agree(job_name, rows, expected_rows):
    """Assert that most rows have a similar box to the expected row's, or likewise none."""

    def read_boxes(records):
        return {
            (row["frame"], row["target"]): row["x"] and Box.of(row[key] for key in "xywh")
            for row in records
            if int(row["frame"]) > JOBS[job_name]["frame"]
        }

    boxes = read_boxes(rows)
    expected_boxes = read_boxes(expected_rows)
    assert boxes.keys() == expected_boxes.keys(), job_name
    agreements = [
        box.iou(expected) > MIN_RESUMED_IOU if box and expected else box == expected
        for box, expected in ((boxes[key], expected_boxes[key]) for key in boxes)
    ]
    assert sum(agreements) > MIN_AGREEING_FRACTION * len(agreements), job_name


def test_recording_jobs_resume_to_expected_rows_and_events(tmp_path):
    # The placement does not change the results, and the fixture has no split Siamese job.
    document = JOBS["siamrpn"]["pipeline"] | {"placement": "split"}
    with prepare_server(tmp_path, "recordings", "siamrpn", document) as server:
        for job_name in sorted(JOBS.keys() - {"camera"}):
            job_id = JOBS[job_name]["id"]
            job = server.wait_for_job(job_id, timeout_seconds=240)
            assert job["state"] == "succeeded", job
            rows_text = (FIXTURE_DIRECTORY / f"expected/{job_name}.csv").read_text()
            expected_rows = list(csv.DictReader(rows_text.splitlines()))
            events_text = (FIXTURE_DIRECTORY / f"expected/{job_name}.events.jsonl").read_text()
            expected_events = list(map(json.loads, events_text.splitlines()))
            rows = server.get_rows(job_id)
            events = server.get_events(job_id)

            if job_name in AUTOMATIC_JOBS:
                continuing_names = list_visible_names(job_name, expected_rows)
                assert continuing_names
                assert_rows_continue(job_name, rows, expected_rows, continuing_names)
                assert_events_continue(job_name, events, expected_events, continuing_names)
            elif JOBS[job_name]["pipeline"]["tracker"].get("type", "longterm") == "longterm":
                assert_boxes_agree(job_name, rows, expected_rows)
            else:
                assert_records_match(job_name, rows, expected_rows)
                assert_records_match(job_name, events, expected_events)


def test_camera_job_resumes_with_its_target_and_zone_visit(tmp_path):
    fixture_job = JOBS["camera"]
    job_id = fixture_job["id"]
    with av.open(str(MEDIA_DIRECTORY / "street.mp4")) as container:
        frame = next(islice(container.decode(video=0), fixture_job["frame"], None))
        image = frame.to_ndarray(format="bgr24")
    with cameras.run_http_server(lambda request: cameras.send_mjpeg(request, repeat(image))) as url:
        sources = [fixture_job["pipeline"]["sources"][0] | {"uri": url}]
        document = fixture_job["pipeline"] | {"sources": sources}
        with prepare_server(tmp_path, "camera", "camera", document) as server:
            server.wait_for_job(job_id, lambda job: job["frames"] > fixture_job["frame"] + 15)
            server.stop_job(job_id)
            assert server.wait_for_job(job_id)["state"] == "stopped"
            rows = server.get_rows(job_id)
            events = server.get_events(job_id, target="van")
    frame_indices = [int(row["frame"]) for row in rows]
    assert frame_indices == sorted(set(frame_indices))
    assert len(rows) > fixture_job["frame"] + 15
    assert {row["target"] for row in rows} == {"van"}
    assert rows[-1]["state"] == rows[0]["state"]
    event_types = [event["type"] for event in events]
    for event_type in ("started", "enter", "dwell", "exit", "ended"):
        assert event_types.count(event_type) == 1, events
