"""Marks a result as incomplete, by its file name or by an extended attribute."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from followspot.io.completion_cache import stat_files

_INCOMPLETE_ATTRIBUTE = "user.followspot.incomplete"


def get_incomplete_path(path: Path) -> Path:
    """Return the path that an incomplete result gets instead of `path`."""
    return path.with_name(f"{path.stem}.incomplete{path.suffix}")


def mark_file_incomplete(path: Path) -> None:
    """Let a later incomplete result replace this file, unless it has been modified by then."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _INCOMPLETE_ATTRIBUTE, _encode_file_status(path))


def has_complete_result(path: Path) -> bool:
    """Return whether `path` is a non-empty file that is not known to be incomplete."""
    if not path.is_file() or not path.stat().st_size:
        return False
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _INCOMPLETE_ATTRIBUTE) != _encode_file_status(path)
    return True


def _encode_file_status(path: Path) -> bytes:
    ((byte_count, modified_time_ns),) = stat_files([path])
    return f"{byte_count} {modified_time_ns}".encode()
