"""Tracks a live source's counts, occupancy and availability, for Home Assistant."""

import asyncio
import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from followspot.operators.analytics.shapes import list_all_series
from followspot.operators.base import Messenger, Operator
from followspot.operators.counts.intervals import DAY_SECONDS, create_buckets, parse_time_zone
from followspot.operators.counts.recorder import convert_event
from followspot.operators.counts.tally import OpenVisits
from followspot.operators.coverage import OCCUPANCY_TYPE, Series, TimeRange
from followspot.operators.sinks.home_assistant import DeviceState, DeviceTopics
from followspot.operators.sinks.mqtt import Mqtt
from followspot.operators.sources.camera import Camera
from followspot.pipeline.config.task import Task
from followspot.pipeline.delivery.retained_topics import RetainedTopicPublisher
from followspot.pipeline.stream.results import ResultBatch

CLOSE_TIMEOUT_SECONDS = 2.0
FRAME_TIMEOUT_SECONDS = 15.0
"""A source is offline when its next frame is this late, even if it reports no outage."""


class DeviceSettings(NamedTuple):
    """The settings of a live source that its device depends on."""

    id: str
    """Stays the same for as long as the entities should."""
    name: str
    time_zone: str
    operators: Iterable[Operator]
    analysis_fps: float | None

    @classmethod
    def from_task(cls, task: Task) -> "DeviceSettings":
        """Return the settings of a pipeline's camera, which only its name identifies."""
        assert isinstance(task.source, Camera)
        return cls(task.name, task.name, task.time_zone, task.operators, task.source.analysis_fps)


def select_home_assistant_sinks(messengers: Iterable[Messenger]) -> list[Mqtt]:
    return [sink for sink in messengers if isinstance(sink, Mqtt) and sink.home_assistant]


class HomeAssistantDevice:
    """One live source. It does nothing until `apply_settings` gives it a sink."""

    def __init__(self) -> None:
        self._publishers: dict[tuple[str, DeviceTopics], RetainedTopicPublisher] = {}
        """By broker and topics. A stopped one stays until it has ended, for its successor."""
        self._lock = threading.Lock()
        """Guards the fields below, which the publishers' threads read."""
        self._settings: DeviceSettings | None = None
        self._series: tuple[Series, ...] = ()
        self._counts: Counter[Series] = Counter()
        self._visits = OpenVisits()
        self._day = TimeRange(0.0, 0.0)
        self._last_frame_time = -math.inf
        """Monotonic seconds."""

    def apply_settings(
        self,
        messengers: Iterable[Messenger],
        settings: DeviceSettings,
        counts: Mapping[Series, int] | None = None,
        visits: OpenVisits | None = None,
    ) -> None:
        """Publish through `messengers`, and remove the device from any other broker.

        `counts` are today's so far, and `visits` are the targets that are inside each zone.
        """
        sinks = {
            (str(sink), DeviceTopics(sink.discovery_prefix, sink.topic, settings.id)): sink
            for sink in select_home_assistant_sinks(messengers)
        }
        if sinks:
            with self._lock:
                self._settings = settings
                self._series = list_all_series(settings.operators)
                self._day = TimeRange(0.0, 0.0)
                self._advance_day(time.time())
                self._counts = Counter(counts)
                self._visits = visits or OpenVisits()
        for key, publisher in list(self._publishers.items()):
            if publisher.sink != sinks.get(key):
                publisher.request_stop(removes_device=key not in sinks)
            if not publisher.thread.is_alive():
                del self._publishers[key]
        for key, sink in sinks.items():
            current = self._publishers.get(key)
            if current is None or current.is_stopping:
                current = RetainedTopicPublisher(sink, key[1], self._get_state, current)
                self._publishers[key] = current
            current.notify_state_change()

    def observe_batch(self, batch: ResultBatch) -> None:
        """Apply the source's next results. This never blocks on the network."""
        if not self._publishers:
            return
        with self._lock:
            was_online = self._is_online()
            if batch.frame_count:
                self._last_frame_time = time.monotonic()
            is_disconnected = any(event.type == "disconnected" for event in batch.events)
            if batch.has_ended or is_disconnected:
                self._last_frame_time = -math.inf
            for event in batch.events:
                counted = convert_event(event, event.utc or 0.0)
                self._visits.apply_event(counted)
                self._advance_day(counted.time)
                if counted.time >= self._day.start:
                    self._counts[Series(counted.type, counted.name, counted.direction)] += 1
            has_changed = bool(batch.events) or was_online != self._is_online()
        if has_changed:
            for publisher in self._publishers.values():
                publisher.notify_state_change()

    async def close(self, *, removes_device: bool = False) -> None:
        """Mark the device as offline, or remove it. Wait up to CLOSE_TIMEOUT_SECONDS for that."""
        threads = [publisher.thread for publisher in self._publishers.values()]
        for publisher in self._publishers.values():
            publisher.request_stop(removes_device=removes_device)
        await asyncio.gather(
            *(asyncio.to_thread(thread.join, CLOSE_TIMEOUT_SECONDS) for thread in threads)
        )

    def _get_state(self) -> DeviceState:
        with self._lock:
            assert self._settings is not None
            self._advance_day(time.time())
            values = {
                series: len(self._visits.targets_by_zone[str(series.name)])
                if series.type == OCCUPANCY_TYPE
                else self._counts[series]
                for series in self._series
            }
            return DeviceState(self._settings.name, self._is_online(), values)

    def _is_online(self) -> bool:
        assert self._settings is not None
        frame_period = 1 / (self._settings.analysis_fps or math.inf)
        return time.monotonic() - self._last_frame_time < frame_period + FRAME_TIMEOUT_SECONDS

    def _advance_day(self, utc: float) -> None:
        """Reset the counts if `utc` is in a later local day."""
        assert self._settings is not None
        if utc >= self._day.end:
            time_zone = parse_time_zone(self._settings.time_zone)
            self._day = TimeRange(*create_buckets(DAY_SECONDS, time_zone, utc, utc).edges)
            self._counts.clear()
