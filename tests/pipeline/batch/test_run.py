"""`followspot run`: placements, interrupts and actor crashes."""

import os

import pytest

from followspot.operators.sources import synthetic
from followspot.operators.sources.video_file import VideoFile
from followspot.types import Box
from tests.helpers.commands import has_partial_rows, interrupt_cli, run_cli
from tests.helpers.documents import read_csv_rows, write_pipeline
from tests.helpers.processes import find_actor_processes, kill_processes

BOXES = [synthetic.get_van_box(0), Box(260, 160, 120, 100), Box(600, 286, 40, 47)]


def get_start_boxes(source_index):
    """Return one to three boxes, so that batch sizes differ between the placements."""
    return BOXES[: source_index % len(BOXES) + 1]


def write_tracking_pipeline(directory, videos, placement, device="cpu", **source_options):
    """Write a pipeline whose sources are named s0, s1 and so on, and return its path."""
    sources = [
        {
            "name": f"s{index}",
            "uri": str(video),
            "targets": [{"box": box} for box in get_start_boxes(index)],
            **source_options,
        }
        for index, video in enumerate(videos)
    ]
    sinks = [{"type": "csv", "path": "{source}.csv"}, {"type": "video", "path": "{source}.mp4"}]
    return write_pipeline(
        directory, sources=sources, sinks=sinks, placement=placement, tracker={"device": device}
    )


def restrict_to_two_cores():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def test_all_placements_write_identical_rows(street_video, clip, tmp_path):
    videos = [street_video, street_video, clip, clip]
    placements = ("chained", "split")
    for placement in placements:
        pipeline_path = write_tracking_pipeline(tmp_path / placement, videos, placement)
        run_cli("run", pipeline_path, preexec_fn=restrict_to_two_cores)

    expected_path = tmp_path / "in-process.csv"
    for index, video in enumerate(videos):
        box_options = [f"--box={box}" for box in get_start_boxes(index)]
        run_cli("track", video, *box_options, "--device", "cpu", "-o", expected_path)
        frame_count = 200 if video == street_video else 20
        assert len(read_csv_rows(expected_path)) == len(box_options) * frame_count
        for placement in placements:
            assert (tmp_path / placement / f"s{index}.csv").read_text() == expected_path.read_text()


@pytest.mark.parametrize("placement", ["chained", "split"])
def test_sigint_leaves_readable_outputs_and_no_process(long_video, tmp_path, placement):
    pipeline_path = write_tracking_pipeline(tmp_path, [long_video], placement)
    status, stderr = interrupt_cli(
        "run", pipeline_path, condition=lambda: has_partial_rows(tmp_path)
    )
    assert (status, stderr.strip()) == (130, "Interrupted")
    assert not (tmp_path / "s0.csv").exists()
    row_count = len(read_csv_rows(tmp_path / "s0.incomplete.csv"))
    assert 100 < row_count < 3000
    assert sum(1 for _ in VideoFile(tmp_path / "s0.incomplete.mp4")) == row_count


def test_a_recording_restarts_after_its_actor_is_killed(lap_video, tmp_path, monkeypatch):
    # This run also checks that `auto` ignores a GPU that Ray reports, and so chains on the CPU.
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    pipeline_path = write_tracking_pipeline(tmp_path, [lap_video], "auto", device="auto", until=60)
    status, stderr = interrupt_cli(
        "run",
        pipeline_path,
        condition=lambda: has_partial_rows(tmp_path),
        interrupt=lambda process: kill_processes(find_actor_processes(process)),
    )
    assert status == 0
    assert "worker process died" in stderr
    assert "Events: 1 started," in stderr
    assert [int(row["frame"]) for row in read_csv_rows(tmp_path / "s0.csv")] == list(range(600))
    assert not list(tmp_path.glob(".*.partial"))
