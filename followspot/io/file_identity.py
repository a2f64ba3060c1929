"""Identifies a list of files by their contents, independently of their paths and times."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

BLOCK_BYTES = 2**16
SAMPLE_BLOCK_COUNT = 256
"""The blocks that are read from all files together. At least one is read from each file."""


class _FileVersion(NamedTuple):
    """A cache key that any write to the file changes. Unlike mtime, ctime cannot be set."""

    path: Path
    size: int
    inode: int
    ctime_ns: int


def compute_identity(paths: Sequence[Path]) -> str:
    """Return a short text that identifies the contents of `paths`."""
    versions = list(map(_stat_file, paths))
    return f"{len(versions)}:{versions[-1].size}:{_hash_samples(tuple(versions))}"


def matches_identity(paths: Sequence[Path], identity: str) -> bool:
    """Return whether `paths` start with the contents that `identity` was computed from.

    More files, and more bytes in the last file, may follow, as in a recording that has grown.
    """
    file_count, last_size, digest = identity.split(":")
    versions = list(map(_stat_file, paths[: int(file_count)]))
    if len(versions) < int(file_count) or versions[-1].size < int(last_size):
        return False
    versions[-1] = versions[-1]._replace(size=int(last_size))
    return _hash_samples(tuple(versions)) == digest


def _stat_file(path: Path) -> _FileVersion:
    """Return the version of `path`. A missing file counts as empty, since readers can skip it."""
    try:
        status = path.stat()
    except OSError:
        return _FileVersion(path, size=0, inode=0, ctime_ns=0)
    return _FileVersion(path, status.st_size, status.st_ino, status.st_ctime_ns)


@lru_cache(8)
def _hash_samples(versions: tuple[_FileVersion, ...]) -> str:
    """Return the hash of each file's size, and of evenly spaced blocks within that size.

    The result is stored, so a change to the sampling needs a new identity format.
    """
    digest = hashlib.sha256()
    block_count = max(SAMPLE_BLOCK_COUNT // len(versions), 1)
    for version in versions:
        digest.update(f"{version.size}:".encode())
        stride = max(version.size // block_count, BLOCK_BYTES)
        with suppress(OSError), version.path.open("rb") as file:
            for offset in range(0, version.size, stride):
                file.seek(offset)
                digest.update(file.read(min(BLOCK_BYTES, version.size - offset)))
    return digest.hexdigest()[:32]
