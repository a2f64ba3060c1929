"""Group commit, and the replacement of partial checkpoints."""

import asyncio
from contextlib import closing

from followspot.pipeline.store import checkpoints
from followspot.pipeline.store.database import Store


def list_source_ids(db, table="checkpoints"):
    return [row["source"] for row in db.execute(f"SELECT source FROM {table}")]


def test_a_failed_update_is_rolled_back_and_a_cancelled_one_is_committed(tmp_path):
    def save_checkpoint(db, source_id):
        checkpoints.save_checkpoint(db, source_id, b"state")
        if source_id == 1:
            raise ValueError("rejected")

    async def commit_updates(store):
        tasks = [
            asyncio.create_task(store.append_grouped(save_checkpoint, source_id))
            for source_id in range(3)
        ]
        await asyncio.sleep(0)
        tasks[2].cancel()
        assert await store.run_update(list_source_ids) == [0, 2]
        return await asyncio.gather(*tasks[:2], return_exceptions=True)

    with closing(Store(tmp_path)) as store:
        success, failure = asyncio.run(commit_updates(store))
    assert success is None
    assert isinstance(failure, ValueError)


def test_a_full_checkpoint_deletes_the_partial_one(tmp_path):
    def save_checkpoints(db):
        for source_id in range(2):
            checkpoints.save_checkpoint(db, source_id, b"first")
            checkpoints.save_partial_checkpoint(db, source_id, b"partial")
        checkpoints.save_checkpoint(db, 0, b"second")
        return checkpoints.find_checkpoint(db, 0), list_source_ids(db, "partial_checkpoints")

    with closing(Store(tmp_path)) as store:
        assert asyncio.run(store.run_update(save_checkpoints)) == (b"second", [1])
