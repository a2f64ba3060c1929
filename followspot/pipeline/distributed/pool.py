"""The actor pool: starts, leases, reuses and kills the workers and tracker actors."""

import asyncio
import os
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import ray
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

from followspot.errors import InputError, RunError, WorkerLostError
from followspot.operators.detection.live_detection import DetectorTimeoutError
from followspot.pipeline.cluster import CAMERAS_PER_CPU
from followspot.pipeline.config.task import Placement
from followspot.pipeline.distributed.camera_hosts import CameraHosts
from followspot.pipeline.distributed.camera_worker import CameraWorker
from followspot.pipeline.distributed.reservations import RESOURCE_RESOLUTION, Reservation
from followspot.pipeline.distributed.scheduler import Node, Scheduler
from followspot.pipeline.distributed.source_worker import SourceWorker
from followspot.pipeline.distributed.tracker_worker import TrackerWorker
from followspot.pipeline.distributed.worker_client import Lease, WorkerClient
from followspot.pipeline.distributed.worker_errors import (
    MAX_START_ATTEMPTS,
    START_TIMEOUT_SECONDS,
    call_actor,
)
from followspot.trackers.inference.device import is_cuda_available
from followspot.trackers.settings import Settings

SPARE_START_DELAY_SECONDS = 0.5
"""Starting a process occupies a core for a second, which a new job needs first."""


class _Tracking(NamedTuple):
    """Where one source's targets are tracked."""

    settings: Settings
    tracker: Any
    worker_uses_gpu: bool


@dataclass(eq=False)
class _TrackerSlot:
    """A tracker actor that several sources use. It starts with its first lease."""

    actor: Any = None
    lease_count: int = 0


@dataclass
class _NodeActors:
    idle_workers: list[Any] = field(default_factory=list)
    """A stack: the most recently used worker is last."""
    cpu_trackers: list[_TrackerSlot] = field(default_factory=list)
    gpu_trackers: list[_TrackerSlot] = field(default_factory=list)
    gpu_reservations: list[Reservation] = field(default_factory=list)
    """One for each GPU in use. The next actor gets the first, unless a GPU is still unused."""


