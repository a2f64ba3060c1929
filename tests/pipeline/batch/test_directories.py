"""`followspot run` on directories and globs, and the skipping of completed recordings."""

import os
import shutil

import pytest

from followspot import InputError
from followspot.operators.sources import synthetic
from followspot.pipeline.batch.work_item import BatchWorkItem
from followspot.pipeline.config.loader import load_pipeline
from tests.helpers.commands import run_cli
from tests.helpers.documents import read_csv_rows, write_pipeline


def write_directory_pipeline(directory, uri, **motion_options):
    return write_pipeline(
        directory,
        sources=[{"name": "all", "uri": uri}],
        operators=[{"type": "motion", **motion_options}],
        sinks=[
            {"type": "csv", "path": "out/{source}.csv"},
            {"type": "video", "path": "out/{source}.mp4"},
            {"type": "report", "path": "out/report.html"},
        ],
    )


def test_completed_recordings_are_skipped_and_a_corrupt_file_fails_only_its_source(tmp_path):
    first_video = tmp_path / "videos/a/gate.mp4"
    synthetic.write_video(first_video, synthetic.generate_street(seconds=2))
    shutil.copytree(first_video.parent, tmp_path / "videos/b")
    shutil.copy(first_video, tmp_path / "videos/b/gate.MOV")
    (tmp_path / "videos/notes.txt").write_text("not a video")
    truncated_video = tmp_path / "videos/cut.mp4"
    truncated_video.write_bytes(first_video.read_bytes()[:900])
    pipeline_path = write_directory_pipeline(tmp_path, ".")
    output_directory = tmp_path / "out/all/videos"
    report_path = tmp_path / "out/report.html"

    stderr = run_cli("run", pipeline_path, status=2).stderr
    assert "Sources: 3 finished, 1 failed." in stderr
    assert stderr.splitlines()[-1].startswith("error: source all/videos/cut.mp4: ")
    csv_paths = sorted(output_directory.rglob("*.csv"))
    csv_names = [path.relative_to(output_directory).as_posix() for path in csv_paths]
    assert csv_names == ["a/gate.mp4.csv", "b/gate.MOV.csv", "b/gate.mp4.csv"]
    assert read_csv_rows(csv_paths[0]) == read_csv_rows(csv_paths[2]) != []
    assert "Not included" in report_path.read_text()

    truncated_video.unlink()
    assert "Sources: 3 already done." in run_cli("run", pipeline_path).stderr
    assert "3 of 3 sources" in report_path.read_text()

    # A modified input and a deleted output each invalidate one recording.
    os.utime(first_video)
    csv_paths[1].unlink()
    expected_mtime_ns = csv_paths[2].stat().st_mtime_ns
    assert "Sources: 2 finished, 1 already done." in run_cli("run", pipeline_path).stderr
    assert csv_paths[2].stat().st_mtime_ns == expected_mtime_ns

    # A changed operator invalidates all of them.
    for motion_options, is_complete in (({}, True), ({"min_size": 500}, False)):
        plan = load_pipeline(write_directory_pipeline(tmp_path, ".", **motion_options))
        items = [BatchWorkItem(task, plan.settings) for task in plan.tasks.values()]
        assert [item.is_complete() for item in items] == [is_complete] * 3


def test_globs_select_files_and_symlink_cycles_terminate(clip, tmp_path):
    for name in ("x/1.mp4", "x/deep/2.mp4", "x/3.bin", "y [new]/4.mp4", "x/.hidden.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(clip, tmp_path / name)
    (tmp_path / "x/deep/back").symlink_to(tmp_path / "x")

    def list_source_names(uri):
        return list(load_pipeline(write_directory_pipeline(tmp_path, uri)).tasks)

    assert list_source_names("x") == ["all/1.mp4", "all/deep/2.mp4"]
    assert list_source_names("x/**/*.mp4") == ["all/1.mp4", "all/deep/2.mp4"]
    assert list_source_names("*/*.mp4") == ["all/x/1.mp4", "all/y [new]/4.mp4"]
    assert list_source_names("x/*.bin") == ["all/3.bin"]
    assert list_source_names("y [new]") == ["all/4.mp4"]
    with pytest.raises(InputError, match="holds no videos"):
        list_source_names("x/*.avi")
