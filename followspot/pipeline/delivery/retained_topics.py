"""Keeps a device's retained MQTT messages equal to its current state."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing

from followspot.io.urls import redact_urls
from followspot.operators.sinks.home_assistant import OFFLINE, DeviceState, DeviceTopics
from followspot.operators.sinks.mqtt import Mqtt
from followspot.operators.sinks.mqtt_session import MqttSession, Will
from followspot.operators.sinks.network import EventDeniedError

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1.0
MIN_UPDATE_INTERVAL_SECONDS = 0.1
INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 10.0
REMOVAL_TIMEOUT_SECONDS = 60.0
"""How long the removal of a device is retried while its broker is unreachable."""


class RetainedTopicPublisher:
    """Publishes from its own thread, with a connection whose last will marks the device offline.

    There is no queue: after an outage, it sends only the latest state. It also clears any topic
    of the device that the broker has retained from an earlier configuration.
    """

    def __init__(
        self,
        sink: Mqtt,
        topics: DeviceTopics,
        get_state: Callable[[], DeviceState],
        predecessor: "RetainedTopicPublisher | None",
    ) -> None:
        """Start once the stopping `predecessor`, which has the same topics, has ended."""
        self.sink = sink
        self._topics = topics
        self._get_state = get_state
        self._predecessor = predecessor
        self._wakeup = threading.Event()
        self._is_stopping = False
        self._removal_deadline: float | None = None
        self._backoff_seconds = INITIAL_BACKOFF_SECONDS
        self._logged_error: str | None = None
        # A daemon, so that an unreachable broker cannot delay the exit of the process.
        self.thread = threading.Thread(target=self._publish_until_stopped, daemon=True)
        self.thread.start()

    @property
    def is_stopping(self) -> bool:
        return self._is_stopping

    def notify_state_change(self) -> None:
        """Announce that the state has changed."""
        self._wakeup.set()

    def request_stop(self, *, removes_device: bool) -> None:
        """Make the thread mark the device as offline, or clear all its topics, and then end."""
        if removes_device and not self._is_stopping:
            self._removal_deadline = time.monotonic() + REMOVAL_TIMEOUT_SECONDS
        self._is_stopping = True
        self.notify_state_change()

    def _publish_until_stopped(self) -> None:
        if self._predecessor:
            self._predecessor.thread.join()
            self._predecessor = None
        will = Will(self._topics.node_id, self._topics.availability_topic, OFFLINE)
        while True:
            try:
                with closing(self.sink.open_session(will)) as session:
                    self._publish_changes(session)
                    return
            except Exception as error:
                self._log_error(error)
            deadline = time.monotonic() + self._backoff_seconds
            self._backoff_seconds = min(2 * self._backoff_seconds, MAX_BACKOFF_SECONDS)
            while time.monotonic() < deadline:
                if self._is_stopping and time.monotonic() > (self._removal_deadline or -math.inf):
                    return
                time.sleep(MIN_UPDATE_INTERVAL_SECONDS)

    def _publish_changes(self, session: MqttSession) -> None:
        """Update the broker until `request_stop`. Raise OSError if the connection ends."""
        session.subscribe_to_topics(self._topics.list_topic_filters())
        retained_payloads: dict[str, str | None] = {}
        published_state = None
        is_complete = False
        while True:
            self._wakeup.clear()
            is_last_pass = self._is_stopping
            # This combines bursts of changes, and lets the retained messages arrive.
            time.sleep(MIN_UPDATE_INTERVAL_SECONDS)
            session.check_connection()
            state = self._get_state()
            if is_last_pass:
                state = state._replace(is_online=False)
            discovered_topics = session.pop_retained_topics()
            if discovered_topics or state != published_state or not is_complete or is_last_pass:
                is_removed = is_last_pass and self._removal_deadline is not None
                payloads = {} if is_removed else self._topics.build_messages(state)
                retained_payloads = dict.fromkeys(discovered_topics) | retained_payloads
                is_complete = self._publish_differences(session, retained_payloads, payloads)
                published_state = state
            if is_last_pass:
                return
            self._backoff_seconds = INITIAL_BACKOFF_SECONDS
            self._wakeup.wait(POLL_INTERVAL_SECONDS if is_complete else MAX_BACKOFF_SECONDS)

    def _publish_differences(
        self,
        session: MqttSession,
        retained_payloads: dict[str, str | None],
        payloads: dict[str, str],
    ) -> bool:
        """Bring `retained_payloads` to `payloads`. Return whether the broker accepted all of it."""
        obsolete_topics = [topic for topic in retained_payloads if topic not in payloads]
        # Home Assistant must drop an entity before it sees the empty state.
        obsolete_topics.sort(key=lambda topic: not topic.endswith("/config"))
        is_complete = True
        for topic, payload in (dict.fromkeys(obsolete_topics, "") | payloads).items():
            if retained_payloads.get(topic) == payload:
                continue
            try:
                session.publish_message(topic, payload.encode(), retain=True)
            except (EventDeniedError, ValueError) as error:
                if is_complete:
                    self._log_error(error)
                is_complete = False
                continue
            retained_payloads[topic] = payload
            if not payload:
                del retained_payloads[topic]
        if is_complete:
            self._logged_error = None
        return is_complete

    def _log_error(self, error: Exception) -> None:
        description = redact_urls(str(error)) or type(error).__name__
        if description != self._logged_error:
            log.warning("%s: Home Assistant's states: %s; trying again", self.sink, description)
            self._logged_error = description
