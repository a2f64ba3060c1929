"""How soon a camera's edit takes effect. Needs MediaMTX.

python benchmarks/cameras.py
"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.helpers import video_factory
from tests.helpers.cameras import Mediamtx, VideoPublisher
from tests.helpers.processes import wait_until
from tests.helpers.server_process import ServerProcess

REPEAT_COUNT = 10


def measure_edits(server: ServerProcess, uri: str) -> list[float]:
    """Return the seconds from each request that adds a zone until that zone's first event."""
    camera = server.request("POST", "/v1/cameras", 201, json={"name": "live", "uri": uri})
    path = f"/v1/cameras/{camera['id']}"
    wait_until(lambda: server.get(path)["health"]["state"] == "running")
    target = {"box": list(video_factory.get_lap_box(0))}
    server.request("POST", f"{path}/targets", 201, json=target)

    def measure_edit(name: str) -> float:
        zone = {"type": "zone", "name": name, "points": [[0, 0], [640, 0], [640, 360], [0, 360]]}
        start_time = time.monotonic()
        server.request("PATCH", path, json={"operators": [{"type": "motion"}, zone]})
        wait_until(lambda: server.get(f"{path}/events", name=name)["items"])
        return time.monotonic() - start_time

    return [measure_edit(f"zone{index}") for index in range(REPEAT_COUNT)]


def main() -> None:
    video_bytes = video_factory.encode_h264(video_factory.generate_lap_images(parked=True))
    with (
        tempfile.TemporaryDirectory() as directory,
        ServerProcess(Path(directory)) as server,
        closing(Mediamtx(Path(directory))) as mediamtx,
        mediamtx.publish_stream("live", VideoPublisher(video_bytes)),
    ):
        durations = measure_edits(server, mediamtx.build_url("live"))
    median = statistics.median(durations)
    print(f"edit to first event: median {median:.2f} s, maximum {max(durations):.2f} s")


if __name__ == "__main__":
    main()
