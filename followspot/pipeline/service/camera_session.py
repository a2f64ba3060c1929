"""A camera's stored tracking state between two workers: adapting it to an edit, or ending it."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from followspot import checkpoint
from followspot.errors import InputError
from followspot.operators.base import Operator
from followspot.operators.detection.association_state import Association
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.operator_ids import create_operator_ids
from followspot.pipeline.config.schema import remove_type_tag
from followspot.pipeline.service.source_results import SourceResultWriter
from followspot.pipeline.store import camera_sessions
from followspot.pipeline.store.camera_sessions import StoredSession
from followspot.pipeline.store.cameras import CameraRecord
from followspot.pipeline.store.database import Store
from followspot.pipeline.stream.checkpoint_format import (
    StreamCursor,
    decode_checkpoint,
    encode_checkpoint,
)
from followspot.pipeline.stream.messages import EncodedState
from followspot.pipeline.stream.operator_edits import migrate_state
from followspot.pipeline.stream.state import StreamState
from followspot.trackers.base import Scene
from followspot.trackers.settings import Settings
from followspot.types import Event


class _TrackingSettings(NamedTuple):
    """The settings that determine the meaning of a checkpoint, with their paths unresolved."""

    tracker: Settings | None
    """None if the settings are no longer valid, as after the removal of a plugin."""
    operators: dict[str, Operator]


async def open_session(store: Store, writer: SourceResultWriter, camera: CameraRecord) -> None:
    """Make the camera's checkpoint fit its settings. Its targets continue if they can."""
    # In the writer, so that it follows a commit whose caller was cancelled.
    session = await store.run_update(camera_sessions.get_session, camera.job)
    if session.settings is not None:
        old = await asyncio.to_thread(_parse_settings, session.settings)
        new = await asyncio.to_thread(_parse_settings, camera.settings)
        has_ended = session.source.state == "writing"
        if has_ended or old.tracker != new.tracker:
            await close_session(store, writer, camera)
        elif session.checkpoint and old.operators != new.operators:
            migrated, events = await asyncio.to_thread(
                _migrate_checkpoint, session.checkpoint, old.operators, new.operators
            )
            await writer.commit_events(session.source, events, migrated)
    await store.run_update(camera_sessions.save_session, camera.job, camera.settings)


async def close_session(
    store: Store, writer: SourceResultWriter, camera: CameraRecord, error: str | None = None
) -> None:
    """End the camera's targets, if a session is open. No worker may be running."""
    session = await store.run_update(camera_sessions.get_session, camera.job)
    if session.settings is None:
        return
    settings = await asyncio.to_thread(_parse_settings, session.settings)
    await writer.end_open_targets(settings.operators, error)
    next_checkpoint = await asyncio.to_thread(_create_empty_checkpoint, session)
    await store.run_update(camera_sessions.close_session, session.source, next_checkpoint)


def _parse_settings(settings: Mapping[str, Any]) -> _TrackingSettings:
    document = {key: settings[key] for key in ("tracker", "operators") if key in settings}
    try:
        spec = validate_pipeline(document | {"sources": [{"name": "camera", "uri": "unused"}]})
    except InputError:
        return _TrackingSettings(None, {})
    operator_ids = create_operator_ids(spec.operators)
    operators = dict(zip(operator_ids, map(remove_type_tag, spec.operators), strict=True))
    return _TrackingSettings(spec.tracker, operators)


def _migrate_checkpoint(
    data: bytes, old_operators: Mapping[str, Operator], new_operators: Mapping[str, Operator]
) -> tuple[bytes, list[Event]]:
    cursor, state = decode_checkpoint(data, old_operators)
    new_state, events = migrate_state(state, old_operators, new_operators)
    return encode_checkpoint(cursor, new_state), events


def _create_empty_checkpoint(session: StoredSession) -> bytes | None:
    """Return a checkpoint with no targets, which continues the clock and the targets' numbers."""
    if session.checkpoint is None:
        return None
    cursor, state = decode_checkpoint(session.checkpoint, {})
    association_fields = checkpoint.loads_raw(state.tracking).fields["association"].fields
    association = Association(last_target_number=association_fields["last_target_number"])
    empty_state = StreamState(Scene(), association=association, has_started_target=False)
    return encode_checkpoint(
        StreamCursor(cursor.position, cursor.last_command_number),
        EncodedState(checkpoint.dumps(empty_state), {}),
    )
