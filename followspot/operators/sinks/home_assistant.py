"""The retained MQTT messages that present one camera to Home Assistant as a device."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from followspot._version import __version__
from followspot.io.completion_cache import compute_fingerprint
from followspot.operators.coverage import OCCUPANCY_TYPE, Series

ONLINE = "online"
OFFLINE = "offline"
NODE_HASH_LENGTH = 12
"""With its prefix, a node id is also a client id, of which brokers must accept 23 characters."""
_COUNT_NAMES = {
    "started": "New targets today",
    "crossed": "{name} {direction} today",
    "enter": "{name} entries today",
    "dwell": "{name} dwells today",
}


class DeviceState(NamedTuple):
    """What Home Assistant should show of one camera."""

    name: str
    is_online: bool
    values: Mapping[Series, int]
    """Today's count of each series, or for an occupancy series the targets inside now."""


class _Entity(NamedTuple):
    component: str
    object_id: str
    state: str
    options: dict[str, Any]


class DeviceTopics(NamedTuple):
    """Where one camera's messages go. They do not depend on its name, unless that is its id."""

    discovery_prefix: str
    base_topic: str
    device_id: str

    @property
    def node_id(self) -> str:
        return f"followspot{compute_fingerprint(tuple(self))[:NODE_HASH_LENGTH]}"

    @property
    def availability_topic(self) -> str:
        return self._get_state_topic("availability")

    def list_topic_filters(self) -> list[str]:
        """Return the filters that match all of the device's topics."""
        return [self._get_config_topic("+", "+"), self._get_state_topic("+")]

    def build_messages(self, state: DeviceState) -> dict[str, str]:
        """Return the payload of each topic. The availability is last, after the current values."""
        messages = {}
        availability = {"availability_topic": self.availability_topic}
        for entity in _generate_entities(state.values):
            state_topic = self._get_state_topic(entity.object_id)
            messages[state_topic] = entity.state
            options = entity.options | availability | {"state_topic": state_topic}
            messages |= self._build_config(state.name, entity.component, entity.object_id, options)
        video_options = {
            "name": "Video",
            "device_class": "connectivity",
            "entity_category": "diagnostic",
            "state_topic": self.availability_topic,
            "payload_on": ONLINE,
            "payload_off": OFFLINE,
        }
        messages |= self._build_config(state.name, "binary_sensor", "video", video_options)
        return messages | {self.availability_topic: ONLINE if state.is_online else OFFLINE}

    def _build_config(
        self, device_name: str, component: str, object_id: str, options: dict[str, Any]
    ) -> dict[str, str]:
        config = options | {
            "unique_id": f"{self.node_id}_{object_id}",
            "device": {"identifiers": [self.node_id], "name": device_name, "model": "followspot"},
            "origin": {"name": "followspot", "sw_version": __version__},
        }
        return {self._get_config_topic(component, object_id): json.dumps(config)}

    def _get_config_topic(self, component: str, object_id: str) -> str:
        return f"{self.discovery_prefix}/{component}/{self.node_id}/{object_id}/config"

    def _get_state_topic(self, object_id: str) -> str:
        return f"{self.base_topic}/state/{self.node_id}/{object_id}"


def _generate_entities(values: Mapping[Series, int]) -> Iterator[_Entity]:
    for series, value in values.items():
        object_id = _create_object_id(series)
        if series.type == OCCUPANCY_TYPE:
            options = {"name": f"{series.name} occupancy", "state_class": "measurement"}
            yield _Entity("sensor", object_id, str(value), options)
            options = {"name": f"{series.name} occupied", "device_class": "occupancy"}
            yield _Entity("binary_sensor", f"{object_id}_any", "ON" if value else "OFF", options)
        elif series.type in _COUNT_NAMES:
            # Home Assistant takes the fall to 0 at midnight as the start of a new cycle.
            name = _COUNT_NAMES[series.type].format(**series._asdict())
            options = {"name": name, "state_class": "total_increasing", "icon": "mdi:counter"}
            yield _Entity("sensor", object_id, str(value), options)


def _create_object_id(series: Series) -> str:
    """Return an id in the characters that discovery allows. Its hash keeps any two names apart."""
    words = re.findall(r"[a-z0-9]+", " ".join(filter(None, series)).lower())
    return f"{'_'.join(words)[:48]}_{compute_fingerprint(tuple(series))[:8]}"
