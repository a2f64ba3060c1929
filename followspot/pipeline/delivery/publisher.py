"""Event delivery for one plan: a dispatcher for each of its messengers."""

import asyncio
from collections.abc import Sequence

from followspot.operators.base import Messenger
from followspot.pipeline.delivery.dispatcher import EventDispatcher
from followspot.pipeline.delivery.messages import MessageBuilder, identify_receiver
from followspot.pipeline.distributed.async_waits import cancel_tasks
from followspot.pipeline.store import deliveries
from followspot.pipeline.store.database import Store


class EventPublisher:
    """Delivers the messages that its caller commits to the store, after any stored ones."""

    def __init__(
        self, store: Store, job_number: int, job_id: str, messengers: Sequence[Messenger]
    ) -> None:
        """`job_id` is the value of `job` in each message."""
        self.receivers: dict[int, Messenger] = {}
        """The messengers by receiver id, after `start_delivery`."""
        self._store = store
        self._job_number = job_number
        self._job_id = job_id
        self._messengers = messengers
        self._dispatchers: list[EventDispatcher] = []

    async def start_delivery(self) -> None:
        """Register the receivers in the store, and start their dispatchers."""
        if not self._messengers:
            return
        identities = list(map(identify_receiver, self._messengers))
        receiver_ids = await self._store.run_update(
            deliveries.register_receivers, self._job_number, identities
        )
        self.receivers.update(zip(receiver_ids, self._messengers, strict=True))
        self._dispatchers = [
            EventDispatcher(self._store, receiver_id, messenger)
            for receiver_id, messenger in self.receivers.items()
        ]

    def create_message_builder(self, source_name: str, recording_id: str | None) -> MessageBuilder:
        """Return the builder of one source's messages. `recording_id` is None for a camera."""
        return MessageBuilder(self.receivers, self._job_id, source_name, recording_id)

    def notify_new_messages(self) -> None:
        """Announce that new messages were committed."""
        for dispatcher in self._dispatchers:
            dispatcher.notify_new_messages()

    async def wait_until_delivered(self) -> None:
        """Wait until no message is pending. No more may be committed. Cancelling stops delivery."""
        for dispatcher in self._dispatchers:
            dispatcher.notify_last_message()
        await asyncio.gather(*(each.task for each in self._dispatchers), return_exceptions=True)

    async def drain_messages(self) -> None:
        """Wait for as long as delivery makes progress. No more messages may be committed."""
        await asyncio.gather(*(dispatcher.drain_messages() for dispatcher in self._dispatchers))

    async def close(self) -> None:
        """Stop delivery. The pending messages stay in the store."""
        await cancel_tasks(dispatcher.task for dispatcher in self._dispatchers)
