"""Assigns cameras to worker processes, and isolates the cameras that may have crashed one."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from followspot.errors import InputError, RunError, WorkerLostError
from followspot.pipeline.distributed.camera_host import CameraClient, CameraHost
from followspot.pipeline.distributed.scheduler import Node
from followspot.pipeline.distributed.worker_errors import (
    MAX_START_ATTEMPTS,
    START_TIMEOUT_SECONDS,
    call_actor,
)

REPEATED_CRASH_SECONDS = 600.0
"""A camera that loses two shared workers within this time is isolated, even if it was idle."""


class CameraHosts:
    """Each node has at most one shared host per CPU. A suspect has a host to itself."""

    def __init__(self, start_worker: Callable[[Node, bool], Any]) -> None:
        """`start_worker` starts a `CameraWorker` on a node, with or without a share of a GPU."""
        self._start_worker = start_worker
        self._shared_hosts: dict[Node, list[CameraHost]] = {}
        self._isolated_keys: set[Hashable] = set()
        self._crash_times: dict[Hashable, float] = {}
        self._diagnoses: dict[Hashable, asyncio.Task[None]] = {}
        """The searches in progress for the cause of a crash, by the keys of its cameras."""

    @asynccontextmanager
    async def connect_camera(
        self, node: Node, key: Hashable, uses_gpu: bool
    ) -> AsyncIterator[CameraClient]:
        """Yield a client of a responsive worker. `key` identifies the camera across restarts."""
        if diagnosis := self._diagnoses.get(key):
            await asyncio.shield(diagnosis)
        for _ in range(MAX_START_ATTEMPTS):
            if uses_gpu or key in self._isolated_keys:
                host = CameraHost(self._start_worker(node, uses_gpu))
            else:
                host = self._select_shared_host(node)
            client = host.add_client(key)
            try:
                if await _is_responsive(host):
                    yield client
                    return
            finally:
                self._release_client(node, host, client)
        raise WorkerLostError("Ray cannot start a worker process")

    def _select_shared_host(self, node: Node) -> CameraHost:
        """Return the least loaded host. Cameras share only when each CPU has a process."""
        hosts = self._shared_hosts.setdefault(node, [])
        if len(hosts) < node.cpu_count and all(host.clients for host in hosts):
            self._start_shared_host(node)
        return min(hosts, key=lambda host: len(host.clients))

    def _start_shared_host(self, node: Node) -> CameraHost:
        host = CameraHost(self._start_worker(node, False), partial(self._handle_failure, node))
        self._shared_hosts[node].append(host)
        return host

    def _release_client(self, node: Node, host: CameraHost, client: CameraClient) -> None:
        """Remove `client`, and close a host that it leaves empty, except for one spare."""
        host.remove_client(client)
        if client.has_failed_shared_step:
            self._isolated_keys.add(client.key)
        if host.clients or host.is_closed:
            return
        hosts = self._shared_hosts.get(node, [])
        if host not in hosts:
            host.close()
        elif sum(not other.clients for other in hosts) > 1:
            hosts.remove(host)
            host.close()

    def _handle_failure(self, node: Node, host: CameraHost) -> None:
        self._shared_hosts[node].remove(host)
        keys = {
            camera_id: client.key for camera_id, client in host.clients.items() if client.has_task
        }
        if not keys:
            return
        now = time.monotonic()
        for key in keys.values():
            if now - self._crash_times.get(key, -math.inf) < REPEATED_CRASH_SECONDS:
                self._isolated_keys.add(key)
            self._crash_times[key] = now
        replacement = self._start_shared_host(node)
        diagnosis = asyncio.create_task(self._isolate_suspects(host.id, keys, replacement))
        self._diagnoses |= dict.fromkeys(keys.values(), diagnosis)

    async def _isolate_suspects(
        self, failed_host_id: str, keys: Mapping[int, Hashable], replacement: CameraHost
    ) -> None:
        """Read the failed host's markers through `replacement`, which is on the same node."""
        with suppress(InputError, RunError):
            suspect_ids = await call_actor(
                replacement.actor.pop_suspects,
                failed_host_id,
                timeout_seconds=START_TIMEOUT_SECONDS,
            )
            self._isolated_keys.update(keys[index] for index in keys.keys() & suspect_ids)
        for key in keys.values():
            self._diagnoses.pop(key, None)


async def _is_responsive(host: CameraHost) -> bool:
    """Return whether the host's actor replies. If it does not, the host is closed."""
    try:
        await call_actor(host.actor.confirm_ready, timeout_seconds=START_TIMEOUT_SECONDS)
    except (InputError, RunError):
        host.report_failure()
        return False
    return True
