from followspot.operators.sources.video_file import VideoFile
from tests.dashboards.specs import GATE
from tests.helpers.commands import VAN_BOX_ARGUMENT, run_cli
from tests.helpers.documents import read_csv_rows
from tests.helpers.processes import wait_until


def test_rows_and_files_equal_those_of_the_track_command(
    server, finished_job_id, street_video, tmp_path
):
    expected_path = tmp_path / "out.csv"
    run_cli("track", street_video, "--box", VAN_BOX_ARGUMENT, "-o", expected_path)
    expected_rows = [row | {"source": "gate"} for row in read_csv_rows(expected_path)]
    assert server.get_rows(finished_job_id, source="gate") == expected_rows

    files_url = f"/v1/jobs/{finished_job_id}/files"
    assert server.get(f"{files_url}/out/gate.csv").text == expected_path.read_text()
    paths = [file["path"] for file in server.get(files_url)]
    assert paths == ["dated.mp4", "gate.mp4", "out/dated.csv", "out/gate.csv", "report.html"]
    assert (
        VideoFile(server.data_directory / "jobs" / finished_job_id / "gate.mp4").count_frames()
        == 200
    )
    assert "=door: rightward" in server.get(f"{files_url}/report.html").text


def test_deleting_a_job_deletes_its_files(server):
    sinks = [{"type": "jsonl", "path": "rows"}]
    job_id = server.create_job(GATE | {"uri": "clip.mp4"}, sinks=sinks)
    server.wait_for_job(job_id)
    output_directory = server.data_directory / "jobs" / job_id
    assert (output_directory / "rows").exists()
    server.request("DELETE", f"/v1/jobs/{job_id}", 204)
    wait_until(lambda: not output_directory.exists())
