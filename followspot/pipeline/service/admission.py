"""Admission control: whether the service has the capacity for another job or camera."""

from followspot.errors import BusyError, FieldError
from followspot.pipeline.config.plan import Plan
from followspot.pipeline.distributed.pool import ActorPool

MAX_UNFINISHED_JOBS = 1000


def check_admission(plan: Plan, pool: ActorPool, job_count: int, live_source_count: int) -> None:
    """Raise FieldError if no node can run `plan`, or BusyError if it would exceed a limit."""
    with FieldError.prefix_keys("tracker", "device"):
        pool.check_settings(plan.settings)
    if job_count >= MAX_UNFINISHED_JOBS:
        raise BusyError(f"{MAX_UNFINISHED_JOBS} jobs are already queued or running")
    requested_count = sum(task.source.live for task in plan.tasks.values())
    check_camera_capacity(requested_count, live_source_count, pool.camera_capacity, "sources")


def check_camera_capacity(requested_count: int, active_count: int, capacity: int, key: str) -> None:
    """Raise BusyError for the field `key` if the requested live sources exceed `capacity`."""
    if requested_count and active_count + requested_count > capacity:
        raise BusyError(
            f"camera capacity exceeded: {requested_count} requested, "
            f"{active_count} active, capacity {capacity}; "
            "pause a camera, stop a job, add CPUs or increase --cameras-per-cpu",
            key,
        )
