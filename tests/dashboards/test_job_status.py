"""Checks that a job's stored warnings and backlog reach its status and the metrics."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

from followspot.dashboards.job_status import get_job_status
from followspot.dashboards.metrics import render_metrics
from followspot.operators.source_warnings import SourceWarning
from followspot.operators.sources.base import SourceHealth
from followspot.pipeline.service.workspace import Workspace
from followspot.pipeline.store import deliveries, jobs, results, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.stream.results import ResultBatch


def test_incomplete_job_shows_its_warning_progress_and_backlog(tmp_path):
    def store_job(db):
        job = jobs.create_job(db, "cut", "cut", {}, None, [("gate", False)])
        identity = deliveries.ReceiverIdentity("webhook", "0", "http://127.0.0.1")
        (receiver_id,) = deliveries.register_receivers(db, job.number, [identity])
        warning = SourceWarning("truncated", f"{tmp_path}/a.mp4: is truncated", is_incomplete=True)
        batch = ResultBatch(health=SourceHealth(progress=0.25), warnings=(warning,))
        messages = [deliveries.Message(receiver_id, "key", "{}")]
        results.commit_results(db, job.number, 1, batch, messages)
        sources.end_source(db, 1, "failed", warning.message)
        jobs.end_job(db, job.number, None)

    with closing(Store(tmp_path)) as store:
        asyncio.run(store.run_update(store_job))
        service = SimpleNamespace(
            store=store,
            workspace=Workspace(tmp_path / "data", tmp_path),
            job_manager=SimpleNamespace(running_jobs={}),
            camera_manager=SimpleNamespace(runners={}),
            pool=SimpleNamespace(camera_capacity=1),
        )
        job = asyncio.run(get_job_status(service, "cut")).model_dump()
        metrics = asyncio.run(render_metrics(service)).decode()
    expected_warnings = [{"source": "gate", "message": "a.mp4: is truncated", "incomplete": True}]
    assert job["warnings"] == job["sources"][0]["warnings"] == expected_warnings
    assert job["progress"] == 0.25
    assert job["undelivered_events"] == job["receivers"][0]["undelivered_events"] == 1
    assert 'followspot_undelivered_events{job_id="cut"} 1.0' in metrics
    assert 'followspot_sources_with_warnings{job_id="cut"} 1.0' in metrics
