"""Commits a camera's results, with messages for receivers that can change while it runs."""

import asyncio
from dataclasses import replace
from typing import override

from followspot.operators.base import Messenger
from followspot.pipeline.config.camera import validate_camera
from followspot.pipeline.delivery.home_assistant import DeviceSettings
from followspot.pipeline.delivery.publisher import EventPublisher
from followspot.pipeline.service.source_results import SourceResultWriter
from followspot.pipeline.store import deliveries
from followspot.pipeline.store.cameras import CameraRecord
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.stream.results import ResultBatch


class CameraResultWriter(SourceResultWriter):
    """Owns the camera's publisher, which also delivers while the camera is paused."""

    def __init__(self, store: Store, camera: CameraRecord, source: SourceRecord) -> None:
        super().__init__(store, EventPublisher(store, camera.job, camera.id, ()), source)
        self._messengers: tuple[Messenger, ...] | None = None
        """Those of the publisher, or None unless it is running."""
        self._commit_lock = asyncio.Lock()
        """Keeps a commit from addressing a receiver that is being removed."""

    @override
    async def commit_batch(self, batch: ResultBatch) -> None:
        async with self._commit_lock:
            await super().commit_batch(batch)

    async def update_sinks(self, camera: CameraRecord, messengers: tuple[Messenger, ...]) -> None:
        """Send later events to `messengers`, under the camera's current name.

        A corrected receiver gets its predecessor's pending messages. A removed one's are deleted.
        """
        self._source = replace(self._source, name=camera.name)
        self._set_publisher(self._publisher)
        spec = await asyncio.to_thread(validate_camera, camera.settings)
        settings = DeviceSettings(
            camera.id, camera.name, camera.time_zone or "UTC", spec.operators, spec.analysis_fps
        )
        async with self._commit_lock:
            await self.configure_home_assistant(messengers, settings)
        if messengers == self._messengers:
            return
        await self.close()
        publisher = EventPublisher(self._store, camera.job, camera.id, messengers)
        async with self._commit_lock:
            await publisher.start_delivery()
            self._set_publisher(publisher)
        receiver_ids = list(publisher.receivers)
        while await self._store.run_update(deliveries.purge_receivers, camera.job, receiver_ids):
            pass
        self._messengers = messengers

    async def close(self) -> None:
        """Stop delivery. The pending messages stay in the store."""
        self._messengers = None
        await self._publisher.close()
