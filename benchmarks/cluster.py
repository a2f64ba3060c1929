"""Failover on two Ray nodes: one is killed during a batch run, and then during server jobs.

unshare --net sh -c 'ip link set lo up && python benchmarks/cluster.py'

`ray start` listens on every address and queries cloud metadata, so this benchmark refuses to run
unless loopback is the only network interface that is up.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from tests.helpers import cameras, video_factory
from tests.helpers.commands import CLI_COMMAND
from tests.helpers.documents import read_csv_rows, write_pipeline
from tests.helpers.processes import find_actor_processes, kill_processes, wait_until
from tests.helpers.server_process import ServerProcess

HEAD_ADDRESS = "127.0.0.1:6379"
RAY_EXECUTABLE = Path(sys.executable).with_name("ray")
TARGETS = [{"box": video_factory.get_lap_box(0)}]
SOURCE_NAMES = ("a", "b")


class RayNode:
    """A `ray start` process with one CPU."""

    def __init__(self, directory: Path, *role_options: str) -> None:
        log_path = directory / f"node-{time.monotonic_ns()}.log"
        options = [*role_options, "--block", "--num-cpus=1", f"--object-store-memory={2**28}"]
        with log_path.open("w") as log_file:
            self.process = psutil.Popen(
                [RAY_EXECUTABLE, "start", *options], stdout=log_file, stderr=log_file
            )
        try:
            wait_until(lambda: "Ray runtime started" in log_path.read_text(), 45)
        except AssertionError:
            self.close()
            sys.exit(log_path.read_text())

    def close(self) -> None:
        """Send SIGKILL to all the node's processes, to simulate a power failure."""
        with suppress(psutil.NoSuchProcess):
            kill_processes([self.process, *self.process.children(recursive=True)])


def check_batch_failover(directory: Path, worker_node: RayNode) -> None:
    """Kill `worker_node` during a run over four copies of a video, and compare their rows."""
    (directory / "archive").mkdir()
    for index in range(4):
        video_factory.write_looped_video(directory / f"archive/{index}.mp4", 2000)
    sources = [
        {"name": path.stem, "uri": str(path), "targets": TARGETS}
        for path in directory.glob("archive/*")
    ]
    sinks = [{"type": "csv", "path": "out/{source}.csv"}]
    pipeline_path = write_pipeline(directory, sources=sources, sinks=sinks)
    process = subprocess.Popen([*CLI_COMMAND, "run", pipeline_path, "--ray-address", HEAD_ADDRESS])
    wait_until(lambda: find_actor_processes(worker_node.process), 60)
    time.sleep(3)
    assert process.poll() is None
    worker_node.close()
    assert process.wait(300) == 0
    first_rows, *other_rows = map(read_csv_rows, (directory / "out").glob("*.csv"))
    assert len(first_rows) == 2000
    assert other_rows == [first_rows] * 3
    print("batch: four copies of a file each have the same 2,000 rows")


def check_server_failover(directory: Path, worker_node: RayNode) -> None:
    """Kill `worker_node` while a server tracks two recordings and two cameras."""
    with ExitStack() as stack:
        server = stack.enter_context(ServerProcess(directory, "--ray-address", HEAD_ADDRESS))
        mediamtx = stack.enter_context(closing(cameras.Mediamtx(directory)))
        video_bytes = video_factory.encode_h264(video_factory.generate_lap_images(parked=True))
        stack.enter_context(mediamtx.publish_stream("yard", cameras.VideoPublisher(video_bytes)))
        video_factory.write_looped_video(server.media_directory / "a.mp4", 4000)

        def create_job(uri: str) -> str:
            sources = [{"name": name, "uri": uri, "targets": TARGETS} for name in SOURCE_NAMES]
            return server.create_job(*sources)

        recording_job_id = create_job("a.mp4")
        camera_job_id = create_job(mediamtx.build_url("yard"))
        for job_id in (recording_job_id, camera_job_id):
            server.wait_for_job(
                job_id, lambda job: all(source["frames"] > 20 for source in job["sources"])
            )
        rows_before = {name: server.get_rows(camera_job_id, source=name) for name in SOURCE_NAMES}
        worker_node.close()

        assert server.wait_for_job(recording_job_id, timeout_seconds=300)["state"] == "succeeded"
        first_rows, second_rows = (
            [row | {"source": None} for row in server.get_rows(recording_job_id, source=name)]
            for name in SOURCE_NAMES
        )
        assert len(first_rows) == 4000
        assert first_rows == second_rows
        print("recordings: the restarted source has the same 4,000 rows as the uninterrupted one")

        (gap,) = wait_until(lambda: server.get_events(camera_job_id, type="gap"), 120)
        time.sleep(3)
        server.stop_job(camera_job_id)
        for name, earlier_rows in rows_before.items():
            rows = server.get_rows(camera_job_id, source=name)
            assert rows[: len(earlier_rows)] == earlier_rows
            assert rows[-1]["state"] == "tracking"
            assert float(rows[-1]["time"]) > gap["time"]
        print(f"cameras: no row is lost; one restarted, with its target, after {gap['seconds']} s")


def main() -> None:
    interface_stats = psutil.net_if_stats()
    if [name for _, name in socket.if_nameindex() if interface_stats[name].isup] != ["lo"]:
        sys.exit(__doc__)
    os.environ["RAY_AUTH_MODE"] = "token"
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(closing(RayNode(directory, "--head", "--include-dashboard=false")))
        for check_failover in (check_batch_failover, check_server_failover):
            with closing(RayNode(directory, f"--address={HEAD_ADDRESS}")) as worker_node:
                check_failover(directory, worker_node)


if __name__ == "__main__":
    main()
