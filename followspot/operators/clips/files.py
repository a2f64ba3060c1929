"""Appending to segment files, and the reserve of free disk space."""

import shutil
from pathlib import Path

from followspot.operators.clips.recorder import ClipChunk

MAX_RESERVED_BYTES = 2 * 2**30
RESERVED_DISK_FRACTION = 0.1
DISK_FULL_MESSAGE = "clips are not being stored, because their disk is nearly full"


def has_free_space(directory: Path, byte_count: int, reserve_fraction: float = 1.0) -> bool:
    """Return whether writing `byte_count` bytes leaves `reserve_fraction` of the reserve free."""
    usage = shutil.disk_usage(directory)
    reserved_bytes = min(MAX_RESERVED_BYTES, RESERVED_DISK_FRACTION * usage.total)
    return usage.free - byte_count >= reserve_fraction * reserved_bytes


def append_chunk(path: Path, chunk: ClipChunk) -> bool:
    """Append `chunk` to its segment's file. Return False if earlier bytes are missing there."""
    if chunk.offset and not (path.is_file() and path.stat().st_size == chunk.offset):
        return False
    with path.open("ab" if chunk.offset else "wb") as file:
        file.write(chunk.data)
    return True
