"""The MQTT sink, against a real broker."""

import asyncio
import json
import signal
import socketserver
import threading
from contextlib import contextmanager

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from followspot.operators.sinks.mqtt import Mqtt
from tests.helpers.processes import wait_until
from tests.helpers.receivers import (
    EVENTS,
    MOSQUITTO,
    OPENSSL,
    create_certificate,
    deliver_events,
    run_mosquitto,
    start_outbox,
)

needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")


@contextmanager
def subscribe_to_all(port):
    """Yield the list of the messages that the broker forwards."""
    messages = []
    subscribed = threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda client, userdata, message: messages.append(message)
    client.on_subscribe = lambda *_: subscribed.set()
    client.connect("127.0.0.1", port)
    client.subscribe("#", qos=1)
    client.loop_start()
    try:
        assert subscribed.wait(20)
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()


def create_sink(port):
    return Mqtt(url=f"mqtt://127.0.0.1:{port}", topic="site")


@needs_mosquitto
def test_any_source_name_gives_a_valid_topic(tmp_path):
    expected_levels = {
        "gate #1+": "gate _1_",
        "files/a\nb\x00\x85\uffff\U0001fffe\udce9é": "files/a_b_____é",
        "a/" * 300: "a/" * 63 + "a_" * 237,
    }
    with run_mosquitto(tmp_path) as (port, _), subscribe_to_all(port) as messages:
        for source_name in expected_levels:
            deliver_events(tmp_path, create_sink(port), EVENTS[:1], source_name)
        wait_until(lambda: len(messages) == len(expected_levels))
    assert {json.loads(message.payload)["source"]: message.topic for message in messages} == {
        name: f"site/{levels}/crossed" for name, levels in expected_levels.items()
    }


@needs_mosquitto
def test_denied_events_block_no_other_and_are_delivered_once_permitted(tmp_path):
    async def deliver_to_broker(port, broker):
        async with start_outbox(tmp_path, create_sink(port)) as outbox:
            await outbox.add_events(EVENTS, "private")
            await outbox.add_events(EVENTS[:1], "public")
            record = await outbox.wait_for_receiver(lambda record: record.delivered_count)
            assert (record.delivered_count, record.pending_count) == (1, len(EVENTS))
            assert "Not authorized" in record.error
            (tmp_path / "acl").write_text("topic readwrite #\n")
            broker.send_signal(signal.SIGHUP)
            record = await outbox.wait_for_receiver(lambda record: not record.pending_count)
            assert record.error is None

    with (
        run_mosquitto(tmp_path, acl="topic read #\ntopic write site/public/#") as (port, broker),
        subscribe_to_all(port) as messages,
    ):
        asyncio.run(deliver_to_broker(port, broker))
        wait_until(lambda: len(messages) == 1 + len(EVENTS))
    assert [json.loads(message.payload)["frame"] for message in messages] == [0, 0, 1, 2, 3, 4]


@needs_mosquitto
@pytest.mark.parametrize("setting", ["max_packet_size 500", "message_size_limit 500"])
def test_an_oversized_event_blocks_no_other(tmp_path, setting):
    events = [EVENTS[0]._replace(detail="x" * 1000), EVENTS[1]]
    with run_mosquitto(tmp_path, setting) as (port, _):
        record = deliver_events(tmp_path, create_sink(port), events)
    assert (record.refused_count, record.delivered_count) == (1, 1)


@needs_mosquitto
def test_rejected_credentials_can_be_retried(tmp_path):
    with (
        run_mosquitto(tmp_path, "allow_anonymous false") as (port, _),
        pytest.raises(ConnectionError, match="Not authorized"),
        create_sink(port).connect(),
    ):
        pass


@needs_mosquitto
@pytest.mark.skipif(not OPENSSL, reason="openssl is not installed")
def test_a_private_certificate_is_trusted_only_with_ca_file(tmp_path):
    ca_file, certificate = create_certificate(tmp_path)
    settings = (f"certfile {certificate}", f"keyfile {certificate.with_suffix('.key')}")
    with run_mosquitto(tmp_path, *settings) as (port, _):
        url = f"mqtts://127.0.0.1:{port}"
        with pytest.raises(OSError, match="certificate"), Mqtt(url=url).connect():
            pass
        assert deliver_events(tmp_path, Mqtt(url=url, ca_file=ca_file)).delivered_count == 5


@pytest.mark.parametrize("rejection", [b"\x20\x02\x00\x01", b""], ids=["connack", "disconnection"])
def test_a_broker_without_mqtt_5_gets_mqtt_311(tmp_path, rejection):
    payloads = []

    class Mqtt311Handler(socketserver.StreamRequestHandler):
        def read_packet_body(self):
            self.rfile.read(1)
            length = 0
            for shift in (0, 7, 14, 21):
                byte = int.from_bytes(self.rfile.read(1))
                length |= (byte & 127) << shift
                if byte < 128:
                    break
            return self.rfile.read(length)

        def handle(self):
            if not self.read_packet_body().startswith(b"\x00\x04MQTT\x04"):
                self.wfile.write(rejection)
                return
            self.wfile.write(b"\x20\x02\x00\x00")
            while body := self.read_packet_body():
                id_offset = 2 + int.from_bytes(body[:2])
                payloads.append(json.loads(body[id_offset + 2 :]))
                self.wfile.write(b"\x40\x02" + body[id_offset : id_offset + 2])

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Mqtt311Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            deliver_events(tmp_path, create_sink(server.server_address[1]))
        finally:
            server.shutdown()
    assert [payload["frame"] for payload in payloads] == list(range(5))
