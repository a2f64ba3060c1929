"""A fault in one source, and its effect on those that share its server or its worker process."""

import os
import shutil
import signal
from itertools import islice

import pytest

from tests.helpers import video_factory
from tests.helpers.cameras import VideoPublisher
from tests.helpers.processes import find_actor_processes, wait_until
from tests.helpers.server_process import ServerProcess

pytestmark = pytest.mark.xdist_group("serial")

ENTRY_POINTS = """\
[followspot.operators]
fault = faults:Fault
[followspot.detectors]
hanging = faults:HangingDetector
"""
FAULT_PLUGINS = """\
import os
import threading
from dataclasses import dataclass
from pathlib import Path

from followspot.operators.base import Analytic, Detector
from followspot.operators.detection import live_detection

@dataclass(frozen=True, kw_only=True)
class Fault(Analytic):
    kills_process: bool
    first_frame: int = 0

    def observe(self, state, frame, observations):
        if frame.index < self.first_frame:
            return ()
        if self.kills_process:
            os.kill(os.getpid(), 9)
        raise ValueError("a plugin failed")

class HangingDetector(Detector):
    def detect(self, image):
        marker_path = Path(__file__).with_name("has-hung")
        if not marker_path.exists():
            marker_path.touch()
            live_detection.DETECTOR_TIMEOUT_SECONDS = 0
            threading.Event().wait()
        return [((40, 215, 84, 44), 0.9, "van")]
"""


@pytest.fixture(scope="module")
def plugin_server(tmp_path_factory):
    """A server with one CPU, and so one shared worker, that has the plugins of FAULT_PLUGINS."""
    directory = tmp_path_factory.mktemp("faults")
    dist_info = directory / "faults-1.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: faults\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(ENTRY_POINTS)
    (directory / "faults.py").write_text(FAULT_PLUGINS)
    python_path = os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))
    environment = {"PYTHONPATH": python_path, "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
    with ServerProcess(directory, environment=environment) as server:
        yield server
        assert server.terminate(signal.SIGTERM) == 0


def test_a_source_that_always_crashes_its_actor_does_not_fail_other_sources(plugin_server, clip):
    shutil.copy(clip, plugin_server.media_directory)
    sources = [{"name": name, "uri": "clip.mp4"} for name in ("crashing", "good")]
    fault = {"type": "fault", "kills_process": True, "first_frame": 10, "sources": ["crashing"]}
    job = plugin_server.wait_for_job(plugin_server.create_job(*sources, operators=[fault]))

    assert [source["state"] for source in job["sources"]] == ["failed", "succeeded"]
    assert job["error"] == "source crashing: its worker process died 4 times in a row"


def test_a_hung_detector_gets_a_new_process(plugin_server, mediamtx, parked_van_h264):
    with mediamtx.publish_stream("hanging", VideoPublisher(parked_van_h264)):
        source = {"name": "hanging", "uri": mediamtx.build_url("hanging")}
        operators = [{"type": "detections", "detector": "hanging", "every_seconds": 0}]
        job_id = plugin_server.create_job(source, operators=operators)
        wait_until(lambda: plugin_server.get_events(job_id, type="started"), 120)
        plugin_server.stop_job(job_id)

    assert plugin_server.log_path.read_text().count("the detector has not returned") == 1


def test_a_fault_restarts_the_other_cameras_at_most_once(plugin_server, mediamtx, parked_van_h264):
    server = plugin_server
    source = {"name": "cam", "uri": mediamtx.build_url("shared")}
    targets = [{"box": video_factory.get_lap_box(0)}]

    def wait_for_frames():
        frame_count = server.get(f"/v1/jobs/{job_id}")["frames"]
        server.wait_for_job(job_id, lambda job: job["frames"] > frame_count + 4)

    with mediamtx.publish_stream("shared", VideoPublisher(parked_van_h264)):
        job_id = server.create_job(source | {"targets": targets})
        wait_for_frames()
        messages = server.stream_messages(job_id, start="now")
        frames = list(islice((data for kind, _, data in messages if kind == "rows"), 5))
        streamed_rows = [row for frame_rows in frames for row in frame_rows]
        path = f"/v1/jobs/{job_id}/trajectories"
        assert server.get(path, since=frames[0][0]["time"], limit=5)["items"] == streamed_rows
        messages.close()
        (worker,) = find_actor_processes(server.process, "CameraWorker")

        operators = [{"type": "fault", "kills_process": False}]
        failed_job = server.wait_for_job(server.create_job(source, operators=operators))
        assert failed_job["error"] == "source cam: ValueError: a plugin failed"
        wait_for_frames()
        assert find_actor_processes(server.process, "CameraWorker") == [worker]
        assert not server.get_events(job_id, type="gap")

        server.create_job(
            source | {"name": "bad"}, operators=[{"type": "fault", "kills_process": True}]
        )
        wait_until(lambda: server.log_path.read_text().count("source bad: its worker") >= 2, 120)
        wait_for_frames()
        assert server.log_path.read_text().count("source cam: its worker process died") == 1
        assert len(server.get_events(job_id, type="gap")) == 1
        assert len(server.get_events(job_id, type="started")) == 1
