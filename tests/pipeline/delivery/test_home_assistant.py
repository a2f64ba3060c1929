"""Home Assistant's discovery, states and availability, against a real broker."""

import asyncio
import json
import re
import signal
import socket
import time
from contextlib import closing

import pytest

from followspot import Line, Zone
from followspot.operators.coverage import Series
from followspot.operators.sinks.mqtt import Mqtt
from followspot.pipeline.delivery import home_assistant
from followspot.pipeline.delivery.home_assistant import DeviceSettings, HomeAssistantDevice
from followspot.pipeline.stream.results import ResultBatch
from followspot.types import Event
from tests.helpers.cameras import VideoPublisher
from tests.helpers.commands import run_cli
from tests.helpers.documents import read_csv_rows, write_pipeline
from tests.helpers.processes import wait_until
from tests.helpers.receivers import run_mosquitto
from tests.operators.sinks.test_mqtt import needs_mosquitto, subscribe_to_all
from tests.pipeline.service.test_cameras import VAN, add_camera, create_zone

pytestmark = needs_mosquitto

CONFIG_TOPIC = re.compile(r"homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config", re.ASCII)
DOOR = Line(name="门/#", points=[(5, 0), (5, 9)], direction_names={"rightward": "in"})
YARD = Zone(name="yard", points=[(0, 0), (9, 0), (9, 9)])
SETTINGS = DeviceSettings("id", "Gate", "Asia/Kolkata", [DOOR, YARD], None)


class Broker:
    """Reads what a Home Assistant would get that has just connected: the retained messages."""

    def __init__(self, port, process):
        self.port = port
        self.process = process
        self.url = f"mqtt://127.0.0.1:{port}"

    def read_retained(self):
        with subscribe_to_all(self.port) as messages:
            time.sleep(0.1)
        return {item.topic: item.payload.decode() for item in messages if item.retain}

    def read_entities(self):
        """Return the state of each entity, by its device's name followed by its own."""
        payloads = self.read_retained()
        entities = {}
        for topic in filter(CONFIG_TOPIC.fullmatch, payloads):
            config = json.loads(payloads[topic])
            availability_topic = config.get("availability_topic")
            is_available = not availability_topic or payloads.get(availability_topic) == "online"
            state = payloads.get(config["state_topic"]) if is_available else "unavailable"
            entities[f"{config['device']['name']} {config['name']}"] = state
        return entities

    def wait_for_entities(self, expected):
        """Return all the entities, once they include `expected`."""
        return wait_until(
            lambda: (entities := self.read_entities()).items() >= expected.items() and entities
        )


@pytest.fixture
def broker(tmp_path):
    with run_mosquitto(tmp_path) as (port, process):
        yield Broker(port, process)


@pytest.fixture
def sinks(broker):
    return [Mqtt(url=broker.url, home_assistant=True)]


@pytest.fixture
def device(broker):
    device = HomeAssistantDevice()
    yield device
    asyncio.run(device.close())


def create_batch(*events, utc=None):
    """Return one frame's results. Each of `events` is a type, a name and a detail."""
    utc = utc or time.time()
    return ResultBatch(
        frame_count=1,
        events=[
            Event(event_type, 0, 0, utc, "1", name=name, detail=detail)
            for event_type, name, detail in events
        ],
    )


def test_states_continue_from_the_stored_counts_and_reset_at_midnight(broker, sinks, device):
    device.apply_settings(sinks, SETTINGS, {Series("crossed", DOOR.name, "in"): 40})
    device.observe_batch(create_batch(("crossed", DOOR.name, "in"), ("enter", "yard", None)))
    assert broker.wait_for_entities({"Gate yard occupancy": "1"}) == {
        "Gate New targets today": "0",
        "Gate 门/# in today": "41",
        "Gate 门/# leftward today": "0",
        "Gate yard entries today": "1",
        "Gate yard occupancy": "1",
        "Gate yard occupied": "ON",
        "Gate Video": "online",
    }
    device.observe_batch(create_batch(("exit", "yard", None), utc=time.time() + 86_400))
    broker.wait_for_entities({"Gate 门/# in today": "0", "Gate yard occupied": "OFF"})


def test_camera_is_unavailable_without_video(broker, sinks, device, monkeypatch):
    device.apply_settings(sinks, SETTINGS)
    unavailable = {"Gate yard occupancy": "unavailable", "Gate Video": "offline"}
    broker.wait_for_entities(unavailable)
    for end_video in (
        lambda: device.observe_batch(create_batch(("disconnected", None, None))),
        lambda: monkeypatch.setattr(home_assistant, "FRAME_TIMEOUT_SECONDS", 0),
    ):
        device.observe_batch(create_batch())
        broker.wait_for_entities({"Gate Video": "online"})
        end_video()
        broker.wait_for_entities(unavailable)


