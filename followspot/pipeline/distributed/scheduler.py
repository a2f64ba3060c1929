"""Node accounting and placement: which node runs a source, and when.

The scheduler tracks each node's load itself. On a cluster that it shares with other workloads, it
also reserves that load from Ray, but never waits indefinitely for resources that may not exist.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    nullcontext,
)
from dataclasses import dataclass

import ray

from followspot.errors import InputError
from followspot.pipeline.distributed.async_waits import wait_for_event
from followspot.pipeline.distributed.reservations import Reservation
from followspot.trackers.settings import Settings

NODE_POLL_SECONDS = 1.0
"""How often a queued recording checks whether the cluster has gained a node."""
MAX_TRACKERS_PER_GPU = 8
"""One actor's Python code cannot saturate a GPU, so several actors use each."""


@dataclass(eq=False)
class Node:
    """A Ray node's resources, and the load that the scheduler has assigned to it."""

    id: str
    cpu_count: int
    gpu_count: int
    cameras_per_cpu: float
    recording_cpu_count: int = 0
    """CPUs reserved by recordings in progress."""
    camera_count: int = 0

    @property
    def free_cpu_count(self) -> float:
        """Negative if the node is oversubscribed."""
        return self.cpu_count - self.recording_cpu_count - self.camera_count / self.cameras_per_cpu

    @property
    def trackers_per_gpu(self) -> int:
        """The number of tracker actors on each GPU. It leaves half of the CPUs for decoding."""
        tracker_count = self.cpu_count // (2 * (self.gpu_count or 1))
        return min(max(tracker_count, 1), MAX_TRACKERS_PER_GPU)


class Scheduler:
    """Assigns each source to a node, and queues recordings until CPUs are free."""

    def __init__(self, cameras_per_cpu: float, use_gpus: bool, is_cluster_shared: bool) -> None:
        self._is_cluster_shared = is_cluster_shared
        self._cameras_per_cpu = cameras_per_cpu
        self._use_gpus = use_gpus
        self._nodes: dict[str, Node] = {}
        self._recording_queue = asyncio.Lock()
        self._capacity_released = asyncio.Event()
        self.refresh_nodes()

    @property
    def nodes(self) -> list[Node]:
        """The live nodes that have a CPU, as of the last refresh."""
        return list(self._nodes.values())

    def refresh_nodes(self) -> None:
        """Read the node list from Ray. Known nodes keep their load."""
        live_nodes = {}
        for node_info in ray.nodes():
            node_id = node_info["NodeID"]
            resources = node_info["Resources"]
            if node_info["Alive"] and resources.get("CPU", 0) >= 1:
                live_nodes[node_id] = self._nodes.get(node_id) or Node(
                    id=node_id,
                    cpu_count=int(resources["CPU"]),
                    gpu_count=int(resources.get("GPU", 0)) if self._use_gpus else 0,
                    cameras_per_cpu=self._cameras_per_cpu,
                )
        self._nodes = live_nodes

    def find_eligible_nodes(self, settings: Settings) -> list[Node]:
        """Return the nodes that can run a tracker with `settings`, or raise InputError if none."""
        self.refresh_nodes()
        if not self._nodes:
            raise InputError("the Ray cluster has no CPU")
        nodes = [node for node in self.nodes if node.gpu_count or settings.device != "cuda"]
        if not nodes:
            raise InputError("device cuda needs an NVIDIA GPU and a CUDA build of torch; use cpu")
        return nodes

    @asynccontextmanager
    async def reserve_for_camera(self, settings: Settings) -> AsyncIterator[Node]:
        """Reserve a camera's share of a CPU, by default on the node with the fewest per CPU.

        If Ray does not grant it at once, the camera runs without it, and the request remains.
        """
        with self._request_cpus(1 / max(self._cameras_per_cpu, 1), settings) as reservation:
            node = await self._wait_for_grant(reservation) if reservation else None
            node = node or min(
                self.find_eligible_nodes(settings),
                key=lambda node: (node.camera_count + 1) / node.cpu_count,
            )
            node.camera_count += 1
            try:
                yield node
            finally:
                node.camera_count -= 1
                self._capacity_released.set()

    @asynccontextmanager
    async def reserve_for_recording(self, settings: Settings) -> AsyncIterator[Node]:
        """Wait, in FIFO order, until a node has `settings.threads` free CPUs, and reserve them."""
        with ExitStack() as stack:
            async with self._recording_queue:
                max_cpu_count = max(node.cpu_count for node in self.find_eligible_nodes(settings))
                request = self._request_cpus(min(settings.threads, max_cpu_count), settings)
                node = await self._wait_for_free_node(settings, stack.enter_context(request))
                cpu_count = min(settings.threads, node.cpu_count)
                node.recording_cpu_count += cpu_count
            try:
                yield node
            finally:
                node.recording_cpu_count -= cpu_count
                self._capacity_released.set()

    def _request_cpus(
        self, cpu_count: float, settings: Settings
    ) -> AbstractContextManager[Reservation | None]:
        if not self._is_cluster_shared:
            return nullcontext()
        gpu_nodes = self.find_eligible_nodes(settings) if settings.device == "cuda" else []
        return closing(Reservation("CPU", cpu_count, [node.id for node in gpu_nodes]))

    async def _wait_for_grant(self, reservation: Reservation) -> Node | None:
        node_id = await reservation.wait_for_node(NODE_POLL_SECONDS)
        self.refresh_nodes()
        if node_id and node_id not in self._nodes:
            # The node has just died, and the caller must not poll without a delay.
            await asyncio.sleep(NODE_POLL_SECONDS)
        return self._nodes.get(node_id or "")

    async def _wait_for_free_node(
        self, settings: Settings, reservation: Reservation | None
    ) -> Node:
        while True:
            if reservation and (granting_node := await self._wait_for_grant(reservation)):
                return granting_node
            node = max(self.find_eligible_nodes(settings), key=lambda node: node.free_cpu_count)
            # One recording always runs, so that other work cannot starve the queue.
            if not any(other.recording_cpu_count for other in self.nodes):
                return node
            if reservation:
                continue
            if node.free_cpu_count >= min(settings.threads, node.cpu_count):
                return node
            self._capacity_released.clear()
            await wait_for_event(self._capacity_released, NODE_POLL_SECONDS)
