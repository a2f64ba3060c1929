"""Finding, killing, isolating and waiting for processes."""

import shutil
import socket
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

MIN_POLL_INTERVAL_SECONDS = 0.03
MAX_POLL_INTERVAL_SECONDS = 0.25


def build_namespace_prefix(*namespaces, setup):
    """Return a command prefix that enters new Linux `namespaces` and runs the shell code `setup`.

    Skips the test if this machine does not allow it.
    """
    flags = [f"--{namespace}" for namespace in namespaces]
    prefix = ["unshare", *flags, "sh", "-c", f'{setup} && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.call([*prefix, "true"]) != 0:
        pytest.skip(f"needs unshare, iproute2 and permission to create a {namespaces[0]} namespace")
    return prefix


def find_actor_processes(process, actor_class="SourceWorker"):
    """Return the descendants of `process` that are Ray actors of `actor_class`."""
    actor_processes = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            command_line = child.cmdline()
            if command_line and command_line[0].startswith(f"ray::{actor_class}"):
                actor_processes.append(child)
    return actor_processes


def kill_processes(processes):
    """Send SIGKILL to those of `processes` that still exist."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def wait_until(condition, timeout_seconds=60):
    """Poll `condition()` until its result is truthy, and return that result.

    The interval grows with the wait, since polling takes CPU time from the process under test.
    """
    start_time = time.monotonic()
    while not (result := condition()):
        elapsed = time.monotonic() - start_time
        assert elapsed < timeout_seconds, f"condition still false after {timeout_seconds} s"
        time.sleep(min(max(elapsed / 10, MIN_POLL_INTERVAL_SECONDS), MAX_POLL_INTERVAL_SECONDS))
    return result


def find_free_port():
    """Return a TCP port that is currently unused on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, port = listener.getsockname()
        return port