def test_lost_connection_sends_the_last_will_and_is_restored(broker, sinks, device, monkeypatch):
    connections = []
    create_connection = socket.create_connection

    def record_connection(*arguments, **options):
        connections.append(create_connection(*arguments, **options))
        return connections[-1]

    with monkeypatch.context() as patch:
        patch.setattr(socket, "create_connection", record_connection)
        device.apply_settings(sinks, SETTINGS)
        wait_until(lambda: connections)
    device.observe_batch(create_batch())
    broker.wait_for_entities({"Gate Video": "online"})
    with subscribe_to_all(broker.port) as messages, closing(connections[0].dup()) as connection:
        connection.shutdown(socket.SHUT_RDWR)

        def list_availabilities():
            return [item.payload for item in messages if item.topic.endswith("/availability")]

        wait_until(lambda: list_availabilities() == [b"online", b"offline", b"online"])


def test_entities_of_an_earlier_process_are_removed(broker, sinks, device):
    earlier_device = HomeAssistantDevice()
    earlier_device.apply_settings(sinks, SETTINGS)
    earlier_device.observe_batch(create_batch())
    broker.wait_for_entities({"Gate Video": "online"})
    asyncio.run(earlier_device.close())
    broker.wait_for_entities({"Gate Video": "offline", "Gate yard occupied": "unavailable"})
    device.apply_settings(sinks, SETTINGS._replace(operators=[]))
    wait_until(lambda: set(broker.read_entities()) == {"Gate Video", "Gate New targets today"})
    device.apply_settings([], SETTINGS)
    wait_until(lambda: not broker.read_retained())


def test_denied_topics_are_published_once_permitted(tmp_path, caplog):
    with run_mosquitto(tmp_path, acl="topic read #\ntopic write followspot/#") as arguments:
        broker = Broker(*arguments)
        sinks = [Mqtt(url=broker.url, home_assistant=True)]
        device = HomeAssistantDevice()
        device.apply_settings(sinks, SETTINGS)
        wait_until(lambda: "denied topic 'homeassistant/" in caplog.text)
        (tmp_path / "acl").write_text("topic readwrite #\n")
        broker.process.send_signal(signal.SIGHUP)

        def has_entities():
            device.observe_batch(create_batch(("started", None, None)))
            return "Gate yard occupied" in broker.read_entities()

        wait_until(has_entities)
        asyncio.run(device.close())


def test_entities_and_counts_follow_a_camera(server, mediamtx, parked_van_h264, broker):
    settings = {
        "name": "porch",
        "uri": mediamtx.build_url("porch"),
        "time_zone": "Asia/Kathmandu",
        "operators": [create_zone("steps")],
        "sinks": [{"type": "mqtt", "url": broker.url, "home_assistant": True}],
    }
    with (
        mediamtx.publish_stream("porch", VideoPublisher(parked_van_h264)),
        add_camera(server, **settings) as camera,
    ):
        camera.wait_for_state("running")
        camera.add_van()
        broker.wait_for_entities({"porch steps occupancy": "1", "porch steps entries today": "1"})
        topics = set(broker.read_retained())

        camera.edit_settings(name="door", operators=[create_zone("steps"), create_zone("mat")])
        broker.wait_for_entities({"door steps occupancy": "1", "door mat entries today": "1"})
        assert topics < set(broker.read_retained())

        camera.edit_settings(enabled=False)
        broker.wait_for_entities({"door mat occupancy": "unavailable"})
        camera.edit_settings(operators=[create_zone("mat")])
        wait_until(lambda: not any("steps" in topic for topic in broker.read_retained()))

        items = camera.get_resource("/events/counts", name="steps", type="enter")["items"]
        assert sum(item["count"] or 0 for item in items) == 1
        assert items[0]["start"].endswith(":00:00+05:45")
        assert 0 < items[0]["coverage"] < 1
        today = server.get("/v1/events/counts", camera=camera.id, interval="day", last=1)
        assert camera.get_resource()["recent_counts"] == today["items"] != []
    wait_until(lambda: not broker.read_retained())


def test_run_publishes_states_and_counts_of_a_camera(mediamtx, parked_van_h264, broker, tmp_path):
    source = {"name": "shed", "uri": mediamtx.build_url("shed"), "targets": [VAN], "until": 2}
    sinks = [
        {"type": "mqtt", "url": broker.url, "home_assistant": True, "events": []},
        {"type": "counts", "path": "counts.csv"},
    ]
    pipeline = write_pipeline(tmp_path, sources=[source], operators=[create_zone("a")], sinks=sinks)
    with (
        mediamtx.publish_stream("shed", VideoPublisher(parked_van_h264)),
        subscribe_to_all(broker.port) as messages,
    ):
        run_cli("run", pipeline)
    assert {b"online", b"ON"} < {message.payload for message in messages}
    assert broker.read_entities()["shed Video"] == "offline"
    rows = read_csv_rows(tmp_path / "counts.csv")
    assert sum(int(row["count"]) for row in rows if row["type"] == "enter") == 1
