import os
import shutil

import pytest

from followspot.io.file_identity import compute_identity, matches_identity


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / "a", tmp_path / "b"]
    for path in paths:
        path.write_bytes(path.name.encode() * 200_000)
    return paths


def test_touched_copied_and_grown_files_match(paths, tmp_path):
    identity = compute_identity(paths)
    os.utime(paths[0], (0, 0))
    copy_path = shutil.copyfile(paths[1], tmp_path / "copy")
    with copy_path.open("ab") as file:
        file.write(b"more")
    assert matches_identity([paths[0], copy_path, paths[1]], identity)


def test_reordered_removed_and_truncated_files_do_not_match(paths):
    identity = compute_identity(paths)
    assert not matches_identity(paths[::-1], identity)
    assert not matches_identity(paths[:1], identity)
    os.truncate(paths[1], 199_999)
    assert not matches_identity(paths, identity)


def test_replacement_with_the_same_size_and_mtime_does_not_match(paths, tmp_path):
    identity = compute_identity(paths)
    replacement_path = tmp_path / "replacement"
    replacement_path.write_bytes(b"a" * 100_000 + b"x" + b"a" * 99_999)
    shutil.copystat(paths[0], replacement_path)
    replacement_path.replace(paths[0])
    assert not matches_identity(paths, identity)
