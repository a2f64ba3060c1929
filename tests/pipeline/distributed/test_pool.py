"""Leases. Ray is given GPUs that need not exist, since placing an actor does not use one."""

import asyncio
import os
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

import psutil
import pytest

from followspot.errors import WorkerLostError
from followspot.pipeline.cluster import ray_session
from followspot.trackers.settings import Settings
from tests.helpers.processes import find_actor_processes, wait_until
from tests.pipeline.subprocesses import call_in_new_process


class ActorAssignment(NamedTuple):
    actor_name: str
    gpu_ids: tuple[int, ...]


async def lease_cameras(placements):
    """Hold one camera lease for each placement, and return the actor that tracks each camera."""
    import ray

    from followspot.pipeline.distributed.pool import ActorPool

    pool = ActorPool(is_local=False)
    assignments = []
    async with AsyncExitStack() as stack, asyncio.timeout(200):
        for placement in placements:
            lease_context = pool.lease_camera(Settings(device="cuda"), placement, len(assignments))
            lease = await stack.enter_async_context(lease_context)
            actor = lease.tracker or lease.client.actor
            gpu_ids = await actor.__ray_call__.remote(lambda _: ray.get_gpu_ids())
            assignments.append(ActorAssignment(repr(actor), tuple(map(int, gpu_ids))))
    return assignments


async def cancel_lease_during_ping():
    """Return whether the worker is dead after the lease that started it is cancelled."""
    from followspot.pipeline.distributed.pool import ActorPool
    from followspot.pipeline.distributed.worker_errors import call_actor

    workers = []

    class RecordingPool(ActorPool):
        def start_actor(self, *arguments, **options):
            workers.append(super().start_actor(*arguments, **options))
            timeout.reschedule(0)
            return workers[-1]

    with suppress(TimeoutError):
        lease_context = RecordingPool(is_local=False).lease_recording(Settings(), "chained")
        async with asyncio.timeout(None) as timeout, lease_context:
            pass
    try:
        async with asyncio.timeout(30):
            while True:
                await call_actor(workers[0].confirm_ready)
    except WorkerLostError:
        return True
    except TimeoutError:
        return False


async def lease_on_busy_cluster():
    """Return whether a second recording waits while another workload holds all the CPUs."""
    import ray

    from followspot.pipeline.distributed.reservations import Reservation
    from followspot.pipeline.distributed.scheduler import Scheduler

    scheduler = Scheduler(cameras_per_cpu=4, use_gpus=False, is_cluster_shared=True)
    other_workload = Reservation("CPU", 8)
    assert await other_workload.wait_for_node(60)
    async with AsyncExitStack() as stack, asyncio.timeout(100):
        await stack.enter_async_context(scheduler.reserve_for_camera(Settings()))
        await stack.enter_async_context(scheduler.reserve_for_recording(Settings()))
        second_recording = scheduler.reserve_for_recording(Settings())
        start_task = asyncio.create_task(stack.enter_async_context(second_recording))
        _, pending_tasks = await asyncio.wait([start_task], timeout=1.5)
        other_workload.close()
        await start_task
        wait_until(lambda: ray.available_resources().get("CPU") == 8 - 2.25)
    wait_until(lambda: ray.available_resources().get("CPU") == 8)
    return bool(pending_tasks)


def close_reservations_during_grants():
    """Return the free CPU count after many reservations were closed soon after their requests."""
    import ray

    from followspot.pipeline.distributed.reservations import Reservation

    for index in range(100):
        reservations = [Reservation("CPU", 1) for _ in range(3)]
        time.sleep(index % 20 * 0.0003)
        for reservation in reversed(reservations):
            reservation.close()
    with suppress(AssertionError):
        wait_until(lambda: ray.available_resources().get("CPU") == 8, 20)
    return ray.available_resources().get("CPU")


def run_pool_scenarios(placements):
    os.environ["RAY_OVERRIDE_RESOURCES"] = '{"CPU": 8, "GPU": 2}'
    with ray_session(None):
        return (
            len(find_actor_processes(psutil.Process(), "IDLE")),
            asyncio.run(lease_cameras(placements)),
            close_reservations_during_grants(),
            asyncio.run(cancel_lease_during_ping()),
            asyncio.run(lease_on_busy_cluster()),
        )


@pytest.fixture(scope="module")
def scenario_results():
    return call_in_new_process(run_pool_scenarios, ["auto"] * 5 + ["chained"] * 2)


def test_ray_prestarts_no_worker(scenario_results):
    prestarted_count, *_ = scenario_results
    assert prestarted_count == 0


def test_a_reservation_that_is_closed_while_ray_grants_it_leaks_no_cpu(scenario_results):
    _, _, free_cpu_count, *_ = scenario_results
    assert free_cpu_count == 8


def test_a_lease_cancelled_during_the_ping_kills_its_worker(scenario_results):
    *_, is_worker_dead, _ = scenario_results
    assert is_worker_dead


def test_only_a_camera_and_one_recording_start_on_a_full_cluster(scenario_results):
    *_, has_second_recording_waited = scenario_results
    assert has_second_recording_waited


def test_tracker_actors_and_chained_workers_are_balanced_over_gpus(scenario_results):
    _, assignments, *_ = scenario_results
    split_assignments = assignments[:5]
    actors_per_gpu = Counter(assignment.gpu_ids for assignment in set(split_assignments))
    assert actors_per_gpu == {(0,): 2, (1,): 2}
    assert {assignment.gpu_ids for assignment in assignments[5:]} == {(0,), (1,)}
