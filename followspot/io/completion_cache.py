"""Resumable batch work: skip the items that an earlier run completed, and run the largest first.

`followspot run` and `followspot eval` both use this, so it needs only the standard library.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from followspot.io.atomic import write_atomically


class WorkItem(Protocol):
    """A unit of work that is either completed or redone as a whole."""

    @property
    def size(self) -> int:
        """An estimate of the cost, in any unit that all the items of a run have in common."""

    def is_complete(self) -> bool:
        """Return whether an earlier run's outputs are still valid."""


def schedule_pending_work[T: WorkItem](items: Iterable[T], redo: bool = False) -> list[T]:
    """Return the incomplete items, or all with `redo`, in the order in which to start them.

    The largest is first, so that no core is left with a long item at the end of the run.
    """
    pending_items = (item for item in items if redo or not item.is_complete())
    return sorted(pending_items, key=lambda item: -item.size)


@dataclass(frozen=True)
class CompletionRecord:
    """A JSON file with the fingerprint under which an item's outputs are valid.

    Write it after the outputs. The fingerprint must cover the files as this run wrote them, since
    another run may have replaced them by then. Deleting it only causes the work to be redone.
    """

    path: Path

    def has_fingerprint(self, fingerprint: str) -> bool:
        """Return whether the record is readable and holds `fingerprint`."""
        try:
            return bool(self.read_fields()["fingerprint"] == fingerprint)
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def read_fields(self) -> dict[str, Any]:
        """Return the fingerprint and the statistics that `write_fields` stored."""
        fields: dict[str, Any] = json.loads(self.path.read_text())
        return fields

    def write_fields(self, fingerprint: str, **statistics: object) -> None:
        with write_atomically(self.path) as partial_path:
            partial_path.write_text(json.dumps({"fingerprint": fingerprint, **statistics}))


def compute_fingerprint(value: object) -> str:
    """Return a 32-digit hash of `value`, whose `repr` must be the same in every process."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def stat_files(paths: Iterable[Path]) -> list[tuple[int, int]]:
    """Return each file's size in bytes and modification time in ns, or zeros if it is missing."""
    statuses = (path.stat() if path.exists() else None for path in paths)
    return [(status.st_size, status.st_mtime_ns) if status else (0, 0) for status in statuses]
