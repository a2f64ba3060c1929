"""Lock files. The kernel releases a lock when its process dies, so no lock is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def hold_lock_file(path: Path, *, wait: bool) -> Iterator[bool]:
    """Create and lock `path` for the block, delete it afterwards, and yield whether that worked.

    Yields False if the file cannot be created, if its file system has no locks, or, without
    `wait`, if it is already locked.
    """
    # filelock has no safe way to delete a lock file, and each output would leave one behind.
    with ExitStack() as stack:
        yield _acquire_lock(path, wait, stack)


def _acquire_lock(path: Path, wait: bool, stack: ExitStack) -> bool:
    """Return whether `path` was locked. If so, closing `stack` deletes and unlocks it."""
    while True:
        with ExitStack() as attempt:
            try:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            except OSError:
                return False
            attempt.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                return False
            except OSError:
                delete_if_possible(path)
                return False
            # The previous holder may have deleted the file between `open` and `flock`.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), path.lstat()):
                    attempt.callback(delete_if_possible, path)
                    stack.push(attempt.pop_all())
                    return True


def delete_if_possible(path: Path) -> None:
    """Delete the file at `path`, unless it is missing or is not this user's to delete."""
    with suppress(OSError):
        path.unlink()
