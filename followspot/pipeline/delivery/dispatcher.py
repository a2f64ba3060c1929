"""Sends one receiver's messages from the outbox, so that a dead receiver never blocks tracking."""

import asyncio
import json
import logging
import time
from contextlib import suppress

from followspot.errors import DiskFullError
from followspot.io.urls import redact_urls
from followspot.operators.base import Messenger
from followspot.operators.sinks.network import EventDeniedError, RetryLaterError
from followspot.pipeline.delivery.connection import MessengerConnection
from followspot.pipeline.delivery.messages import identify_receiver
from followspot.pipeline.distributed.async_waits import wait_for_event
from followspot.pipeline.store import deliveries
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.deliveries import QueuedMessage

log = logging.getLogger(__name__)

INITIAL_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 10.0
DRAIN_BACKOFF_SECONDS = 1.0
"""The maximum backoff while a caller waits in `drain_messages`."""
DRAIN_STALL_TIMEOUT_SECONDS = 5.0
"""How long `drain_messages` waits without progress."""
DRAIN_RETRY_AFTER_TIMEOUT_SECONDS = 60.0
"""The same while the receiver asks for a delay."""
DISCONNECT_TIMEOUT_SECONDS = 2.0
MAX_ERROR_LENGTH = 300


class EventDispatcher:
    """Sends one message at a time, in order, and records each outcome before sending the next.

    An OSError is retried with exponential backoff. After EventDeniedError the message stays
    pending, but later ones are sent. Any other error marks that one message as refused.
    """

    def __init__(self, store: Store, receiver_id: int, messenger: Messenger) -> None:
        """Start delivery in a task of the running event loop."""
        self._store = store
        self._receiver_id = receiver_id
        self._address = identify_receiver(messenger).address
        self._connection = MessengerConnection(messenger)
        self._has_new_messages = asyncio.Event()
        self._drain_requested = asyncio.Event()
        self._is_finishing = False
        self._backoff_seconds = INITIAL_BACKOFF_SECONDS
        self._logged_consequence: str | None = None
        # These two are monotonic times.
        self._progress_time = 0.0
        self._retry_after_time = 0.0
        self.task = asyncio.create_task(self._deliver_messages())
        """Ends once no message is pending after `notify_last_message`. It can be cancelled."""

    def notify_new_messages(self) -> None:
        """Announce that new messages were committed."""
        self._has_new_messages.set()

    def notify_last_message(self) -> None:
        """Announce that no more messages will be committed."""
        self._is_finishing = True
        self.notify_new_messages()

    async def drain_messages(self) -> None:
        """Wait until no message is pending or delivery stalls. No more may be committed."""
        self.notify_last_message()
        self._drain_requested.set()
        self._progress_time = time.monotonic()
        while (
            not self.task.done() and (timeout := self._get_drain_deadline() - time.monotonic()) > 0
        ):
            await asyncio.wait([self.task], timeout=timeout)

    def _get_drain_deadline(self) -> float:
        start_time = self._progress_time
        if self._retry_after_time <= start_time + DRAIN_RETRY_AFTER_TIMEOUT_SECONDS:
            start_time = max(start_time, self._retry_after_time)
        return start_time + DRAIN_STALL_TIMEOUT_SECONDS

    async def _deliver_messages(self) -> None:
        # Not tenacity: each delivery resets the backoff, and `drain_messages` shortens it.
        try:
            with suppress(DiskFullError):
                await self._store.run_update(deliveries.rewind_cursor, self._receiver_id)
            while True:
                try:
                    await self._send_until_finished()
                    return
                except Exception as error:
                    # A failure of the store is retried too, or delivery would end unnoticed.
                    await self._record_failure(error)
                    await self._wait_before_retry(error)
        finally:
            await self._connection.close(DISCONNECT_TIMEOUT_SECONDS)

    async def _send_until_finished(self) -> None:
        """Send messages as they are committed. Raise OSError if the receiver is unavailable."""
        store = self._store
        while True:
            is_last_pass = self._is_finishing
            self._has_new_messages.clear()
            # If it is now accepted, the cursor returns to it, so the other denied ones follow.
            if message := await store.run_query(deliveries.find_denied_message, self._receiver_id):
                await self._send_message(message)
            while message := await store.run_query(deliveries.find_next_message, self._receiver_id):
                await self._send_message(message)
                self._progress_time = time.monotonic()
            if await store.run_query(deliveries.find_denied_message, self._receiver_id):
                await wait_for_event(self._has_new_messages, self._advance_backoff())
            elif is_last_pass:
                return
            else:
                await self._has_new_messages.wait()

    async def _send_message(self, message: QueuedMessage) -> None:
        """Send `message` and store the outcome. Raise OSError if the receiver is unavailable."""
        try:
            await self._connection.send_event(json.loads(message.json))
        except OSError:
            raise
        except EventDeniedError as error:
            description = self._log_error(error, "trying again later")
            await self._store.run_update(deliveries.mark_denied, message, description)
        except Exception as error:
            description = self._log_error(error, "the event is refused")
            await self._store.run_update(deliveries.mark_refused, message, description)
        else:
            self._backoff_seconds = INITIAL_BACKOFF_SECONDS
            self._logged_consequence = None
            await self._store.run_update(deliveries.mark_delivered, message)

    async def _record_failure(self, error: Exception) -> None:
        description = self._log_error(error, "trying again")
        with suppress(DiskFullError):
            await self._store.run_update(
                deliveries.set_receiver_error, self._receiver_id, description
            )

    async def _wait_before_retry(self, error: Exception) -> None:
        """Wait for the backoff, or for the delay that the receiver requested if that is longer."""
        backoff_seconds = self._advance_backoff()
        delay_seconds = min(backoff_seconds, DRAIN_BACKOFF_SECONDS)
        if isinstance(error, RetryLaterError) and error.delay_seconds:
            self._retry_after_time = time.monotonic() + error.delay_seconds
            delay_seconds = max(delay_seconds, error.delay_seconds)
        await asyncio.sleep(delay_seconds)
        await wait_for_event(self._drain_requested, backoff_seconds - delay_seconds)

    def _advance_backoff(self) -> float:
        """Return the current backoff in seconds, and double the next one."""
        backoff_seconds = self._backoff_seconds
        self._backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)
        return backoff_seconds

    def _log_error(self, error: Exception, consequence: str) -> str:
        """Return `error` as one line without URLs. Log it if `consequence` has changed."""
        text = " ".join(redact_urls(str(error)).split()) or type(error).__name__
        description = text[:MAX_ERROR_LENGTH].encode(errors="replace").decode()
        if consequence != self._logged_consequence:
            log.warning("%s: %s; %s", self._address, description, consequence)
            self._logged_consequence = consequence
        return description
