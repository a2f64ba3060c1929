"""Running the `followspot` command in a subprocess."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
from uv import find_uv_bin

from followspot.operators.sources import synthetic

CLI_COMMAND = [sys.executable, "-m", "followspot"]
VAN_BOX_ARGUMENT = str(synthetic.get_van_box(0))


def run_cli(*arguments, status=0, **options):
    """Run the command, assert that it exits with `status`, and return the CompletedProcess."""
    result = subprocess.run(
        [*CLI_COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == status, result.stderr
    return result


def run_uv(*arguments, **options):
    """Run uv, with the system's certificates if SSL_CERT_FILE names them."""
    environment = os.environ | ({"UV_SYSTEM_CERTS": "1"} if "SSL_CERT_FILE" in os.environ else {})
    return subprocess.run([find_uv_bin(), "--quiet", *arguments], env=environment, **options)


def assert_rejected(*arguments):
    """Assert that the command exits with status 2 and one line on stderr. Return that line."""
    (line,) = run_cli(*arguments, status=2).stderr.splitlines()
    return line


def _send_sigint(process):
    """Signal the process group, as Ctrl-C in a terminal does."""
    os.killpg(process.pid, signal.SIGINT)


def interrupt_cli(*arguments, condition, interrupt=_send_sigint):
    """Run the command, interrupt it once a condition holds, and return (exit status, stderr).

    Calls `interrupt(process)` as soon as `condition()` is true.
    Asserts that no descendant process outlives the command.
    """
    process = subprocess.Popen(
        [*CLI_COMMAND, *map(str, arguments)],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        deadline = time.monotonic() + 120
        while not condition():
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.05)
        descendants = psutil.Process(process.pid).children(recursive=True)
        interrupt(process)
        _, stderr = process.communicate(timeout=60)
    finally:
        process.kill()
    _, remaining_processes = psutil.wait_procs(descendants, timeout=5)
    for descendant in remaining_processes:
        with suppress(psutil.NoSuchProcess):
            assert descendant.status() == psutil.STATUS_ZOMBIE, descendant.cmdline()
    return process.returncode, stderr


def has_partial_rows(directory):
    """Return whether `directory` holds a non-empty temporary file of an unfinished CSV."""
    with suppress(FileNotFoundError):
        return any(path.stat().st_size for path in directory.glob(".*.csv.*.partial"))
    return False


def write_labelled_street(directory, seconds=0.8):
    """Write a sequence in followspot's dataset layout. Return its (N, 4) ground-truth boxes."""
    synthetic.write_video(directory / "video.mp4", synthetic.generate_street(seconds=seconds))
    frame_count = round(seconds * synthetic.FPS)
    boxes = np.array([synthetic.get_van_box(index / synthetic.FPS) for index in range(frame_count)])
    np.savetxt(directory / "groundtruth.txt", boxes, fmt="%.2f", delimiter=",")
    return boxes
