"""Session fixtures that all tests share, and the assignment of tests to xdist workers."""

import os
import shutil
import signal
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from followspot.operators.sources import synthetic
from followspot.trackers.inference.loading import load_engine
from followspot.trackers.settings import Settings
from tests.helpers import cameras, video_factory
from tests.helpers.server_process import ServerProcess

SERIAL_FIXTURES = {"server", "mediamtx"}

# Tests run in parallel, and torch's OpenMP threads would busy-wait on oversubscribed cores.
os.environ["OMP_NUM_THREADS"] = "1"

# A background shell starts pytest with SIGINT ignored, and subprocesses would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def street_video(tmp_path_factory):
    """Return the path of the demo video: 200 frames of the synthetic street."""
    path = tmp_path_factory.mktemp("videos") / "street.mp4"
    synthetic.write_video(path, synthetic.generate_street())
    return path


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Return the path of a video of the demo's first 20 frames."""
    path = tmp_path_factory.mktemp("videos") / "clip.mp4"
    synthetic.write_video(path, synthetic.generate_street(seconds=0.8))
    return path


@pytest.fixture(scope="session")
def long_video(tmp_path_factory):
    """Return the path of a static video of 3,000 frames, long enough to interrupt a run."""
    path = tmp_path_factory.mktemp("videos") / "long.mp4"
    images = [next(synthetic.generate_street())] * 100
    video_bytes = video_factory.encode_h264(images, synthetic.FPS, g=len(images))
    video_factory.write_looped_video(path, 3000, video_bytes)
    return path


@pytest.fixture(scope="session")
def lap_video(tmp_path_factory):
    """Return the path of a 200-second video of a van that drives back and forth."""
    path = tmp_path_factory.mktemp("videos") / "laps.mp4"
    video_factory.write_looped_video(path, 2000)
    return path


@pytest.fixture(scope="session")
def parked_van_h264():
    """Return H.264 bytes of a stationary van, whose box is valid on any frame of a live stream."""
    return video_factory.encode_h264(video_factory.generate_lap_images(parked=True))


@pytest.fixture(scope="session")
def moving_van_h264():
    """Return H.264 bytes, with B-frames, of one lap of a moving van."""
    return video_factory.encode_h264(video_factory.generate_lap_images(), bf=2)


@pytest.fixture(scope="session")
def data_directory():
    """Return the dataset directory in FOLLOWSPOT_DATA, or skip the test if it is unset."""
    if not os.environ.get("FOLLOWSPOT_DATA"):
        pytest.skip("FOLLOWSPOT_DATA is not set to a dataset directory")
    return Path(os.environ["FOLLOWSPOT_DATA"])


@pytest.fixture(scope="session")
def server(tmp_path_factory, street_video, clip, lap_video):
    """Run one shared server, whose media root holds street.mp4, clip.mp4 and laps.mp4."""
    directory = tmp_path_factory.mktemp("server")
    with ServerProcess(directory, environment={"SECRET": "hidden"}) as server:
        for video_path in (street_video, clip, lap_video):
            shutil.copy(video_path, server.media_directory)
        yield server


@pytest.fixture(scope="session")
def mediamtx(tmp_path_factory):
    """Run one shared RTSP server, or skip the test if MediaMTX is not installed."""
    if not cameras.MEDIAMTX_PATH:
        pytest.skip("mediamtx is not installed; .ci/run shows how to install it")
    with closing(cameras.Mediamtx(tmp_path_factory.mktemp("mediamtx"))) as rtsp_server:
        yield rtsp_server


@cache
def _load_shipped_engine(tracker_name):
    return load_engine(Settings(tracker_name, "cpu"))


@pytest.fixture
def shared_engines(monkeypatch):
    """Open each shipped network on the CPU once for all the tests that use this fixture."""

    def get_engine(settings):
        is_default = settings.device != "cuda" and settings.threads == 1 and not settings.weights
        return _load_shipped_engine(settings.type) if is_default else load_engine(settings)

    monkeypatch.setattr("followspot.trackers.base.load_engine", get_engine)
    monkeypatch.setattr("followspot.trackers.common.search.load_engine", get_engine)


@pytest.fixture(autouse=True)
def _stop_unfinished_jobs(request):
    """Stop the jobs that a test leaves queued or running on the shared server."""
    if "server" not in request.fixturenames:
        yield
        return
    server = request.getfixturevalue("server")
    yield
    for state in ("queued", "running"):
        for job in server.get("/v1/jobs", state=state)["items"]:
            server.stop_job(job["id"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Put each test that has no `xdist_group` marker in a group, which runs on one worker.

    Browser tests form one group. Other tests that use a shared server form a second, with the
    camera tests, which stream in real time. Every other module is its own group, so that its module
    fixtures are built once.
    """
    for item in items:
        if item.get_closest_marker("xdist_group"):
            continue
        module_name = item.module.__name__
        if "browser" in item.fixturenames:
            group = "browser"
        elif "camera" in module_name or not SERIAL_FIXTURES.isdisjoint(item.fixturenames):
            group = "serial"
        else:
            group = module_name
        item.add_marker(pytest.mark.xdist_group(group))
