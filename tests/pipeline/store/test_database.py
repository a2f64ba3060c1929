import asyncio
import shutil
import sqlite3
import threading
from contextlib import closing

from followspot.pipeline.store import database
from followspot.pipeline.store.database import Store
from tests.helpers.store_factory import create_finished_job, list_observations


def test_closed_database_is_complete_without_its_wal(tmp_path):
    original_directory = tmp_path / "original"
    create_finished_job(original_directory, source_count=1, target_count=2, frame_count=100)
    with closing(Store(original_directory)) as store:
        # This thread's read connection is still open when the store closes.
        store.run_query_blocking(list_observations)
        asyncio.run(store.run_update(lambda db: db.execute("DELETE FROM rows WHERE time >= 1e6")))

    copy_directory = tmp_path / "copy"
    copy_directory.mkdir()
    shutil.copy(store.path, copy_directory)
    with closing(Store(copy_directory)) as store_copy:
        assert len(store_copy.run_query_blocking(list_observations)) == 20


def test_restored_database_and_its_wal_become_private(tmp_path):
    with closing(Store(tmp_path)):
        paths = list(tmp_path.glob("followspot.db*"))
        for path in paths:
            path.chmod(0o664)
        with closing(Store(tmp_path)):
            assert [path.stat().st_mode & 0o777 for path in paths] == [0o600] * 3


def test_only_the_writer_thread_checkpoints(tmp_path, monkeypatch):
    thread_names = []
    has_checkpointed = threading.Event()
    connect = sqlite3.connect

    def trace_statement(statement):
        if "wal_checkpoint" in statement:
            thread_names.append(threading.current_thread().name)
            has_checkpointed.set()

    def connect_with_trace(*args, **kwargs):
        db = connect(*args, **kwargs)
        db.set_trace_callback(trace_statement)
        return db

    monkeypatch.setattr(sqlite3, "connect", connect_with_trace)
    monkeypatch.setattr(database, "WAL_CHECKPOINT_INTERVAL_SECONDS", 0.01)
    with closing(Store(tmp_path)):
        assert has_checkpointed.wait(30)
        assert set(thread_names) == {"store-writer_0"}


def test_checkpoint_waits_for_the_transaction_of_another_store(tmp_path):
    with closing(Store(tmp_path)) as store:
        closing_thread = threading.Thread(target=Store(tmp_path).close)

        def close_other_store(db):
            closing_thread.start()
            closing_thread.join(0.2)
            return closing_thread.is_alive()

        assert asyncio.run(store.run_update(close_other_store))
        closing_thread.join()
