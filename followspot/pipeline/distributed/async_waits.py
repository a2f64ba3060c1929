"""Waiting for asyncio's events and tasks."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any


async def wait_for_event(event: asyncio.Event, timeout_seconds: float) -> None:
    """Return once `event` is set, or after `timeout_seconds`."""
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), timeout_seconds)


async def cancel_tasks(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel `tasks`, and wait until they have ended. Their exceptions are discarded."""
    cancelled_tasks = list(tasks)
    for task in cancelled_tasks:
        task.cancel()
    await asyncio.gather(*cancelled_tasks, return_exceptions=True)