class ActorPool:
    """Leases actors to sources, on the nodes that the scheduler selects."""

    def __init__(
        self, is_local: bool, cameras_per_cpu: float = CAMERAS_PER_CPU, spare_count: int = 0
    ) -> None:
        """`is_local` is true for a private Ray. Each node keeps `spare_count` idle workers."""
        self._user_home = os.environ.get("HOME") if is_local else None
        self._spare_count = spare_count
        # Ray also counts a GPU that this installation cannot use.
        use_gpus = not is_local or is_cuda_available()
        self._scheduler = Scheduler(cameras_per_cpu, use_gpus, is_cluster_shared=not is_local)
        # The handles of a lost node are dropped with the node.
        self._actors: WeakKeyDictionary[Node, _NodeActors] = WeakKeyDictionary()
        self._camera_hosts = CameraHosts(partial(self._start_worker, CameraWorker))
        self._spare_timer: asyncio.TimerHandle | None = None

    @property
    def cpu_count(self) -> int:
        return sum(node.cpu_count for node in self._scheduler.nodes)

    @property
    def camera_capacity(self) -> int:
        """The maximum number of live sources in the whole cluster."""
        self._scheduler.refresh_nodes()
        return sum(int(node.cpu_count * node.cameras_per_cpu) for node in self._scheduler.nodes)

    def check_settings(self, settings: Settings) -> None:
        """Raise InputError if no node can run a tracker with `settings`."""
        self._scheduler.find_eligible_nodes(settings)

    def start_actor(self, actor_class: type, node: Node | None = None, **options: Any) -> Any:
        """Start an actor that reserves no CPU, on `node` or on any node, and return its handle."""
        if node:
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(node.id, soft=False)
        remote_class: Any = ray.remote(actor_class).options(
            num_cpus=0, enable_task_events=False, **options
        )
        return remote_class.remote(self._user_home)

    async def warm_up(self) -> None:
        """Start the spare workers and wait until they are ready."""
        await asyncio.gather(*self._start_spare_workers(), return_exceptions=True)

    @asynccontextmanager
    async def lease_recording(
        self, settings: Settings, placement: Placement, *, waits_for_cpus: bool = True
    ) -> AsyncIterator[Lease]:
        """Lease a `SourceWorker`. Unless `waits_for_cpus`, it is scheduled as a camera is."""
        scheduler = self._scheduler
        reserve = (
            scheduler.reserve_for_recording if waits_for_cpus else scheduler.reserve_for_camera
        )
        async with reserve(settings) as node:
            with self._assign_tracker(node, settings, placement) as tracking:
                client = WorkerClient(await self._acquire_worker(node, tracking.worker_uses_gpu))
                try:
                    yield Lease(client, tracking.tracker, tracking.settings)
                finally:
                    is_reusable = client.is_healthy and not tracking.worker_uses_gpu
                    self._release_worker(node, client.actor, is_reusable)

    @asynccontextmanager
    async def lease_camera(
        self, settings: Settings, placement: Placement, key: Hashable
    ) -> AsyncIterator[Lease]:
        """Lease a thread of a `CameraWorker`. This never queues, so check `camera_capacity` first.

        `key` identifies the camera across leases, so that one that crashed a worker stays isolated.
        """
        hosts = self._camera_hosts
        async with self._scheduler.reserve_for_camera(settings) as node:
            with self._assign_tracker(node, settings, placement) as tracking:
                async with hosts.connect_camera(node, key, tracking.worker_uses_gpu) as client:
                    try:
                        yield Lease(client, tracking.tracker, tracking.settings)
                    except DetectorTimeoutError:
                        # A thread ends only with its process, which is the one that tracks.
                        if tracking.tracker:
                            ray.kill(tracking.tracker, no_restart=False)
                        else:
                            client.host.report_failure()
                        raise

    @contextmanager
    def _assign_tracker(
        self, node: Node, settings: Settings, placement: Placement
    ) -> Iterator[_Tracking]:
        uses_gpu = settings.device == "cuda"
        if not uses_gpu:
            settings = replace(settings, device="cpu")
        is_split = placement == "split" or (placement == "auto" and uses_gpu)
        slot = self._select_tracker(node, uses_gpu) if is_split else _TrackerSlot()
        slot.lease_count += 1
        try:
            yield _Tracking(settings, slot.actor, worker_uses_gpu=uses_gpu and not is_split)
        finally:
            slot.lease_count -= 1

    def _start_worker(self, actor_class: type, node: Node, uses_gpu: bool, **options: Any) -> Any:
        """Start an actor on `node`. Those that use a GPU get the node's GPUs in turn."""
        if not uses_gpu:
            return self.start_actor(actor_class, node, **options)
        # Given only fractions, Ray would fill one GPU before the next.
        reservations = self._get_actors(node).gpu_reservations
        has_unused_gpu = len(reservations) < node.gpu_count
        reservation = Reservation("GPU", 1, [node.id]) if has_unused_gpu else reservations.pop(0)
        reservations.append(reservation)
        return self.start_actor(
            actor_class,
            num_gpus=1 / RESOURCE_RESOLUTION,
            scheduling_strategy=PlacementGroupSchedulingStrategy(reservation.group, 0),
            **options,
        )

    def _get_actors(self, node: Node) -> _NodeActors:
        if node not in self._actors:
            gpu_tracker_count = node.gpu_count * node.trackers_per_gpu
            self._actors[node] = _NodeActors(
                cpu_trackers=[_TrackerSlot() for _ in range(node.cpu_count)],
                gpu_trackers=[_TrackerSlot() for _ in range(gpu_tracker_count)],
            )
        return self._actors[node]

    def _select_tracker(self, node: Node, uses_gpu: bool) -> _TrackerSlot:
        """Return the node's least loaded tracker slot, and start its actor if necessary."""
        actors = self._get_actors(node)
        slots = actors.gpu_trackers if uses_gpu else actors.cpu_trackers
        slot = min(slots, key=lambda slot: slot.lease_count)
        if slot.actor is None:
            # Unlimited restarts are safe, since all of a tracker's state is in checkpoints.
            slot.actor = self._start_worker(TrackerWorker, node, uses_gpu, max_restarts=-1)
        return slot

    async def _acquire_worker(self, node: Node, uses_gpu: bool) -> Any:
        """Return a responsive worker. One that died idle or starting is not a source's failure."""
        idle_count = len(self._get_actors(node).idle_workers)
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(WorkerLostError),
            stop=stop_after_attempt(idle_count + MAX_START_ATTEMPTS),
            reraise=True,
        )
        worker: Any = await retrying(self._try_acquire_worker, node, uses_gpu)
        if self._spare_count:
            self._schedule_spare_workers()
        return worker

    async def _try_acquire_worker(self, node: Node, uses_gpu: bool) -> Any:
        idle_workers = self._get_actors(node).idle_workers
        if idle_workers and not uses_gpu:
            worker = idle_workers.pop()
        else:
            worker = self._start_worker(SourceWorker, node, uses_gpu)
        try:
            await call_actor(worker.confirm_ready, timeout_seconds=START_TIMEOUT_SECONDS)
        except (InputError, RunError):
            ray.kill(worker)
            raise WorkerLostError("Ray cannot start a worker process") from None
        except asyncio.CancelledError:
            # The cancellation's traceback holds the handle, which would keep the process alive.
            ray.kill(worker)
            raise
        return worker

    def _release_worker(self, node: Node, worker: Any, is_reusable: bool) -> None:
        idle_workers = self._get_actors(node).idle_workers
        if is_reusable and len(idle_workers) < node.cpu_count + self._spare_count:
            idle_workers.append(worker)
        else:
            ray.kill(worker)

    def _schedule_spare_workers(self) -> None:
        if self._spare_timer:
            self._spare_timer.cancel()
        self._spare_timer = asyncio.get_running_loop().call_later(
            SPARE_START_DELAY_SECONDS, self._start_spare_workers
        )

    def _start_spare_workers(self) -> list[Any]:
        """Start the missing spare workers, and return the futures of their warm-up calls."""
        warm_up_futures = []
        for node in self._scheduler.nodes:
            idle_workers = self._get_actors(node).idle_workers
            while len(idle_workers) < self._spare_count:
                worker = self.start_actor(SourceWorker, node)
                idle_workers.insert(0, worker)
                warm_up_futures.append(worker.preload_model.remote())
        return warm_up_futures
