"""The outbox of `followspot run`."""

import asyncio
import json

import psutil
import pytest
import yaml

from followspot.operators.sources import synthetic
from followspot.pipeline.batch.outbox import open_outbox
from followspot.pipeline.batch.summary import BatchSummary
from followspot.pipeline.config.loader import load_pipeline
from followspot.pipeline.delivery import dispatcher
from tests.helpers.commands import interrupt_cli, run_cli
from tests.helpers.processes import kill_processes
from tests.helpers.receivers import EVENTS, WebhookReceiver

PASSWORD = "hunter2"


def write_pipeline(directory, uri, *urls):
    source = {"name": "a", "uri": str(uri), "targets": [{"box": list(synthetic.get_van_box(0))}]}
    sinks = [{"type": "events", "path": "out/{source}.jsonl"}]
    sinks += [{"type": "webhook", "url": url} for url in urls]
    path = directory / "pipeline.yaml"
    path.write_text(yaml.safe_dump(json.loads(json.dumps({"sources": [source], "sinks": sinks}))))
    return path


def run_outbox(pipeline_path, events=()):
    """Pass `events` through the pipeline's outbox as one run, and return its delivery error."""
    plan = load_pipeline(pipeline_path)
    summary = BatchSummary()

    async def write_events():
        async with open_outbox(plan, summary) as outbox:
            await outbox.create_event_writer(plan.tasks["a"])(events)

    asyncio.run(write_events())
    return summary.delivery_error


@pytest.fixture
def short_drain(monkeypatch):
    monkeypatch.setattr(dispatcher, "DRAIN_STALL_TIMEOUT_SECONDS", 0.5)


def test_later_runs_fail_until_they_have_sent_what_a_killed_run_left(tmp_path, clip):
    def kill_run(process):
        parent = psutil.Process(process.pid)
        kill_processes([parent, *parent.children(recursive=True)])

    with WebhookReceiver(status=503) as receiver:
        url = receiver.url.replace("//", f"//user:{PASSWORD}@") + f"{PASSWORD}?key={PASSWORD}"
        path = write_pipeline(tmp_path, clip, url)
        interrupt_cli(
            "run", path, condition=lambda: any(tmp_path.rglob("*.done")), interrupt=kill_run
        )
        receiver.status = 400
        assert "2 events could not be delivered" in run_cli("run", path, status=1).stderr
        outbox_files = list(tmp_path.glob("out/.followspot/outbox-*/*"))
        assert outbox_files
        assert not any(PASSWORD.encode() in file.read_bytes() for file in outbox_files)
        receiver.status = 200
        assert "already done" in run_cli("run", path).stderr
    expected = list(map(json.loads, (tmp_path / "out/a.jsonl").read_text().splitlines()))
    assert [{key: body[key] for key in expected[0]} for body in receiver.accepted] == expected


@pytest.mark.usefixtures("short_drain")
def test_a_corrected_url_gets_the_backlog_once(tmp_path, clip):
    with WebhookReceiver(status=404) as failing, WebhookReceiver() as working:
        for _ in range(2):
            assert "5 events" in run_outbox(write_pipeline(tmp_path, clip, failing.url), EVENTS)
        assert run_outbox(write_pipeline(tmp_path, clip, working.url)) is None
    assert [body["frame"] for body in working.requests] == [0, 1, 2, 3, 4]


@pytest.mark.usefixtures("short_drain")
def test_a_camera_backlog_is_reported_when_its_receiver_is_removed(tmp_path):
    with WebhookReceiver(status=503) as removed, WebhookReceiver() as kept:
        camera_url = f"{kept.url}camera"
        run_outbox(write_pipeline(tmp_path, camera_url, removed.url, kept.url), EVENTS)
        error = run_outbox(write_pipeline(tmp_path, camera_url, kept.url))
    assert "no longer in the pipeline" in error
    assert len(kept.list_distinct_events()) == len(EVENTS)
