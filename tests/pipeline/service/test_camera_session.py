import asyncio
from contextlib import closing

from followspot.operators.sources.base import SourcePosition
from followspot.pipeline.config.camera import build_camera_document
from followspot.pipeline.service.camera_results import CameraResultWriter
from followspot.pipeline.service.camera_session import close_session, open_session
from followspot.pipeline.store import camera_sessions, cameras, events, sources
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.stream.checkpoint_format import (
    StreamCursor,
    decode_checkpoint,
    encode_checkpoint,
)
from followspot.pipeline.stream.messages import IdleInput, StreamConfig
from followspot.pipeline.stream.results import ResultBatch
from tests.pipeline.stream.test_gaps import (
    BOX,
    ORANGE,
    FixedDetections,
    create_backend,
    create_inputs,
)

SETTINGS = {"name": "gate", "uri": "rtsp://camera/stream"}
CURSOR = StreamCursor(SourcePosition(8, 1.6, (640, 360), 1e9))


def track_van(checkpoint):
    """Return the batch of a few frames in which a finder starts a target."""
    state = decode_checkpoint(checkpoint, {}).state if checkpoint else None
    config = StreamConfig(operators={"finder": FixedDetections()}, restored_state=state)
    messages = [*create_inputs((BOX, ORANGE), gap_seconds=0), IdleInput(is_checkpoint_due=True)]
    outputs = [output for _, output in create_backend("longterm")(config, messages)]
    return ResultBatch(
        events=[event for output in outputs for event in output.events],
        checkpoint=encode_checkpoint(CURSOR, outputs[-1].state),
    )


def test_each_session_ends_its_targets_and_the_next_continues_their_numbers(tmp_path):
    async def run_sessions(store):
        document = build_camera_document(SETTINGS)
        camera = await store.run_update(cameras.create_camera, "id", SETTINGS, document)
        source = await store.run_query(sources.get_source, camera.job, None)
        writer = CameraResultWriter(store, camera, source)
        for _ in range(2):
            await open_session(store, writer, camera)
            session = await store.run_query(camera_sessions.get_session, camera.job)
            await writer.commit_batch(track_van(session.checkpoint))
            await close_session(store, writer, camera)

    with closing(Store(tmp_path)) as store:
        asyncio.run(run_sessions(store))
        records = store.run_query_blocking(events.list_events, EventFilter(job=1), None, 10)
    assert [(record.event.type, record.event.target) for record in records] == [
        ("started", "1"), ("ended", "1"), ("started", "2"), ("ended", "2"),
    ]  # fmt: skip
