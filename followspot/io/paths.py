"""Ordering of paths, and validation of output paths."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from followspot.errors import InputError

STATE_DIRECTORY = ".followspot"
"""Created beside the outputs, for the state that a later run needs."""


def get_natural_sort_key(path: Path) -> list[tuple[str | int, ...]]:
    """Return a case-insensitive key that sorts 9.jpg before 10.jpg."""
    # natsort's key takes 2.2 times as long on 20,000 paths, and a source may have 100,000.
    key: list[tuple[str | int, ...]] = []
    for part in path.parts:
        tokens = re.split(r"([0-9]+)", part.casefold())
        key.append(tuple(int(token) if index % 2 else token for index, token in enumerate(tokens)))
    return [*key, (str(path),)]


def check_distinct_paths(
    inputs: Iterable[Path], outputs: Iterable[Path], roles: dict[str, str] | None = None
) -> dict[str, str]:
    """Raise InputError if an output would overwrite an input or another output.

    Returns the role of each real path. Pass it as `roles` to check more paths against these.
    """
    roles = {} if roles is None else roles
    roles |= dict.fromkeys(map(os.path.realpath, inputs), "an input")
    for path in outputs:
        real_path = os.path.realpath(path)
        if real_path in roles:
            raise InputError(f"{path}: would overwrite {roles[real_path]}")
        roles[real_path] = "another output"
    return roles


def check_writable(path: Path) -> None:
    """Raise InputError unless a file can be written at `path`. Creates nothing."""
    if path.is_dir():
        raise InputError(f"{path}: is a directory; give a file name")
    nearest_existing = next(
        candidate for candidate in (path, *path.absolute().parents) if candidate.exists()
    )
    if nearest_existing != path and not nearest_existing.is_dir():
        raise InputError(f"{path}: cannot be written: {nearest_existing} is not a directory")
    if not os.access(nearest_existing, os.W_OK):
        raise InputError(f"{path}: cannot be written: permission denied")
