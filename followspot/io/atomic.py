"""File replacement that leaves the previous file intact after a failure, a kill or a power cut.

A writer's temporary file is `.NAME.CHECKSUM.RANDOM.partial`. While it lives, the writer holds the
lock of the same name with `.lock`, so any process can tell which temporary files are abandoned.
The data file is not itself locked, since that would block HDF5 writers and writes over SMB.
"""

import errno
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from followspot.errors import InputError
from followspot.io.locks import delete_if_possible, hold_lock_file
from followspot.io.paths import check_writable

_HIDDEN_FILE_PATTERN = re.compile(
    r"\..{1,48}\.[0-9a-f]{8}\.([0-9a-f]{8}|publish|live)\.(partial|lock)", re.DOTALL
)
_MAX_CACHED_DIRECTORIES = 4096


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path`, which replaces it if the block succeeds.

    Devices and pipes are written directly.
    """
    with create_partial_file(path) as partial_path:
        yield partial_path
        if partial_path != path:
            sync_file(partial_path)
            replace_file(partial_path, path)


@contextmanager
def create_partial_file(path: Path) -> Iterator[Path]:
    """Yield an empty temporary sibling of `path`, and delete it unless the block has renamed it.

    For a device or a pipe, yields `path` itself.
    """
    check_writable(path)
    if _is_special_file(path):
        yield path
        return
    real_path = path.resolve()
    partial_path = _get_hidden_path(real_path, f"{os.urandom(4).hex()}.partial")
    with ExitStack() as stack:
        try:
            _prepare_directory(real_path.parent)
            stack.enter_context(hold_lock_file(partial_path.with_suffix(".lock"), wait=True))
            stack.callback(delete_if_possible, partial_path)
            partial_path.touch(real_path.stat().st_mode & 0o777 if real_path.exists() else 0o666)
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from None
        yield partial_path


def sync_file(path: Path) -> None:
    """Flush a file or directory to the disk, if its file system and permissions allow that."""
    with suppress(PermissionError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)


def replace_file(partial_path: Path, path: Path) -> None:
    """Durably rename a flushed file to `path` or, if that is a symbolic link, to its target."""
    real_path = path.resolve()
    partial_path.replace(real_path)
    sync_file(real_path.parent)


@contextmanager
def lock_paths(paths: Iterable[Path]) -> Iterator[None]:
    """Wait until no other writer is replacing any of `paths`, and exclude them during the block."""
    with ExitStack() as stack:
        # A common order prevents deadlock.
        for real_path in sorted({path.resolve() for path in paths}):
            lock_path = _get_hidden_path(real_path, "publish.lock")
            stack.enter_context(hold_lock_file(lock_path, wait=True))
        yield


@contextmanager
def create_live_file(path: Path) -> Iterator[Path]:
    """Yield `path` as a new file to write in place, after rotating any earlier file.

    The earlier file gets its modification time in its name. An empty one is reused, unless
    another process has it open.
    """
    check_writable(path)
    if _is_special_file(path):
        yield path
        return
    _prepare_directory(path.parent)
    with hold_lock_file(_get_hidden_path(path, "live.lock"), wait=False) as is_only_writer:
        with lock_paths([path]):
            if path.is_file() and (path.stat().st_size or not is_only_writer):
                path.rename(_find_rotated_path(path))
            path.touch()
        yield path


def remove_partial_files(paths: Iterable[Path]) -> None:
    """Delete the hidden files that dead writers left in the directories of `paths`."""
    for directory in {path.resolve().parent for path in paths}:
        clean_directory(directory)


def clean_directory(directory: Path) -> None:
    """Delete the hidden files that dead writers left in `directory`, which need not exist."""
    with suppress(OSError):
        for name in filter(_HIDDEN_FILE_PATTERN.fullmatch, os.listdir(directory)):
            path = directory / name
            with hold_lock_file(path.with_suffix(".lock"), wait=False) as is_abandoned:
                if is_abandoned:
                    delete_if_possible(path.with_suffix(".partial"))


_clean_directory_once = lru_cache(_MAX_CACHED_DIRECTORIES)(clean_directory)
"""A listing for each output would take quadratic time in a directory of many outputs."""


def _prepare_directory(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    _clean_directory_once(directory.absolute())


def _is_special_file(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _get_hidden_path(path: Path, suffix: str) -> Path:
    """Return a hidden sibling that identifies `path` and stays within the limit on name length."""
    checksum = zlib.crc32(os.fsencode(path.name))
    return path.with_name(f".{path.name[:48]}.{checksum:08x}.{suffix}")


def _find_rotated_path(path: Path) -> Path:
    """Return an unused sibling of `path` that is named after its modification time."""
    modified_time = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    while True:
        rotated_path = path.with_name(f"{path.stem}.{modified_time:%Y%m%dT%H%M%S.%fZ}{path.suffix}")
        if not os.path.lexists(rotated_path):
            return rotated_path
        modified_time += timedelta(microseconds=1)
