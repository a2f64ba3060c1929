"""A blocking connection to an MQTT broker."""

import ssl
from collections.abc import Sequence
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from followspot.io.urls import Address
from followspot.operators.sinks.network import TIMEOUT_SECONDS, EventDeniedError

if TYPE_CHECKING:
    from paho.mqtt.client import MQTTMessage
    from paho.mqtt.reasoncodes import ReasonCode

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
PUBLISH_OVERHEAD_BYTES = 10
"""The maximum size of a PUBLISH packet, apart from its topic and payload."""

_REFUSAL_REASONS = (
    "Topic name invalid",
    "Packet too large",
    "Payload format invalid",
    "Protocol error",
)
"""paho reports the last one when Mosquitto rejects a payload over its `message_size_limit`."""


class Will(NamedTuple):
    """The message that the broker publishes and retains when a connection is lost."""

    client_id: str
    """A new connection with this id ends the old one first, whose will thus cannot come late."""
    topic: str
    payload: str


class _Reply(NamedTuple):
    """An acknowledgement from the broker, or the end of the connection."""

    reason: "ReasonCode"
    is_disconnection: bool = False


class MqttSession:
    """One connection to a broker, with at most one packet awaiting acknowledgement."""

    def __init__(
        self,
        address: Address,
        tls_context: ssl.SSLContext | None,
        uses_version_5: bool,
        will: Will | None,
    ) -> None:
        from paho.mqtt.client import Client, MQTTv5, MQTTv311
        from paho.mqtt.enums import CallbackAPIVersion

        self._replies: SimpleQueue[_Reply] = SimpleQueue()
        self._retained_topics: SimpleQueue[str] = SimpleQueue()
        self._max_packet_bytes: int | None = None
        protocol = MQTTv5 if uses_version_5 else MQTTv311
        client_id = will.client_id if will else ""
        client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False
        )
        if will:
            client.will_set(will.topic, will.payload, qos=1, retain=True)
        client.on_message = self._handle_message
        client.on_connect = self._handle_connection
        client.on_publish = self._handle_acknowledgement
        client.on_disconnect = self._handle_disconnection
        client.username_pw_set(address.user, address.password or None)
        if tls_context:
            client.tls_set_context(tls_context)
        client.connect(address.host, address.port or DEFAULT_PORTS[address.scheme])
        client.loop_start()
        self._client = client

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def wait_until_connected(self) -> bool:
        """Return whether the broker supports the protocol version. If not, close the session.

        Raise ConnectionError if it rejects the connection for another reason.
        """
        reply = self._wait_for_reply()
        if reply and not reply.is_disconnection and not reply.reason.is_failure:
            return True
        self.close()
        if not reply or reply.is_disconnection or reply.reason == "Unsupported protocol version":
            return False
        raise ConnectionError(f"the broker rejected the connection: {reply.reason}")

    def check_connection(self) -> None:
        """Raise ConnectionError if the connection has ended."""
        if not self._replies.empty():
            raise ConnectionError("the connection to the broker ended while it was idle")

    def subscribe_to_topics(self, topic_filters: Sequence[str]) -> None:
        """Ask for the messages that the broker has retained under `topic_filters`."""
        self._client.subscribe([(topic_filter, 0) for topic_filter in topic_filters])

    def pop_retained_topics(self) -> list[str]:
        """Return the topics of the retained messages that have arrived since the last call."""
        return [self._retained_topics.get() for _ in range(self._retained_topics.qsize())]

    def publish_message(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Return once the broker has accepted the message.

        Raise ValueError if it is invalid, EventDeniedError if it is not permitted, and otherwise
        ConnectionError.
        """
        packet_bytes = len(topic.encode()) + len(payload) + PUBLISH_OVERHEAD_BYTES
        if self._max_packet_bytes and packet_bytes > self._max_packet_bytes:
            raise ValueError(
                f"the packet has {packet_bytes} bytes; the broker allows {self._max_packet_bytes}"
            )
        self.check_connection()
        self._client.publish(topic, payload, qos=1, retain=retain)
        reply = self._wait_for_reply()
        if reply is None:
            raise ConnectionError(f"the broker did not acknowledge within {TIMEOUT_SECONDS:g} s")
        if str(reply.reason) in _REFUSAL_REASONS:
            raise ValueError(f"the broker refused topic {topic!r:.200}: {reply.reason}")
        if reply.is_disconnection:
            raise ConnectionError(f"the connection to the broker ended: {reply.reason}")
        if reply.reason == "Not authorized":
            raise EventDeniedError(f"the broker denied topic {topic!r:.200}: {reply.reason}")
        if reply.reason.is_failure:
            raise ConnectionError(f"the broker did not accept the event: {reply.reason}")

    def _wait_for_reply(self) -> _Reply | None:
        """Return the next reply, or None after TIMEOUT_SECONDS."""
        try:
            return self._replies.get(timeout=TIMEOUT_SECONDS)
        except Empty:
            return None

    def _handle_connection(
        self, client: Any, userdata: Any, flags: Any, reason: "ReasonCode", properties: Any
    ) -> None:
        self._max_packet_bytes = getattr(properties, "MaximumPacketSize", None)
        self._replies.put(_Reply(reason))

    def _handle_acknowledgement(
        self, client: Any, userdata: Any, message_id: int, reason: "ReasonCode", properties: Any
    ) -> None:
        self._replies.put(_Reply(reason))

    def _handle_message(self, client: Any, userdata: Any, message: "MQTTMessage") -> None:
        if message.retain:
            self._retained_topics.put(message.topic)

    def _handle_disconnection(
        self, client: Any, userdata: Any, flags: Any, reason: "ReasonCode", properties: Any
    ) -> None:
        self._replies.put(_Reply(reason, is_disconnection=True))
