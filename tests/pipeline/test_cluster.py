"""The private Ray instance's network use."""

import os
import re
import shutil
import subprocess

import pytest

from followspot.operators.sources import synthetic
from followspot.operators.sources.video_file import VideoFile
from tests.helpers.commands import CLI_COMMAND
from tests.helpers.documents import REPOSITORY_ROOT, parse_row_box, read_csv_rows
from tests.helpers.processes import build_namespace_prefix

UNCONNECTED_LAN_SETUP = (
    "ip link set lo up && ip link add lan type veth peer name end && ip link set lan up"
    " && ip link set end up && ip addr add 192.0.2.2/24 dev lan"
    " && ip route add default via 192.0.2.1"
)
"""A LAN address and a default route that Ray could select, and that lead to no other host."""


def test_the_demo_uses_only_loopback_and_tracks_the_van(street_video, tmp_path):
    namespace_prefix = build_namespace_prefix("net", setup=UNCONNECTED_LAN_SETUP)
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    shutil.copy(REPOSITORY_ROOT / "pipeline.yaml", tmp_path)
    (tmp_path / "out/footage").mkdir(parents=True)
    shutil.copy(street_video, tmp_path / "out/footage")
    system_calls = "connect,bind,sendto,sendmsg,sendmmsg"
    strace_prefix = ["strace", "-f", "--seccomp-bpf", "-e", system_calls, "-s0", "-o", "trace"]
    command = [*namespace_prefix, *strace_prefix, *CLI_COMMAND, "run", "pipeline.yaml"]
    # Ray's Unix sockets do not fit in this directory.
    (long_directory := tmp_path / ("t" * 100)).mkdir()
    environment = os.environ | {"TMPDIR": str(long_directory)}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=300)

    socket_pattern = r'sun_path="([^"]+)/session_[^"]+/sockets/raylet"'
    (ray_directory,) = set(re.findall(socket_pattern, (tmp_path / "trace").read_text()))
    assert not os.path.exists(ray_directory)
    address_pattern = r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"'
    addresses = set(re.findall(address_pattern, (tmp_path / "trace").read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    trajectory = read_csv_rows(tmp_path / "out/street.csv")
    assert trajectory[105]["state"] == "lost"
    assert parse_row_box(trajectory[-1]).iou(synthetic.get_van_box(7.96)) > 0.7
    assert VideoFile(tmp_path / "out/street.mp4").estimated_frame_count == 200
