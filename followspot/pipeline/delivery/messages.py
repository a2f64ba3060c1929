"""Converts events to the messages of the outbox, and messengers to its receivers."""

import json
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from followspot.io.completion_cache import compute_fingerprint
from followspot.io.results import build_event_record
from followspot.operators.base import Messenger
from followspot.operators.sinks.network import UrlMessenger
from followspot.pipeline.store.deliveries import Message, ReceiverIdentity
from followspot.types import Event

KEY_LENGTH = 24


def identify_receiver(messenger: Messenger) -> ReceiverIdentity:
    """Return the identity of `messenger`. It omits a plugin's fields, which may be secret."""
    kind = type(messenger).__name__.lower()
    if not isinstance(messenger, UrlMessenger):
        return ReceiverIdentity(kind, compute_fingerprint((kind, messenger.events)), kind)
    fingerprint = compute_fingerprint((messenger.get_endpoint(), messenger.events))
    return ReceiverIdentity(kind, fingerprint, str(messenger))


class MessageBuilder:
    """Builds the messages of one source. Pass it each of the source's events once, in order."""

    def __init__(
        self,
        receivers: Mapping[int, Messenger],
        job_id: str,
        source_name: str,
        recording_id: str | None,
    ) -> None:
        """`receivers` are by id. `recording_id` is None for a camera, whose keys are random.

        A recording can be tracked again, so its keys are hashes of its id and of the event.
        """
        self._receivers = receivers
        self._job_id = job_id
        self._source_name = source_name
        self._recording_id = recording_id
        self._occurrence_counts: Counter[str] = Counter()
        """By the hash of an event, so that equal events get different keys."""

    def build_messages(self, events: Iterable[Event]) -> list[Message]:
        """Return a message for each event and each receiver that subscribes to its type."""
        messages = []
        for event in events:
            receiver_ids = [
                receiver_id
                for receiver_id, messenger in self._receivers.items()
                if messenger.events is None or event.type in messenger.events
            ]
            if receiver_ids:
                record = {"job": self._job_id} | build_event_record(self._source_name, event)
                key = self._create_key(record)
                text = json.dumps({"key": key} | record, default=_convert_value)
                messages += [Message(receiver_id, key, text) for receiver_id in receiver_ids]
        return messages

    def _create_key(self, record: Mapping[str, Any]) -> str:
        if self._recording_id is None:
            return secrets.token_hex(KEY_LENGTH // 2)
        digest = compute_fingerprint((self._recording_id, record))
        self._occurrence_counts[digest] += 1
        return compute_fingerprint((digest, self._occurrence_counts[digest]))[:KEY_LENGTH]


def _convert_value(value: Any) -> Any:
    """Return a JSON value for a NumPy scalar or another object in a plugin's event."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
