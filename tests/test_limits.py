"""Input past a stated limit is rejected by name, before it can take much time or memory."""

import resource
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from tests.helpers.commands import VAN_BOX_ARGUMENT, run_cli
from tests.helpers.documents import ALIAS_BOMB

SOURCE = "  - {name: s%d, uri: clip.mp4}\n"
SINK = "sinks: [{type: csv, path: '{source}.csv'}]\n"


def run_with_resource_limits(*arguments):
    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return run_cli(*arguments, status=2, preexec_fn=set_resource_limits).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIAS_BOMB, "aliases expanded"),
        ("a: " + "[" * 10**6, "nested over"),
        ("sources:\n" + "".join(SOURCE % n for n in range(10_001)) + SINK, "10000"),
    ],
    ids=["aliases", "nesting", "sources"],
)
def test_oversized_pipeline_is_rejected(tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    assert message in run_with_resource_limits("run", tmp_path / "p.yaml")


def test_oversized_text_file_is_rejected(tmp_path, clip):
    with (huge_path := tmp_path / "huge.txt").open("wb") as file:
        file.truncate(2**33)
    track = "track", clip, "-o", tmp_path / "out.csv"
    for command in (("run",), (*track, "--targets"), (*track, "--detections")):
        assert "is over the limit of" in run_with_resource_limits(*command, huge_path)


def test_too_many_targets_are_rejected(tmp_path, clip):
    lines = "".join(f"0,{number},{VAN_BOX_ARGUMENT}\n" for number in range(10_000))
    (tmp_path / "t.csv").write_text("frame,target,x,y,w,h\n" + lines)
    error_message = run_with_resource_limits(
        "track", clip, "--targets", tmp_path / "t.csv", "-o", tmp_path / "o"
    )
    assert "more than 1000 targets" in error_message


@pytest.fixture(scope="module")
def oversized_media(tmp_path_factory):
    """Return a directory with one 12000x12000 image, as `images/1.png` and as `big.mov`."""
    directory = tmp_path_factory.mktemp("oversized")
    image_path = directory / "images/1.png"
    image_path.parent.mkdir()
    cv2.imwrite(str(image_path), np.zeros((12_000, 12_000), np.uint8))
    with av.open(str(directory / "big.mov"), "w") as output:
        packet = av.Packet(image_path.read_bytes())
        packet.stream = output.add_mux_stream("png", rate=25, width=12_000, height=12_000)
        packet.time_base = Fraction(1, 25)
        packet.pts = 0
        packet.duration = 1
        output.mux(packet)
    return directory


@pytest.mark.parametrize("name", ["big.mov", "images"])
def test_oversized_image_is_rejected(oversized_media, tmp_path, name):
    source = oversized_media / name
    assert "8192" in run_with_resource_limits(
        "track", source, "--box", VAN_BOX_ARGUMENT, "-o", tmp_path / "out.csv"
    )
