"""The budget that all of a user's cameras on one machine share: a first-in, first-out semaphore.

Each waiting or running call holds a lock file that is named by its arrival time. The kernel
releases the lock of a process that dies.
"""

import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from followspot.io.locks import hold_lock_file

CPUS_PER_SLOT = 2
POLL_INTERVAL_SECONDS = 0.05
MAX_WAIT_SECONDS = 60.0
"""A call that has been ahead for longer, as in a suspended process, no longer counts."""


@contextmanager
def hold_detector_slot() -> Iterator[None]:
    """Wait until fewer earlier calls remain than there are slots, and hold one for the block."""
    directory = _create_queue_directory()
    if directory is None:
        yield
        return
    slot_count = max((os.process_cpu_count() or 1) // CPUS_PER_SLOT, 1)
    ticket = directory / f"{time.monotonic_ns():020}-{os.getpid()}"
    with hold_lock_file(ticket, wait=True) as is_locked:
        earlier_tickets = [path for path in directory.glob("*") if path.name < ticket.name]
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        while is_locked and time.monotonic() < deadline:
            held_tickets = list(filter(_is_held, earlier_tickets))
            if len(held_tickets) < slot_count:
                break
            if len(held_tickets) < len(earlier_tickets):
                deadline = time.monotonic() + MAX_WAIT_SECONDS
            earlier_tickets = held_tickets
            time.sleep(POLL_INTERVAL_SECONDS)
        yield


def _create_queue_directory() -> Path | None:
    """Return a directory that only this user can write to, or None if there can be none."""
    try:
        directory = Path(tempfile.gettempdir(), f"followspot.detectors.{os.geteuid()}")
        directory.mkdir(0o700, exist_ok=True)
        status = directory.lstat()
    except OSError:
        return None
    is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o077
    return directory if is_private and stat.S_ISDIR(status.st_mode) else None


def _is_held(ticket: Path) -> bool:
    """Return whether a process holds `ticket`. If none does, it is deleted."""
    with hold_lock_file(ticket, wait=False) as is_locked:
        return not is_locked and ticket.exists()
