"""The service's delivery of events, and the final events of a source that is not resumed."""

import asyncio
import shutil
import time
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import pytest

from followspot.operators.sources import synthetic
from followspot.operators.sources.base import SourceHealth
from followspot.pipeline.config.commit_policy import CommitPolicy
from followspot.pipeline.delivery.publisher import EventPublisher
from followspot.pipeline.distributed.worker_setup import get_cached_model
from followspot.pipeline.service.job_manager import JobManager
from followspot.pipeline.service.retention import SECONDS_PER_DAY, RetentionPolicy, RetentionWorker
from followspot.pipeline.service.source_results import SourceResultWriter
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import deliveries, events, jobs, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.stream.backend import create_local_backend
from followspot.pipeline.stream.loop import SourceLoop
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from followspot.trackers.settings import Settings
from tests.helpers.processes import wait_until
from tests.helpers.receivers import WebhookReceiver

SOURCE = {"name": "a", "uri": "clip.mp4", "targets": [{"box": list(synthetic.get_van_box(0))}]}
ZONE = {"type": "zone", "name": "all", "points": [[0, 0], [2000, 0], [2000, 2000], [0, 2000]]}
TRACKED_FRAME_COUNT = 6
FINAL_EVENT_TYPES = ["started", "enter", "exit", "ended"]


def test_the_backlog_shows_in_the_job_and_is_delivered_after_its_end(server):
    with WebhookReceiver(status=503) as receiver:
        url = receiver.url.replace("//", "//user:hunter2@")
        job_id = server.create_job(SOURCE, sinks=[{"type": "webhook", "url": url}])
        server.wait_for_job(job_id)
        job = server.wait_for_job(job_id, lambda job: job["undelivered_events"] == 2)
        assert "hunter2" not in str(job)
        assert f'undelivered_events{{job_id="{job_id}"}} 2' in server.get("/metrics").text
        receiver.status = 200
        wait_until(lambda: not server.get(f"/v1/jobs/{job_id}")["undelivered_events"])
    assert [body["type"] for body in receiver.accepted] == ["started", "ended"]


def test_a_ca_file_is_confined_to_the_media_root(server):
    sink = {"type": "webhook", "url": "https://127.0.0.1/", "ca_file": "../server.log"}
    error = server.assert_rejected("POST", "/v1/jobs", json={"sources": [SOURCE], "sinks": [sink]})
    assert "outside" in error["message"]


@pytest.fixture
def workspace(tmp_path, clip):
    workspace = Workspace(tmp_path / "data", tmp_path / "media")
    workspace.data_directory.mkdir()
    workspace.media_root.mkdir()
    shutil.copy(clip, workspace.media_root)
    return workspace


async def store_interrupted_job(workspace, receiver):
    """Store a job as a kill leaves a camera's: with rows that are later than the checkpoint."""
    sinks = [{"type": "webhook", "url": receiver.url}]
    document = {"sources": [SOURCE], "operators": [ZONE], "sinks": sinks}
    plan = await workspace.create_plan(document, "job")
    policy = CommitPolicy(checkpoint_interval_seconds=1000, commits_each_frame=True)
    loop = SourceLoop(replace(plan.tasks["a"], commit_policy=policy))
    backend = create_local_backend(get_cached_model(Settings(device="cpu")))
    with (
        closing(Store(workspace.data_directory)) as store,
        closing(loop.run_steps(backend)) as steps,
    ):
        job = await store.run_update(jobs.create_job, "job", "name", document, None, [("a", False)])
        source = await store.run_query(sources.get_source, job.number, "a")
        await store.run_update(sources.begin_source, source.id)
        publisher = EventPublisher(store, job.number, job.id, plan.messengers)
        await publisher.start_delivery()
        await publisher.close()
        writer = SourceResultWriter(store, publisher, source)
        for step, checkpoint in islice(steps, TRACKED_FRAME_COUNT):
            batch = ResultBatch(
                step.observations, step.events, checkpoint, step.view, frame_count=1
            )
            batch.last_frame = FrameStamp(step.frame.index, step.frame.time)
            batch.health = SourceHealth(progress=0.3)
            await writer.commit_batch(batch)
        await store.run_update(jobs.mark_job_stopping, job.number)
    return job


@asynccontextmanager
async def restart_service(workspace):
    """Yield the store and the retention worker once the resumed jobs have ended, with no worker."""
    with closing(Store(workspace.data_directory)) as store:
        retention = RetentionWorker(store, workspace.jobs_directory, RetentionPolicy(keep_days=1))
        manager = JobManager(
            store, SimpleNamespace(cpu_count=1), workspace, None, retention, lambda: 0
        )
        await manager.resume_jobs()
        try:
            await wait_in_loop(lambda: not manager.running_jobs)
            yield store, retention
        finally:
            await manager.suspend_jobs()


async def wait_in_loop(condition):
    await asyncio.to_thread(wait_until, condition)


@pytest.mark.parametrize(("is_plan_invalid", "state"), [(False, "stopped"), (True, "failed")])
def test_a_source_that_is_not_resumed_ends_its_visits_and_targets(
    workspace, is_plan_invalid, state
):
    async def resume_interrupted_job(receiver):
        job = await store_interrupted_job(workspace, receiver)
        if is_plan_invalid:
            (workspace.media_root / "clip.mp4").unlink()
            (workspace.media_root / "clip.mp4").symlink_to(workspace.data_directory)
        async with restart_service(workspace) as (store, _):
            await wait_in_loop(lambda: len(receiver.list_distinct_events()) == 4)
            source = await store.run_query(sources.get_source, job.number, "a")
            assert (source.state, source.progress) == (state, 0.3)
            return await store.run_query(events.list_events, EventFilter(job.number), None, 10)

    with WebhookReceiver() as receiver:
        records = asyncio.run(resume_interrupted_job(receiver))
    assert [record.event.type for record in records] == FINAL_EVENT_TYPES
    assert [body["type"] for body in receiver.list_distinct_events()] == FINAL_EVENT_TYPES
    exit_event = records[2].event
    assert exit_event.frame == TRACKED_FRAME_COUNT - 1
    assert exit_event.seconds == pytest.approx(exit_event.time)


def test_an_ended_job_keeps_its_backlog_through_retention_and_a_resume_interrupted_job(workspace):
    expiry_time = time.time() + 2 * SECONDS_PER_DAY

    async def restart_twice(receiver):
        job = await store_interrupted_job(workspace, receiver)
        async with restart_service(workspace) as (store, retention):
            await retention.run_once(expiry_time)
            assert await store.run_query(deliveries.sum_backlogs) == [(job.id, 4, 0)]
        (workspace.media_root / "clip.mp4").unlink()
        receiver.status = 200
        async with restart_service(workspace) as (store, retention):
            await wait_in_loop(lambda: not store.run_query_blocking(deliveries.sum_backlogs))
            await retention.run_once(expiry_time)
            assert not await store.run_query(jobs.count_jobs_by_state)
            assert not await store.run_query(deliveries.list_receivers, job.number)

    with WebhookReceiver(status=503) as receiver:
        asyncio.run(restart_twice(receiver))
    assert [body["type"] for body in receiver.list_distinct_events()] == FINAL_EVENT_TYPES
