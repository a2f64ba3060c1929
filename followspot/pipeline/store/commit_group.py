"""Group commit: the updates that one pass of the event loop requests share one transaction."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from sqlite3 import Connection

type Update = Callable[[Connection], None]
type TransactionRunner = Callable[[Update], None]


class CommitGroup:
    """Collects updates. Use it only from the event loop's thread."""

    def __init__(self, submit_job: Callable[[Callable[[TransactionRunner], None]], None]) -> None:
        """`submit_job` queues a function for the writer thread."""
        self._submit_job = submit_job
        self._updates: list[Update] = []
        self._futures: list[asyncio.Future[None]] = []

    def add_update(self, update: Update) -> asyncio.Future[None]:
        """Return the future of the commit. Cancelling it does not cancel `update`."""
        event_loop = asyncio.get_running_loop()
        if not self._updates:
            event_loop.call_soon(self.submit_updates)
        self._updates.append(update)
        self._futures.append(event_loop.create_future())
        return self._futures[-1]

    def submit_updates(self) -> None:
        """Queue the collected updates for the writer, ahead of any later transaction."""
        if self._updates:
            self._submit_job(partial(_commit_updates, self._updates, self._futures))
            self._updates = []
            self._futures = []


def _commit_updates(
    updates: Sequence[Update],
    futures: Sequence[asyncio.Future[None]],
    run_transaction: TransactionRunner,
) -> None:
    errors = _try_updates(updates, run_transaction)
    futures[0].get_loop().call_soon_threadsafe(_resolve_futures, futures, errors)


def _try_updates(
    updates: Sequence[Update], run_transaction: TransactionRunner
) -> list[Exception | None]:
    """Commit `updates`, and return each one's error. One that fails does not fail the others."""

    def apply_updates(db: Connection) -> None:
        for update in updates:
            update(db)

    try:
        run_transaction(apply_updates)
    except Exception as error:
        if len(updates) == 1:
            return [error]
        return [_try_updates([update], run_transaction)[0] for update in updates]
    return [None] * len(updates)


def _resolve_futures(
    futures: Sequence[asyncio.Future[None]], errors: Sequence[Exception | None]
) -> None:
    for future, error in zip(futures, errors, strict=True):
        if future.cancelled():
            continue
        if error:
            future.set_exception(error)
        else:
            future.set_result(None)
