"""Delivery from the outbox across outages and restarts, to built-in and plugin messengers."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from followspot import Event
from followspot.operators.base import Messenger
from followspot.operators.sinks.webhook import Webhook
from followspot.pipeline.delivery import dispatcher
from followspot.pipeline.delivery.messages import MessageBuilder
from tests.helpers.receivers import EVENTS, WebhookReceiver, deliver_events, start_outbox


def list_frames(bodies):
    return [body["frame"] for body in bodies]


def test_a_dead_receiver_delays_no_other_and_resumes_at_its_cursor_after_a_restart(tmp_path):
    async def deliver_to_sinks(sinks, failing):
        async with start_outbox(tmp_path, *sinks) as outbox:
            await outbox.add_events([*EVENTS, Event("lost", 9, 0.9)])
            await outbox.wait_for_receiver(lambda record: record.delivered_count == 6, index=1)
            record = await outbox.wait_for_receiver(lambda record: record.error)
            assert (record.pending_count, record.error) == (3, "it responded with HTTP status 401")
        failing.status = 200
        async with start_outbox(tmp_path, *reversed(sinks)) as outbox:
            await outbox.publisher.wait_until_delivered()
            assert outbox.get_receiver().error is None

    with WebhookReceiver([200, 200], status=401) as failing, WebhookReceiver() as working:
        sinks = [Webhook(url=failing.url, events=("crossed",)), Webhook(url=working.url)]
        asyncio.run(deliver_to_sinks(sinks, failing))
    assert list_frames(failing.accepted) == [0, 1, 2, 3, 4]
    assert list_frames(working.requests) == [0, 1, 2, 3, 4, 9]


def test_drain_outlasts_retry_after_but_not_an_outage(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "DRAIN_STALL_TIMEOUT_SECONDS", 0.9)

    async def drain_outbox(receiver):
        async with start_outbox(tmp_path, Webhook(url=receiver.url)) as outbox:
            await outbox.add_events(EVENTS)
            await outbox.wait_for_receiver(lambda record: record.error)
            await outbox.publisher.drain_messages()
            return outbox.get_receiver()

    with WebhookReceiver([429, 200], status=503, headers={"Retry-After": "1"}) as receiver:
        monkeypatch.setattr(dispatcher, "DRAIN_RETRY_AFTER_TIMEOUT_SECONDS", 1.5)
        record = asyncio.run(drain_outbox(receiver))
    assert (record.delivered_count, record.pending_count) == (1, 4)


@dataclass(frozen=True, kw_only=True)
class RecordingMessenger(Messenger):
    """Its first connection fails with an error that is not an OSError."""

    password: str = "secret"
    events_sent: list = field(default_factory=list)
    connection_threads: list = field(default_factory=list)

    @contextmanager
    def connect(self):
        thread = threading.current_thread()
        self.connection_threads.append(thread)
        if len(self.connection_threads) == 1:
            raise RuntimeError(f"cannot connect to db://user:{self.password}@host")

        def send_event(event):
            assert threading.current_thread() is thread
            self.events_sent.append(event)

        yield send_event


def test_a_plugin_loses_no_event_to_a_failed_connection_and_leaks_no_field(tmp_path, caplog):
    messenger = RecordingMessenger()
    events = [event._replace(frame=np.int64(event.frame)) for event in EVENTS]
    deliver_events(tmp_path, messenger, events)
    assert list_frames(messenger.events_sent) == [0, 1, 2, 3, 4]
    assert "cannot connect" in caplog.text
    assert "secret" not in caplog.text
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_keys_are_distinct_and_repeat_only_for_the_same_recording():
    def create_keys(recording_id, source_name="gate"):
        builder = MessageBuilder({1: RecordingMessenger()}, "job", source_name, recording_id)
        batches = ([EVENTS[0], EVENTS[0]], [EVENTS[1], EVENTS[0]])
        return [message.key for events in batches for message in builder.build_messages(events)]

    assert create_keys("a") == create_keys("a")
    keys = [*create_keys("a"), *create_keys("b"), *create_keys("a", "yard")]
    keys += [*create_keys(None), *create_keys(None)]
    assert len(set(keys)) == 20
