"""Checks the API against its manual and its OpenAPI document."""

import os
import subprocess
import sys
from pathlib import Path

from tests.dashboards.specs import GATE, LINE
from tests.helpers.documents import read_code_blocks, read_csv_rows


def test_manual_example_runs(server, tmp_path):
    (script,) = read_code_blocks("docs/api.md", "sh")
    environment = {"URL": server.url, "TOKEN": server.token, "PATH": os.environ["PATH"]}
    output = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=environment, text=True
    )
    assert '"type": "crossed"' in output
    assert len(read_csv_rows(tmp_path / "gate.csv")) == 200


def test_schemathesis_finds_no_server_error(server, tmp_path):
    # The job is this test's own, because generated corrections change it.
    source = GATE | {"uri": "clip.mp4", "start_time": "2026-05-01T10:00:00+02:00"}
    job_id = server.create_job(source, operators=[LINE], sinks=[{"type": "csv", "path": "a.csv"}])
    server.wait_for_job(job_id)
    # A generated URL could name any host, so requests whose body contains one are filtered out.
    (tmp_path / "hooks.py").write_text(
        "import schemathesis\n"
        "@schemathesis.hook\n"
        "def filter_case(context, case): return '://' not in repr(case.body)\n"
    )
    (tmp_path / "schemathesis.toml").write_text(
        f'hooks = "hooks"\n[parameters]\n"path.id" = "{job_id}"\n'
    )
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        f"--header=Authorization: Bearer {server.token}",
        "--seed=1",
        "--max-examples=5",
        "--checks=not_a_server_error,response_schema_conformance,status_code_conformance",
        "--phases=examples,fuzzing",
        "--exclude-operation-id=delete_job",
        # It would contact the model hub.
        "--exclude-operation-id=download_detector",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in server.log_path.read_text()
