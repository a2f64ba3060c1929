"""Publishes events to an MQTT broker."""

import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from followspot.errors import require_field
from followspot.operators.sinks.mqtt_session import DEFAULT_PORTS, MqttSession, Will
from followspot.operators.sinks.network import (
    SendEvent,
    UrlMessenger,
    encode_event,
)

MAX_SOURCE_LEVELS = 64
"""Mosquitto disconnects a client whose topic has over 200 levels."""

_NONCHARACTERS = "".join(f"{chr(end - 2)}{chr(end - 1)}" for end in range(2**16, 18 * 2**16, 2**16))
_INVALID_TOPIC_CHARACTER = re.compile(
    rf"[+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]"
)
"""Wildcards, and the code points for which a broker may disconnect (MQTT 5.0, section 1.5.4)."""


@dataclass(frozen=True, kw_only=True)
class Mqtt(UrlMessenger):
    """Publishes each event as JSON to TOPIC/SOURCE/TYPE, with QoS 1."""

    schemes = tuple(DEFAULT_PORTS)
    topic: str = "followspot"
    home_assistant: bool = False
    """Whether each camera also appears in Home Assistant, with its counts and occupancy."""
    discovery_prefix: str = "homeassistant"

    def __post_init__(self) -> None:
        for key, text in (("topic", self.topic), ("discovery_prefix", self.discovery_prefix)):
            is_valid = 0 < len(text) <= 200 and not _INVALID_TOPIC_CHARACTER.search(text)
            allowed = "1 to 200 characters, without +, # or control characters"
            require_field(self, key, is_valid, allowed)

    def get_endpoint(self) -> str:
        return f"{self}/{self.topic}"

    @contextmanager
    def connect(self) -> Iterator[SendEvent]:
        with closing(self.open_session()) as session:
            yield lambda event: session.publish_message(
                self._build_topic(event), encode_event(event)
            )

    def open_session(self, will: Will | None = None) -> MqttSession:
        """Connect with MQTT 5, whose acknowledgements report a denial, or else with MQTT 3.1.1."""
        address = self._resolve_address()
        tls_context = None
        if address.scheme == "mqtts":
            tls_context = self._load_ca_file() or ssl.create_default_context()
        # Some older brokers just close the connection. So does a restarting one, hence two tries.
        for uses_version_5 in (True, True, False):
            session = MqttSession(address, tls_context, uses_version_5, will)
            if session.wait_until_connected():
                return session
        raise ConnectionError("the broker accepted neither MQTT 5 nor MQTT 3.1.1")

    def _build_topic(self, event: dict[str, Any]) -> str:
        *parents, name = event["source"].split("/", MAX_SOURCE_LEVELS - 1)
        levels = (*parents, name.replace("/", "_"), event["type"])
        return _INVALID_TOPIC_CHARACTER.sub("_", "/".join((self.topic, *levels)))
