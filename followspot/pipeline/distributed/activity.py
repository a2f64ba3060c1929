"""Records which cameras of a process are working, in files that outlive the process.

After a crash or a hang, these are the only evidence of which camera caused it.
"""

import mmap
import shutil
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

HANG_SECONDS = 30.0
"""A camera that works for this long without waiting for a packet is hung."""
_TIMESTAMP = struct.Struct("d")
_IDLE = 0.0


class ActivityMarker:
    """The monotonic time since which one camera has been working. Updates need no system call."""

    def __init__(self, directory: Path, camera_id: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._path = directory / str(camera_id)
        self._path.write_bytes(_TIMESTAMP.pack(_IDLE))
        with self._path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), _TIMESTAMP.size, trackfd=False)

    @property
    def is_hung(self) -> bool:
        return _is_hung(*_TIMESTAMP.unpack(self._memory))

    def mark_busy(self) -> None:
        _TIMESTAMP.pack_into(self._memory, 0, time.monotonic())

    def mark_idle(self) -> None:
        _TIMESTAMP.pack_into(self._memory, 0, _IDLE)

    @contextmanager
    def exclude_wait(self) -> Iterator[None]:
        """Mark the camera as idle during a block that only waits."""
        self.mark_idle()
        try:
            yield
        finally:
            self.mark_busy()

    def delete_file(self) -> None:
        self._path.unlink(missing_ok=True)


def pop_suspects(directory: Path) -> list[int]:
    """Delete a dead process's markers. Return its hung cameras' ids, or else its busy cameras'."""
    start_times: dict[int, float] = {}
    for path in directory.glob("*"):
        # The process may have died while it created the file.
        with suppress(OSError, struct.error):
            (start_times[int(path.name)],) = _TIMESTAMP.unpack(path.read_bytes())
    shutil.rmtree(directory, ignore_errors=True)
    hung_ids = [camera_id for camera_id, start in start_times.items() if _is_hung(start)]
    return hung_ids or [camera_id for camera_id, start in start_times.items() if start != _IDLE]


def _is_hung(start_time: float) -> bool:
    return start_time != _IDLE and time.monotonic() - start_time > HANG_SECONDS
