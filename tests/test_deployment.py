"""The systemd unit and the Dockerfile, as far as they can be checked without being started."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.main import get_command

from followspot.cli import app
from tests.helpers.documents import REPOSITORY_ROOT

UNIT = (REPOSITORY_ROOT / "deploy/followspot.service").read_text()
DOCKERFILE = (REPOSITORY_ROOT / "Dockerfile").read_text()


@pytest.mark.parametrize(
    "command_line",
    [
        pytest.param(shlex.split(re.search("^ExecStart=(.*)", UNIT, re.M)[1]), id="unit"),
        pytest.param(json.loads(re.search("^ENTRYPOINT (.*)", DOCKERFILE, re.M)[1]), id="image"),
    ],
)
def test_the_command_line_is_valid(command_line):
    _, name, *options = command_line
    context = get_command(app).commands[name].make_context(name, options)
    assert str(context.params["media_root"]).endswith("/footage")


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    path = tmp_path / "followspot.service"
    path.write_text(UNIT.replace("/opt/followspot/bin", str(Path(sys.executable).parent)))
    result = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert path.name not in result.stderr


def test_the_images_context_builds_the_package(tmp_path):
    python_version = (REPOSITORY_ROOT / ".python-version").read_text().strip()
    assert f"FROM python:{python_version}-" in DOCKERFILE
    for name in re.findall("^!(.*)", (REPOSITORY_ROOT / ".dockerignore").read_text(), re.M):
        copy = shutil.copytree if (REPOSITORY_ROOT / name).is_dir() else shutil.copy
        copy(REPOSITORY_ROOT / name, tmp_path / name)
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (wheel_path,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel_path) as wheel:
        assert "followspot/pipeline/store/migrations/001_initial.sql" in wheel.namelist()
