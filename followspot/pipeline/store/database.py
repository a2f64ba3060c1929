"""Connections to the database file: one writer thread, several readers, and full-disk handling."""

import asyncio
import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Concatenate

from followspot.errors import DiskFullError, InputError
from followspot.io.permissions import make_private
from followspot.pipeline.store.commit_group import CommitGroup, TransactionRunner
from followspot.pipeline.store.migrations import apply_migrations, check_schema

RESERVE_BYTES = 8 * 2**20
"""Disk space that is released when the disk fills, so that jobs can still be failed and deleted."""
MAX_WAL_BYTES = 16 * 2**20
PAGE_BYTES = 4096
WAL_CHECKPOINT_INTERVAL_SECONDS = 1.0
BUSY_TIMEOUT_SECONDS = 30
READER_THREAD_COUNT = 4


class Store:
    """Runs the query functions of this package, each as one transaction."""

    def __init__(self, data_directory: Path, reserves_space: bool = True) -> None:
        """Open or create the database. Unless `reserves_space`, there is no reserve file."""
        self.path = data_directory / "followspot.db"
        _create_private_database(self.path)
        self._reserves_space = reserves_space
        self._reserve_path = data_directory / "reserve"
        self._has_reserve = False
        self._write_executor = ThreadPoolExecutor(1, "store-writer")
        self._read_executor = ThreadPoolExecutor(READER_THREAD_COUNT, "store-reader")
        self._thread_state = threading.local()
        self._commit_group = CommitGroup(self._submit_append)
        self._directory_descriptor = os.open(data_directory, os.O_RDONLY)
        try:
            with self._lock_writers():
                self._writer = self._open_writer()
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path}: cannot be opened: {error}") from None
        with suppress(DiskFullError):
            self._allocate_reserve()
        self._closed = threading.Event()
        self._wal_thread = threading.Thread(
            target=self._run_wal_checkpoints, name="store-flusher", daemon=True
        )
        self._wal_thread.start()

    def close(self) -> None:
        """Finish the pending transactions, and leave all data in the main database file."""
        self._closed.set()
        self._wal_thread.join()
        self._read_executor.shutdown()
        self._write_executor.shutdown()
        # SQLite checkpoints when the last connection closes, but a reader's may outlive this one.
        self._checkpoint_wal()
        self._writer.close()
        os.close(self._directory_descriptor)

    async def run_update[**P, T](
        self, update: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `update` in the writer thread. It commits even if the caller is cancelled."""
        self._commit_group.submit_updates()
        future = self._write_executor.submit(
            self._run_transaction, lambda db: update(db, *args, **kwargs)
        )
        return await asyncio.shield(asyncio.wrap_future(future))

    async def append_data[**P, T](
        self, update: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run an `update` that adds data. Raise DiskFullError rather than use the reserve."""

        def update_with_reserve(db: Connection) -> T:
            self._allocate_reserve()
            return update(db, *args, **kwargs)

        return await self.run_update(update_with_reserve)

    async def append_grouped[**P](
        self, update: Callable[Concatenate[Connection, P], None], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Like `append_data`, but share one transaction with the concurrent calls."""
        await self._commit_group.add_update(lambda db: update(db, *args, **kwargs))

    async def run_query[**P, T](
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `query` in a reader thread, on one snapshot of the data."""
        return await self.run_in_reader(partial(self.run_query_blocking, query, *args, **kwargs))

    def run_query_blocking[**P, T](
        self, query: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `query` in the calling thread, on one snapshot of the data."""
        if not hasattr(self._thread_state, "db"):
            self._thread_state.db = self._open_connection()
            self._thread_state.db.execute("PRAGMA query_only = ON")
        with self._thread_state.db as db:
            db.execute("BEGIN")
            return query(db, *args, **kwargs)

    async def run_in_reader[**P, T](
        self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function` in a reader thread, where it can call `run_query_blocking`.

        This keeps the serialization of a large result off the event loop.
        """
        return await asyncio.wrap_future(self._read_executor.submit(function, *args, **kwargs))

    async def vacuum_database(self) -> None:
        """Return up to 256 free pages to the file system."""

        def release_pages() -> None:
            with self._lock_writers(), suppress(sqlite3.OperationalError):
                self._writer.executescript("PRAGMA incremental_vacuum(256)")
            self._checkpoint_wal()

        await asyncio.wrap_future(self._write_executor.submit(release_pages))

    def _submit_append(self, job: Callable[[TransactionRunner], None]) -> None:
        """Run `job` in the writer thread, with a function that runs a transaction."""

        def run_transaction(update: Callable[[Connection], None]) -> None:
            self._allocate_reserve()
            self._run_transaction(update)

        self._write_executor.submit(job, run_transaction)

    def _open_connection(self) -> Connection:
        db = sqlite3.connect(
            self.path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        db.row_factory = sqlite3.Row
        return db

    def _open_writer(self) -> Connection:
        """Return a configured connection to a database with the current schema."""
        db = self._open_connection()
        # This comes first because the PRAGMAs modify the file.
        check_schema(db, self.path)
        db.executescript(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; "
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; "
            f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}; "
            f"PRAGMA wal_autocheckpoint = {MAX_WAL_BYTES // PAGE_BYTES}"
        )
        apply_migrations(db)
        return db

    def _run_wal_checkpoints(self) -> None:
        """Checkpoint the WAL periodically, in the writer thread.

        Before SQLite 3.51.3, a checkpoint that overlaps another connection's commit or checkpoint
        can corrupt the database. This thread first flushes the WAL, which shortens that pause.
        """
        while not self._closed.wait(WAL_CHECKPOINT_INTERVAL_SECONDS):
            # Closing a file drops the process's POSIX locks on it, but SQLite never locks the WAL.
            with suppress(OSError), Path(f"{self.path}-wal").open("rb") as wal_file:
                os.fsync(wal_file.fileno())
            self._write_executor.submit(self._checkpoint_wal).result()

    def _checkpoint_wal(self) -> None:
        """Copy the WAL into the database file. On a full disk it remains, and is still read."""
        with self._lock_writers(), suppress(sqlite3.OperationalError):
            self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")

    @contextmanager
    def _lock_writers(self) -> Iterator[None]:
        """Exclude the commits and checkpoints of other processes, such as a second `run`."""
        fcntl.flock(self._directory_descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._directory_descriptor, fcntl.LOCK_UN)

    def _run_transaction[T](self, update: Callable[[Connection], T]) -> T:
        try:
            with self._lock_writers(), self._writer as db:
                db.execute("BEGIN IMMEDIATE")
                return update(db)
        except sqlite3.OperationalError as error:
            primary_code = error.sqlite_errorcode & 0xFF
            if primary_code not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
            raise self._handle_full_disk() from None

    def _allocate_reserve(self) -> None:
        """Create the reserve file if it does not exist, or raise DiskFullError."""
        if self._has_reserve or not self._reserves_space:
            return
        try:
            with self._reserve_path.open("wb") as file:
                # Allocating double the size first verifies that there is also space for data.
                os.posix_fallocate(file.fileno(), 0, 2 * RESERVE_BYTES)
                file.truncate(RESERVE_BYTES)
        except OSError:
            raise self._handle_full_disk() from None
        self._has_reserve = True

    def _handle_full_disk(self) -> DiskFullError:
        """Delete the reserve file, and return the error to raise."""
        self._has_reserve = False
        if self._reserves_space:
            self._reserve_path.unlink(missing_ok=True)
        return DiskFullError("the disk that holds the data directory is full, or cannot be written")


def _create_private_database(path: Path) -> None:
    """Create `path` if necessary, and make it and SQLite's auxiliary files private."""
    try:
        path.touch(mode=0o600)
        # SQLite creates these with the database's mode, but a restored one has its own.
        for suffix in ("", "-wal", "-shm", "-journal"):
            make_private(Path(f"{path.resolve()}{suffix}"))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be made private: {error.strerror}") from None
