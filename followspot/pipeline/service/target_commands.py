"""Adding targets to a running source and dropping them, through durable commands."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from followspot.errors import BusyError, ConflictError, FieldError, InputError, NotFoundError
from followspot.io.keyframes import Keyframe
from followspot.operators.base import Finder
from followspot.pipeline.config.task import MAX_FRAME_SIZE
from followspot.pipeline.service.camera_supervisor import CameraSupervisor
from followspot.pipeline.service.media_client import MediaClient
from followspot.pipeline.service.source_supervisor import StoredSourceSupervisor
from followspot.pipeline.store import commands, jobs, sources, targets
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.sources import SourceRecord
from followspot.types import Box, Start, check_name

MAX_PENDING_COMMANDS = 1000


class TargetCommandHandler:
    """Validates each command, stores it, and queues it for the source's worker.

    `source_name` may be None if the job has only one source.
    """

    def __init__(
        self,
        store: Store,
        media_client: MediaClient,
        find_supervisor: Callable[[str, str], StoredSourceSupervisor | None],
    ) -> None:
        self._store = store
        self._media_client = media_client
        self._find_supervisor = find_supervisor
        self._lock = asyncio.Lock()
        """Makes each check for a duplicate name atomic with its insert."""

    async def add_target(
        self, job_id: str, source_name: str | None, name: str | None, box: Box, frame: int | None
    ) -> tuple[str, Start]:
        """Add a target, and return the source's name and the target's start.

        `name` defaults to `added-N`, and `frame` to the last committed frame.
        """
        async with self._lock:
            source, supervisor = await self._get_active_source(job_id, source_name)
            if name is None:
                command_number = await self._store.run_query(
                    commands.get_next_command_number, source.id
                )
                name = f"added-{command_number}"
            _check_target_name(supervisor, name)
            if await self._has_target(supervisor, name):
                raise ConflictError(f"this source has had a target named {name!r}", "name")
            if frame is None:
                frame = source.frame or 0
            start = Start(name, box, frame)
            await self._check_start(source, supervisor, start)
            await self._submit_command(supervisor, name, box, frame)
        return source.name, start

    async def add_keyframe(self, job_id: str, source_name: str | None, keyframe: Keyframe) -> None:
        """Move a camera's target, or mark it as absent. Its rows change from the current frame."""
        name, box, frame = keyframe
        async with self._lock:
            source, supervisor = await self._get_active_source(job_id, source_name)
            target = await self._store.run_query(targets.find_target, source.id, name)
            if target is None:
                raise NotFoundError(f"there is no target named {name!r:.200}", "target")
            if target.last is not None:
                raise ConflictError(f"target {name!r} has ended; add a new one", "target")
            # A snapshot's frame may not be committed yet.
            if frame > (source.frame or 0) + (source.fps or 0):
                raise FieldError(f"frame {frame} is past the latest, {source.frame}", "frame")
            if start := keyframe.start:
                await self._check_start(source, supervisor, start)
            await self._submit_command(supervisor, name, box, frame, is_keyframe=True)

    async def drop_target(self, job_id: str, source_name: str | None, name: str) -> None:
        """Stop tracking the target called `name`. Its stored rows remain."""
        async with self._lock:
            _, supervisor = await self._get_active_source(job_id, source_name)
            if not await self._has_target(supervisor, name):
                raise NotFoundError(f"there is no target named {name!r:.200}", "target")
            await self._submit_command(supervisor, name, box=None, frame=0)

    async def _get_active_source(
        self, job_id: str, source_name: str | None
    ) -> tuple[SourceRecord, StoredSourceSupervisor]:
        """Return a source that can accept a command, or raise ConflictError or BusyError."""
        job = await self._store.run_query(jobs.get_job, job_id)
        source = await self._store.run_query(sources.get_source, job.number, source_name)
        supervisor = self._find_supervisor(job_id, source.name)
        if not supervisor or supervisor.has_ended or supervisor.is_stopping:
            reason = "this camera is paused or failed" if job.is_camera else "this source has ended"
            raise ConflictError(reason, "id")
        if len(supervisor.pending_commands) >= MAX_PENDING_COMMANDS:
            raise BusyError(f"{MAX_PENDING_COMMANDS} target commands are already pending")
        return source, supervisor

    async def _has_target(self, supervisor: StoredSourceSupervisor, name: str) -> bool:
        """Return whether the plan, the tracker or an earlier command has used `name`."""
        if any(start.target == name for start in supervisor.task.starts):
            return True
        return await self._store.run_query(targets.has_target, supervisor.source_id, name)

    async def _check_start(
        self, source: SourceRecord, supervisor: StoredSourceSupervisor, start: Start
    ) -> None:
        """Raise FieldError if the start's box is outside the image or its frame is unavailable."""
        max_width, max_height = MAX_FRAME_SIZE
        with FieldError.prefix_keys("box"):
            start.get_validated_box(source.width or max_width, source.height or max_height)
        try:
            if source.live:
                await supervisor.check_start(start)
            else:
                task = replace(supervisor.task, starts=(start,), keyframes=(), outputs=())
                await self._media_client.check_task(task)
        except InputError as error:
            # If the frame size is known, the box has already passed its check.
            raise FieldError(str(error), "frame" if source.width else "box") from None

    async def _submit_command(
        self,
        supervisor: StoredSourceSupervisor,
        name: str,
        box: Box | None,
        frame: int,
        is_keyframe: bool = False,
    ) -> None:
        command = await self._store.append_data(
            commands.add_command, supervisor.source_id, name, box, frame, is_keyframe
        )
        if supervisor.has_ended:
            raise ConflictError("this source has ended", "id")
        supervisor.pending_commands = [*supervisor.pending_commands, command]


def _check_target_name(supervisor: StoredSourceSupervisor, name: str) -> None:
    has_finder = any(isinstance(operator, Finder) for operator in supervisor.task.operators)
    # An edit can give a camera a finder later.
    is_camera = isinstance(supervisor, CameraSupervisor)
    with FieldError.prefix_keys("name"):
        check_name("target", name)
        if name.isdecimal() and (has_finder or is_camera):
            raise InputError("numeric names are reserved for this source's detected targets")
