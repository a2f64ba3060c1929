"""Targets from a MOTChallenge file of detections."""

import numpy as np
import pytest

import followspot
from followspot import InputError
from followspot.operators.detection.detections import Detections
from followspot.operators.source_warnings import format_incomplete_reason
from followspot.operators.sources import synthetic
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Task
from followspot.pipeline.stream.local_run import LocalRun
from followspot.trackers.settings import Settings
from tests.helpers.commands import assert_rejected, run_cli
from tests.helpers.documents import parse_row_box, read_csv_rows
from tests.helpers.finders import track_static_scene


def build_van_detections(frame_stride=1):
    """Return MOTChallenge rows for the orange van in the first 60 frames."""
    rows = []
    for index in range(0, 60, frame_stride):
        box = np.add(synthetic.get_van_box(index / synthetic.FPS), [1, 1, 0, 0]).round(2)
        rows.append([index + 1, -1, *box, 0.9])
    return rows


@pytest.mark.parametrize("frame_stride", [1, 10])
def test_the_tracker_links_detections_into_one_trajectory(street_video, tmp_path, frame_stride):
    false_positive = [21, -1, 500, 50, 40, 40, 0.95]
    detections_path = tmp_path / "det.txt"
    np.savetxt(detections_path, [*build_van_detections(frame_stride), false_positive], "%g", ",")
    run_cli("track", street_video, "--detections", detections_path, "-o", tmp_path / "out.csv")
    rows = [row for row in read_csv_rows(tmp_path / "out.csv") if int(row["frame"]) < 60]
    assert {row["target"] for row in rows} == {"1"}
    assert len(rows) >= 50
    ious = [parse_row_box(row).iou(synthetic.get_van_box(float(row["time"]))) for row in rows]
    assert min(ious) > 0.7


def test_a_spreadsheet_export_gives_the_same_result(clip, tmp_path):
    plain_path = tmp_path / "plain.txt"
    np.savetxt(plain_path, build_van_detections()[:20], "%g", ",")
    rows = plain_path.read_text().replace(",", ";").replace(".", ",").splitlines()
    lines = ["Gate camera", "Frame;ID;X;Y;W;H;Score", *reversed(rows), ";;;;;;", ""]
    exported_path = tmp_path / "exported.csv"
    exported_path.write_text("\r\n".join(lines), "utf-8-sig")
    expected = list(followspot.track(clip, detections=plain_path))
    assert expected
    assert list(followspot.track(clip, detections=exported_path)) == expected


def test_malformed_rows_are_rejected(clip, tmp_path):
    path = tmp_path / "det.txt"
    path.write_text("1,,21,207,84,44,0.9\n")
    with pytest.raises(InputError, match="empty cell"):
        followspot.track(clip, detections=path)
    path.write_text("0,-1,1,1,9,9,1\n")
    message = assert_rejected("track", clip, "--detections", path, "-o", tmp_path / "out.csv")
    assert "counted from 1" in message


def test_file_with_no_box_inside_the_image_is_rejected(tmp_path):
    path = tmp_path / "det.txt"
    path.write_text("1,-1,1500,900,80,60,0.9\n")
    with pytest.raises(InputError, match="1 of 1 detections are empty or outside"):
        Detections(path=path).check_frame_size(640, 360)


def test_detections_past_the_last_frame_mark_the_result_incomplete(clip, tmp_path):
    path = tmp_path / "det.txt"
    path.write_text("1,-1,20,200,80,60,0.9\n5000,-1,20,200,80,60,0.9\n")
    task = Task("clip", Recording((clip,)), (), (Detections(path=path),))
    run = LocalRun(task, Settings(device="cpu"))
    list(run.steps)
    assert "1 of 2 detections are past the last frame" in format_incomplete_reason(run.warnings)


@pytest.mark.parametrize(
    ("rows", "expected_text"),
    [
        (
            [[1 + index, -1, 2 * index, 90, 30, 20, 0.9] for index in range(60)],
            "another resolution",
        ),
        ([[1, -1, 500, 200, 60, 50, score] for score in (0.1, 0.2)], "2 of 2 detections are below"),
        ([[1, -1, 500, 200, 60, 50, score] for score in (10, 90)], "read as percentages, 1 of 2"),
        ([], "lists no detection"),
    ],
)
def test_suspicious_file_gives_an_informational_warning(tmp_path, rows, expected_text):
    np.savetxt(tmp_path / "det.txt", rows, "%g", ",")
    (warning,) = track_static_scene(Detections(path=tmp_path / "det.txt"))[-1].warnings
    assert expected_text in warning.message
    assert not warning.is_incomplete
