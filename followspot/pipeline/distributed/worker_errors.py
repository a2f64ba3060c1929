"""The one translation of Ray's exceptions into followspot's errors."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray.exceptions import RayError, RayTaskError

from followspot.errors import InputError, RunError, WorkerLostError
from followspot.io.urls import redact_urls

MAX_START_ATTEMPTS = 3
START_TIMEOUT_SECONDS = 120.0


class WorkerTimeoutError(WorkerLostError):
    """An actor did not reply in time, so later calls to it would also block."""


def translate_worker_error(error: BaseException) -> InputError | RunError:
    """Return `error` as a one-line error for the user, without credentials."""
    if isinstance(error, InputError | RunError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return RunError(error.strerror)
    return RunError(redact_urls(f"{type(error).__name__}: {error}").splitlines()[0])


@contextmanager
def translate_ray_errors() -> Iterator[None]:
    """Translate the failure of an actor call inside the block.

    An exception that the actor raised becomes `InputError` or `RunError`. If the actor, or one
    that it called, died or timed out, the result is `WorkerLostError`.
    """
    try:
        yield
    except (RayError, TimeoutError) as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, TimeoutError):
            raise WorkerTimeoutError("a worker process timed out") from None
        if isinstance(cause, RayError):
            raise WorkerLostError("a worker process died") from None
        raise translate_worker_error(cause) from None


async def call_actor(method: Any, *arguments: Any, timeout_seconds: float | None = None) -> Any:
    """Call an actor's `method` and return its result. See `translate_ray_errors` for failures."""
    with translate_ray_errors():
        async with asyncio.timeout(timeout_seconds):
            return await method.remote(*arguments)
