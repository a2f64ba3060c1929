"""Start a private Ray instance, or join an existing cluster."""

import logging
import os
import secrets
import site
import socket
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from followspot.errors import InputError, RunError
from followspot.io.temporary import TemporaryDirectory

CAMERAS_PER_CPU = 4.0
LOOPBACK_ADDRESS = "127.0.0.1"
MAX_START_ATTEMPTS = 2
OBJECT_STORE_BYTES_PER_CPU = 64 * 2**20
"""Space for frames in flight. Ray's default is 30% of the machine's memory."""
NICENESS_VARIABLE = "RAY_worker_niceness"
"""Ray's default of 15 starves the workers on a busy machine, so that cameras drop frames."""
PRIVATE_RAY_OPTIONS = {
    # By default Ray starts a worker for each CPU, although an actor can start its own.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_num_workers_soft_limit": "0",
    # Only Ray's dashboard reads these, and each call of an actor pays for them.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
}
MAX_SOCKET_PATH_BYTES = 103 if sys.platform == "darwin" else 107
LONGEST_SOCKET_SUFFIX = "/session_2027-01-01_00-00-00_000000_4194304/sockets/plasma_store"
"""What Ray appends to its temporary directory, with the largest process id."""


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    """Connect to the Ray cluster at `address`, or to a private, loopback-only Ray if it is None.

    Ray reads its environment variables at import, so enter this before anything imports `ray`.
    """
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    os.environ.setdefault(NICENESS_VARIABLE, "0")
    session: AbstractContextManager[None]
    session = _run_private_ray() if address is None else _join_cluster(address)
    with session:
        yield


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    import ray

    # A cluster's workers do not inherit this process's environment.
    runtime_environment = {"env_vars": {NICENESS_VARIABLE: os.environ[NICENESS_VARIABLE]}}
    try:
        try:
            ray.init(address, logging_level=logging.ERROR, runtime_env=runtime_environment)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
        yield
    finally:
        ray.shutdown()


@contextmanager
def _run_private_ray() -> Iterator[None]:
    if "ray" in sys.modules:
        raise RunError("Ray is already imported, so it cannot be restricted to loopback")
    # Without this, Ray replaces a node address of 127.0.0.1 with the LAN address.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    os.environ.update(PRIVATE_RAY_OPTIONS)

    import ray

    # This is both Ray's HOME and the parent of its session directory, with the sockets and logs.
    directory = TemporaryDirectory(
        os.environ.get("RAY_TMPDIR"), MAX_SOCKET_PATH_BYTES - len(LONGEST_SOCKET_SUFFIX)
    )
    # If Ray's API server starts, it queries the cloud metadata addresses unless it finds this file
    # in HOME. That holds even with the dashboard and usage statistics off.
    (directory.path / "ray_bootstrap_config.yaml").write_text("{}")
    has_started = False
    try:
        with _override_environment(HOME=str(directory.path), PYTHONUSERBASE=site.getuserbase()):
            _start_local_node(directory.path)
        has_started = True
        yield
    finally:
        ray.shutdown()
        # After a failed or interrupted start, `shutdown` may not know of an API server, which
        # lives until this process exits and may not have read the file yet. The directory then
        # stays locked for as long, and a later command deletes it.
        if has_started:
            directory.delete_tree()


def _start_local_node(temporary_directory: Path) -> None:
    """Start Ray, with a retry: on a loaded machine its processes can miss their start deadlines."""
    # The CLI imports this module at start-up.
    import ray
    from tenacity import Retrying, stop_after_attempt

    retrying = Retrying(
        stop=stop_after_attempt(MAX_START_ATTEMPTS), after=lambda _: ray.shutdown(), reraise=True
    )
    try:
        # Ray starts its API server even without a dashboard, unless `dashboard_port` is in use.
        # It then logs an error and continues, which saves a second.
        with socket.create_server((LOOPBACK_ADDRESS, 0)) as listener:
            retrying(
                ray.init,
                "local",
                include_dashboard=False,
                dashboard_host=LOOPBACK_ADDRESS,
                dashboard_port=listener.getsockname()[1],
                logging_level=logging.CRITICAL,
                object_store_memory=(4 + (os.cpu_count() or 1)) * OBJECT_STORE_BYTES_PER_CPU,
                _node_ip_address=LOOPBACK_ADDRESS,
                _temp_dir=str(temporary_directory),
            )
    except Exception as error:
        raise RunError(
            f"Ray cannot start: {error}; its logs are in {temporary_directory}"
        ) from None
    logging.getLogger("ray").setLevel(logging.ERROR)


@contextmanager
def _override_environment(**variables: str) -> Iterator[None]:
    """Set environment variables, and restore the whole environment after the block."""
    original = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)
