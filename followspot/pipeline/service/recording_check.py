"""Checking, from the server, that a recording is still the one that a source tracked."""

import asyncio

from followspot.io.file_identity import matches_identity
from followspot.operators.sources.base import Source
from followspot.pipeline.service.media_client import MediaClient
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord, get_source_view


async def is_tracked_recording(
    store: Store, source: SourceRecord, recording: Source, media_client: MediaClient
) -> bool:
    """Return whether the results of `source` came from `recording` as it is now."""
    if source.identity:
        return await asyncio.to_thread(matches_identity, recording.files, source.identity)
    view = await store.run_query(get_source_view, source.id)
    return view is None or await media_client.matches_first_frame(recording, view)
