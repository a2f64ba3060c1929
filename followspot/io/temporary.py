"""Private temporary directories, which a later process deletes if their owner was killed."""

import fcntl
import os
import shutil
import stat
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from followspot.errors import InputError
from followspot.io.locks import hold_lock_file

DIRECTORY_PREFIX = "followspot-"
_NAME_BYTES = len(DIRECTORY_PREFIX) + 8
"""`mkdtemp` appends eight random characters."""
_LOCK_FILE_NAME = ".followspot-temporary.lock"
_FALLBACK_PARENTS = ("/tmp", "/var/tmp", "/dev/shm")


class TemporaryDirectory:
    """A directory that only this user can read. It exists until `delete_tree` or process exit.

    It is in `parent`, or else in TMPDIR. If its path there would exceed `max_path_bytes`, it is in
    one of the system's standard temporary directories instead.
    """

    def __init__(self, parent: str | None = None, max_path_bytes: int = 4096) -> None:
        remove_abandoned_directories(parent)
        self.path = _create_directory(parent, max_path_bytes)
        # These descriptors outlive this object, unless `delete_tree` is called.
        new_lock_path = self.path / "lock"
        self._descriptors = [
            os.open(new_lock_path, os.O_RDWR | os.O_CREAT, 0o600),
            # systemd-tmpfiles does not delete old files from a locked directory.
            os.open(self.path, os.O_RDONLY),
        ]
        for descriptor in self._descriptors:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        # The file gets the name that other processes look for only after it is locked.
        new_lock_path.rename(self.path / _LOCK_FILE_NAME)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.delete_tree()

    def delete_tree(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        while self._descriptors:
            os.close(self._descriptors.pop())


def remove_abandoned_directories(parent: str | None = None) -> None:
    """Delete each TemporaryDirectory of this user whose process has died."""
    for candidate in _list_parents(parent):
        for path in candidate.glob(f"{DIRECTORY_PREFIX}*"):
            with suppress(OSError), ExitStack() as stack:
                status = path.lstat()
                lock_path = path / _LOCK_FILE_NAME
                if (
                    stat.S_ISDIR(status.st_mode)
                    and status.st_uid == os.geteuid()
                    and lock_path.exists()
                    and stack.enter_context(hold_lock_file(lock_path, wait=False))
                ):
                    shutil.rmtree(path)


def _list_parents(parent: str | None) -> list[Path]:
    """Return the directories that can hold a TemporaryDirectory, in order of preference."""
    names = [parent] if parent else []
    with suppress(FileNotFoundError):
        names.append(tempfile.gettempdir())
    return list(dict.fromkeys(Path(name).absolute() for name in (*names, *_FALLBACK_PARENTS)))


def _create_directory(parent: str | None, max_path_bytes: int) -> Path:
    max_parent_bytes = max_path_bytes - _NAME_BYTES - 1
    for candidate in _list_parents(parent):
        if len(os.fsencode(candidate)) <= max_parent_bytes:
            with suppress(OSError):
                return Path(tempfile.mkdtemp(prefix=DIRECTORY_PREFIX, dir=candidate))
    raise InputError(
        "no temporary directory is usable; "
        f"set TMPDIR to a writable directory whose path has at most {max_parent_bytes} bytes"
    )
