"""Fresh installations, with only the declared dependencies, outside the checkout."""

import csv
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from followspot import __version__
from tests.helpers import commands, server_process
from tests.helpers.documents import REPOSITORY_ROOT, read_csv_rows

BUILD_FILES = (".python-version", "LICENSE", "Makefile", "constraints.txt", "pyproject.toml")


def copy_checkout(directory):
    shutil.copytree(REPOSITORY_ROOT / "followspot", directory / "followspot")
    for name in (*BUILD_FILES, "README.md", "pipeline.yaml"):
        shutil.copy(REPOSITORY_ROOT / name, directory)


def create_environment(directory, name=".venv"):
    """Run only the Makefile's rule that creates the environment, and return its exit status."""
    for file_name in BUILD_FILES:
        shutil.copy(REPOSITORY_ROOT / file_name, directory)
    command = ["make", f"UV={find_uv_bin()}", f"VENV={name}", f"{name}/pyvenv.cfg"]
    return subprocess.call(command, cwd=directory, env=os.environ | {"MAKEFLAGS": ""})


def hash_installed_files(environment):
    """Return the hash of each installed file of followspot, apart from pip's own records."""
    (record_path,) = environment.glob("lib/*/site-packages/followspot-*.dist-info/RECORD")
    hashes = {name: digest for name, digest, _ in csv.reader(record_path.read_text().splitlines())}
    return {name: hashes[name] for name in hashes if not name.endswith("direct_url.json")}


def check_page(server):
    assert "<title>followspot" in httpx.get(server.url, trust_env=False).text
    assert server.get("/static/vendor/preact.js").text


def test_constraints_pin_every_declared_dependency_and_name_no_location():
    lines = (REPOSITORY_ROOT / "constraints.txt").read_text().splitlines()
    pins = [line for line in lines if not line.startswith("#")]
    assert all(re.fullmatch(r"[\w-]+==[\w.]+( ; .*)?", pin) for pin in pins)
    assert not any("/" in line for line in lines)
    versions = dict(pin.split()[0].split("==") for pin in pins)
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            if requirement.name != "followspot":
                assert versions[canonicalize_name(requirement.name)] in requirement.specifier


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({"stale": ""}, id="incomplete"),
        pytest.param({"stale": "", "pyvenv.cfg": "", ".installed": ""}, id="no-interpreter"),
        pytest.param(
            {"stale": "", "pyvenv.cfg": "", "bin/python": "#!/bin/sh\necho 3.15\n"},
            id="wrong-version",
        ),
    ],
)
def test_make_replaces_an_unusable_environment_and_keeps_a_usable_one(tmp_path, files):
    environment = tmp_path / ".venv"
    (environment / "bin").mkdir(parents=True)
    for name, content in files.items():
        (environment / name).write_text(content)
        (environment / name).chmod(0o755)
    assert create_environment(tmp_path) == 0
    assert not (environment / "stale").exists()
    version = subprocess.check_output([environment / "bin/python", "--version"], text=True)
    assert version.startswith("Python {}.{}.".format(*sys.version_info))

    (environment / "plugin").touch()
    assert create_environment(tmp_path) == 0
    assert (environment / "plugin").exists()


def test_make_does_not_clear_a_directory_that_is_not_an_environment(tmp_path):
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/gate.mp4").touch()
    assert create_environment(tmp_path, "videos") != 0
    assert (tmp_path / "videos/gate.mp4").exists()


def test_the_readmes_commands_a_wheel_and_a_git_url_each_work(tmp_path, clip, monkeypatch):
    """They share one environment, since fetching the dependencies takes most of the time."""
    monkeypatch.chdir(tmp_path)
    for name in ("PYTHONPATH", "MAKEFLAGS"):
        monkeypatch.delenv(name, raising=False)
    copy_checkout(tmp_path / "download")
    make = ["make", "-C", "download", f"VENV={tmp_path}/env"]
    subprocess.run([*make, "demo"], check=True)
    assert len(read_csv_rows(Path("download/out/street.csv"))) == 200
    with server_process.ServerProcess(
        tmp_path / "download/out", command=[*make, "serve", "PORT=0"]
    ) as server:
        check_page(server)
        assert [file["name"] for file in server.get("/v1/media")["items"]] == ["street.mp4"]

    subprocess.run(["env/bin/pip", "wheel", "-q", "--no-deps", REPOSITORY_ROOT], check=True)
    for module in (commands, server_process):
        monkeypatch.setattr(module, "CLI_COMMAND", [os.path.abspath("env/bin/followspot")])
    shutil.copy(REPOSITORY_ROOT / "pipeline.yaml", tmp_path)
    Path("out/footage").mkdir(parents=True)
    shutil.copy(clip, "out/footage/street.mp4")
    checked_hashes = None
    for source in (*tmp_path.glob("followspot-*.whl"), f"git+{REPOSITORY_ROOT.as_uri()}"):
        subprocess.run(["env/bin/pip", "uninstall", "-q", "--yes", "followspot"], check=True)
        options = ["-q", "--no-compile", "-c", REPOSITORY_ROOT / "constraints.txt"]
        subprocess.run(["env/bin/pip", "install", *options, source], check=True)
        assert commands.run_cli("--version").stdout == f"followspot {__version__}\n"
        assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))
        # The two installations differ only if the checkout has uncommitted or ignored files.
        if (hashes := hash_installed_files(tmp_path / "env")) == checked_hashes:
            continue
        checked_hashes = hashes
        for tracker in ("longterm", "relation"):
            commands.run_cli(
                "track",
                clip,
                "--box",
                commands.VAN_BOX_ARGUMENT,
                "--tracker",
                tracker,
                "-o",
                "a.csv",
            )
            assert [row["state"] for row in read_csv_rows(Path("a.csv"))] == ["tracking"] * 20
        commands.run_cli("run", "pipeline.yaml", "--redo")
        assert read_csv_rows(Path("out/street.csv"))[-1]["frame"] == "19"
        with server_process.ServerProcess(tmp_path) as server:
            check_page(server)
