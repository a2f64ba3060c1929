"""`followspot eval`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers.commands import assert_rejected, interrupt_cli, run_cli, write_labelled_street
from tests.helpers.documents import read_csv_rows


def run_eval(dataset, output_directory, *options):
    return json.loads(run_cli("eval", dataset, "-o", output_directory, *options).stdout)


def test_eval_writes_plots_and_reruns_only_changed_sequences(tmp_path):
    dataset = tmp_path / "set"
    output = tmp_path / "out"
    for name in "ab":
        write_labelled_street(dataset / name)

    def get_modification_times():
        return {name: (output / f"{name}.csv").stat().st_mtime_ns for name in "ab"}

    summary = run_eval(dataset, output)
    first_times = get_modification_times()
    assert summary["targets"] == 2
    assert summary["auc"] > 0.8
    assert {path.stem for path in output.glob("*.png")} == {"success", "precision", "reliability"}

    write_labelled_street(dataset / "b", seconds=0.4)
    run_eval(dataset, output)
    second_times = get_modification_times()
    assert second_times["a"] == first_times["a"]
    assert second_times["b"] != first_times["b"]

    # Another run's rows under this run's record, and a killed run's temporary file.
    rows = (output / "b.csv").read_text()
    (output / "b.csv").write_text((output / "a.csv").read_text())
    (abandoned_path := output / "records/.a.json.0123abcd.89abcdef.partial").touch()
    run_eval(dataset, output)
    assert (output / "b.csv").read_text() == rows
    assert not abandoned_path.exists()

    (tmp_path / "only.txt").write_text("a\r\n\r\n")
    summary = run_eval(dataset, output, "--no-redetect", "--only", tmp_path / "only.txt")
    assert summary["targets"] == 1
    assert get_modification_times()["a"] != second_times["a"]

    (dataset / "a/groundtruth.txt").write_text("20,206,84,44\n" * 7)
    assert "labels 7 frames, but there are 20" in assert_rejected("eval", dataset, "-o", output)
    assert "no labelled sequence" in assert_rejected("eval", output, "-o", output)


def test_eval_scores_by_attribute_and_restarts_after_a_failure(tmp_path):
    sequence = tmp_path / "set/a"
    output = tmp_path / "out"
    boxes = write_labelled_street(sequence, seconds=2)
    boxes[20:] = [260, 160, 120, 100]
    corners = np.tile(boxes[:, :2], 4) + np.tile(boxes[:, 2:], 4) * [0, 0, 1, 0, 1, 1, 0, 1]
    np.savetxt(sequence / "groundtruth.txt", corners, "%.2f", ",")
    (sequence / "attrs.txt").write_text("OCC, SV\n")
    (sequence / "early.tag").write_text("1\n" * 20 + "0\n" * 30)

    run_eval(sequence, output)
    summary = json.loads((output / "summary.json").read_text())
    assert summary["attributes"]["OCC"]["auc"] == summary["auc"] < 0.4
    assert summary["attributes"]["early"]["auc"] > 0.8

    summary = run_eval(sequence, output, "--restarts")
    assert summary["failures"] == 1
    assert summary["accuracy"] > 0.8
    frame_indices = [int(row["frame"]) for row in read_csv_rows(output / "a.csv")]
    assert frame_indices == [*range(21), *range(25, 50)]


def test_interrupt_stops_the_workers(tmp_path):
    write_labelled_street(tmp_path / "set/a", seconds=6)
    for name in "bcdefgh":
        shutil.copytree(tmp_path / "set/a", tmp_path / "set" / name)
    output = tmp_path / "out"
    status, stderr = interrupt_cli(
        "eval", tmp_path / "set", "-o", output, condition=lambda: [*output.glob("*.csv")]
    )
    assert (status, stderr.strip()) == (130, "Interrupted")


@pytest.mark.parametrize(
    ("subset", "names", "minimums", "max_false_report"),
    [
        ("short", "CarScale Couple Crossing David3 Deer Human7 Jogging-1", {"auc": 0.7}, None),
        ("long", "car pedestrian2 person12", {"f": 0.73}, 0.33),
        ("scenes", "MOT16-09", {"auc": 0.55}, 0.3),
    ],
)
def test_accuracy_on_real_videos(
    data_directory, tmp_path, subset, names, minimums, max_false_report
):
    names_path = tmp_path / "only.txt"
    names_path.write_text(names.replace(" ", "\n"))
    dataset = data_directory / "eval" / subset
    summary = run_eval(dataset, tmp_path, "--only", names_path)
    assert all(summary[metric] >= minimum for metric, minimum in minimums.items()), summary
    assert max_false_report is None or summary["false_report"] <= max_false_report, summary
    if (reference_scorer := data_directory.parent / "tools/score.py").exists():
        command = [sys.executable, "-B", reference_scorer, dataset, tmp_path, "--only", names_path]
        expected = json.loads(subprocess.check_output(command))
        assert {key: summary[key] for key in expected} == pytest.approx(expected, abs=0.001)
