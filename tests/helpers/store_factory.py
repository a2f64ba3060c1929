"""Creates a large finished job through the store's own functions, without tracking."""

import asyncio
from contextlib import closing

import numpy as np

from followspot.operators.analytics.shapes import list_all_series
from followspot.operators.base import View
from followspot.operators.coverage import CountSetup, CoverageSpan
from followspot.operators.imaging.jpeg import encode_jpeg
from followspot.operators.sources import synthetic
from followspot.pipeline.store import jobs, results, rows
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import end_source, list_sources
from followspot.pipeline.stream.results import FrameStamp, ResultBatch
from followspot.types import Box, Event, Observation

ORIGIN = 1_790_000_000.0
FPS = 10
ROWS_PER_BATCH = 1000
CYCLE_FRAMES = 300
LOST_FROM_FRAME = 290
"""In each cycle, a target is lost from this frame on."""


def create_finished_job(
    data_directory, source_count, target_count, frame_count, live=False, uri="laps.mp4", still=None
):
    """Store a job whose targets are each lost for one second in 30, and return its id.

    The server shows the recording only if `still` is the JPEG of its first frame.
    """
    still = still or encode_jpeg(synthetic.draw_background(seed=1))
    data_directory.mkdir(parents=True, exist_ok=True)
    source_names = [f"s{index}" for index in range(source_count)]
    batches = _generate_batches(target_count, frame_count, still)
    with closing(Store(data_directory)) as store:
        return asyncio.run(_store_job(store, source_names, batches, live, uri))


def list_observations(db):
    """Return every observation of the first job in the store."""
    records = rows.list_rows(db, list_sources(db, 1), rows.RowFilter(), after=None, limit=10**9)
    return [record.observation for record in records]


async def _store_job(store, source_names, batches, live, uri):
    document = {"sources": [{"name": name, "uri": uri} for name in source_names]}
    job_sources = [(name, live) for name in source_names]
    job = await store.run_update(jobs.create_job, "filled", "filled", document, None, job_sources)
    sources = await store.run_query(list_sources, job.number)
    for batch in batches:
        for source in sources:
            await store.run_update(results.commit_results, job.number, source.id, batch)
    for source in sources:
        await store.run_update(end_source, source.id, "succeeded", None)
    await store.run_update(jobs.end_job, job.number, None)
    return job.id


def _generate_batches(target_count, frame_count, still):
    view = View(640, 360, FPS, ORIGIN, still)
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, target_count))
    frames_per_batch = max(1, ROWS_PER_BATCH // target_count)
    for first_frame in range(0, frame_count, frames_per_batch):
        batch = ResultBatch(view=view if first_frame == 0 else None)
        for frame in range(first_frame, min(first_frame + frames_per_batch, frame_count)):
            _add_frame(batch, frame, phases)
        setup = CountSetup(series=list_all_series([]))
        batch.coverage.append(CoverageSpan(first_frame / FPS, (frame + 1) / FPS, ORIGIN, setup))
        yield batch


def _add_frame(batch, frame, phases):
    """Append one frame to `batch`. Each target moves on a Lissajous curve."""
    time = frame / FPS
    positions = (np.sin(phases + time / np.array([[7], [11]])) + 1) * [[275], [150]]
    for number, (x, y) in enumerate(positions.T.tolist(), 1):
        cycle_frame = (frame + 7 * number) % CYCLE_FRAMES
        box = Box(x, y, 84.37, 44.12)
        observation = Observation(frame, time, str(number), box, 0.9, ORIGIN + time)
        if cycle_frame >= LOST_FROM_FRAME and frame >= 10:
            observation = observation._replace(box=None, score=0.0)
        batch.observations.append(observation)
        if event_type := _get_event_type(frame, cycle_frame):
            batch.events.append(Event.of(event_type, observation, box.foot))
    batch.frame_count += 1
    batch.last_frame = FrameStamp(frame, time)


def _get_event_type(frame, cycle_frame):
    if frame == 0:
        return "started"
    if frame <= 20:
        return None
    return {LOST_FROM_FRAME: "lost", 0: "found"}.get(cycle_frame)
