"""Atomic writes, and the cleanup of what killed writers leave."""

import os
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from followspot.io.atomic import create_live_file, remove_partial_files, write_atomically
from followspot.io.temporary import TemporaryDirectory, remove_abandoned_directories

WRITER_SCRIPT = """
import sys
from pathlib import Path
from followspot.io.atomic import write_atomically
from followspot.io.temporary import TemporaryDirectory

directory = Path(sys.argv[1])
with write_atomically(directory / "out/rows.csv"), TemporaryDirectory(str(directory)):
    print(flush=True)
    input()
"""


@contextmanager
def run_writer_process(directory):
    """Hold a temporary file and a temporary directory in a process, and kill it after the block."""
    command = [sys.executable, "-c", WRITER_SCRIPT, directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def test_hidden_files_are_deleted_only_after_their_writer_dies(tmp_path):
    user_paths = {tmp_path / "followspot-checkout", tmp_path / "out", tmp_path / "out/.a.partial"}
    for path in sorted(user_paths):
        path.mkdir()

    def list_files_after_cleanup():
        remove_partial_files([tmp_path / "out/other.csv"])
        remove_abandoned_directories(str(tmp_path))
        return set(tmp_path.rglob("*"))

    with run_writer_process(tmp_path):
        paths = set(tmp_path.rglob("*"))
        assert len(paths - user_paths) == 4
        assert list_files_after_cleanup() == paths
    assert list_files_after_cleanup() == user_paths


def test_the_first_write_to_a_directory_cleans_it_with_one_listing(tmp_path, monkeypatch):
    (tmp_path / ".old.csv.0123abcd.89abcdef.partial").touch()
    listed_directories = []
    list_directory = os.listdir
    monkeypatch.setattr(
        os, "listdir", lambda path: listed_directories.append(path) or list_directory(path)
    )
    for name in "abc":
        with write_atomically(tmp_path / name):
            pass
    assert listed_directories == [tmp_path]
    assert sorted(list_directory(tmp_path)) == ["a", "b", "c"]


def test_data_is_flushed_before_the_rename_and_the_directory_after(tmp_path, monkeypatch):
    path = tmp_path / "out.csv"
    calls = []
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: calls.append((os.fstat(descriptor).st_ino, path.exists()))
    )
    with write_atomically(path) as partial_path:
        partial_path.write_text("rows")
    assert calls == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_rotation_never_replaces_a_file_with_the_same_time(tmp_path):
    for text in "abc":
        with create_live_file(tmp_path / "camera.csv") as path:
            path.write_text(text)
            os.utime(path, (0, 0))
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["a", "b", "c"]


def test_two_live_writers_never_share_a_file(tmp_path):
    path = tmp_path / "camera.csv"
    with create_live_file(path), path.open("w") as first_file:
        with create_live_file(path):
            path.write_text("second")
        first_file.write("first")
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["first", "second"]


def test_a_temporary_directory_is_private_and_within_the_path_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with TemporaryDirectory() as default_path, TemporaryDirectory(max_path_bytes=30) as short_path:
        assert default_path.parent == tmp_path
        assert len(str(short_path)) <= 30
        assert stat.S_IMODE(short_path.stat().st_mode) == 0o700
    assert not default_path.exists()
    assert not short_path.exists()
