"""File permissions."""

import stat
from contextlib import suppress
from pathlib import Path


def make_private(path: Path) -> None:
    """Remove all group and other permissions from the file or directory `path`, if it exists."""
    with suppress(FileNotFoundError):
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & 0o077:
            path.chmod(mode & ~0o077)
