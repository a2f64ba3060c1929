"""A messenger's blocking connection, for use from the event loop."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any, NamedTuple

from followspot.operators.base import Messenger
from followspot.operators.sinks.network import EventDeniedError


class _Request(NamedTuple):
    event: dict[str, Any]
    result: Future[None]


class MessengerConnection:
    """Connects on demand. Each connection has its own thread, which ends with it.

    Not a ThreadPoolExecutor, whose threads would block the process's exit while a send hangs.
    """

    def __init__(self, messenger: Messenger) -> None:
        self._messenger = messenger
        self._requests: SimpleQueue[_Request | None] | None = None
        self._disconnected: Future[None] = Future()

    async def send_event(self, event: dict[str, Any]) -> None:
        """Send `event`, or raise the messenger's error. A failure to connect is an OSError.

        Every error except EventDeniedError also ends the connection.
        """
        if self._requests is None:
            self._requests = SimpleQueue()
            self._disconnected = Future()
            # A running future cannot be cancelled, so the thread can always set its result.
            self._disconnected.set_running_or_notify_cancel()
            arguments = (self._messenger, self._requests, self._disconnected)
            threading.Thread(target=_serve_requests, args=arguments, daemon=True).start()
        request = _Request(event, Future())
        request.result.set_running_or_notify_cancel()
        self._requests.put(request)
        try:
            await asyncio.wrap_future(request.result)
        except EventDeniedError:
            raise
        except Exception:
            self._requests = None
            raise

    async def close(self, timeout_seconds: float) -> None:
        """End the connection, and wait up to `timeout_seconds` for the messenger to clean up."""
        if self._requests is not None:
            self._requests.put(None)
            self._requests = None
            await asyncio.wait([asyncio.wrap_future(self._disconnected)], timeout=timeout_seconds)


def _serve_requests(
    messenger: Messenger, requests: SimpleQueue[_Request | None], disconnected: Future[None]
) -> None:
    """Send each request's event over one connection, until the request None or an error."""
    send_event = None
    request = None
    try:
        with ExitStack() as stack:
            while request := requests.get():
                send_event = send_event or stack.enter_context(messenger.connect())
                try:
                    send_event(request.event)
                except EventDeniedError as error:
                    request.result.set_exception(error)
                else:
                    request.result.set_result(None)
        if request:
            raise ConnectionError("the messenger suppressed an error and disconnected")
    except Exception as error:
        if request:
            is_connection_error = send_event is None and not isinstance(error, OSError)
            request.result.set_exception(ConnectionError(error) if is_connection_error else error)
    finally:
        disconnected.set_result(None)
