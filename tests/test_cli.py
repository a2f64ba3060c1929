import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pytest
import torch

from followspot import __version__, plugins
from followspot.cli import main
from followspot.operators.sources.video_file import VideoFile
from tests.helpers.commands import (
    CLI_COMMAND,
    VAN_BOX_ARGUMENT,
    has_partial_rows,
    interrupt_cli,
    run_cli,
)
from tests.helpers.documents import read_csv_rows


@pytest.fixture
def reject_command(monkeypatch, capfd, caplog):
    """Provide `assert_rejected` in this process, which saves each command's start-up."""
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["followspot", *map(str, arguments)])
        with pytest.raises(SystemExit, match=r"^2$"):
            main()
        assert not caplog.records
        (line,) = capfd.readouterr().err.splitlines()
        return line

    return run_command


def test_writes_rows_and_an_annotated_video(clip, tmp_path):
    output = tmp_path / "new" / "out.csv"
    video = tmp_path / "a b%d.mp4"
    run_cli(
        "track",
        clip,
        "--box",
        VAN_BOX_ARGUMENT,
        "--box",
        "260,160,120,100",
        "-o",
        output,
        "--video",
        video,
    )
    assert output.read_text().splitlines()[:2] == [
        "frame,time,utc,target,state,x,y,w,h,score,label",
        "0,0.0,,1,tracking,20.00,206.00,84.00,44.00,1.000,",
    ]
    assert [(row["frame"], row["target"]) for row in read_csv_rows(output)] == [
        (str(frame), target) for frame in range(20) for target in "12"
    ]
    annotated = list(VideoFile(video))
    original = list(VideoFile(clip))
    assert [frame.time for frame in annotated] == pytest.approx([frame.time for frame in original])
    difference = abs(annotated[0].planes[0].astype(int) - original[0].planes[0])
    assert difference[250, 50:75].mean() > 40
    assert difference[:100].mean() < 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a b%d.mp4", "new"]


def test_version_option_matches_the_package_metadata():
    assert run_cli("--version").stdout == f"followspot {__version__}\n"
    assert version("followspot") == __version__


def test_a_later_start_has_no_earlier_rows(clip, tmp_path):
    run_cli("track", clip, "--box", "58,207,84,44", "--frame", 15, "-o", tmp_path / "out.csv")
    assert [row["frame"] for row in read_csv_rows(tmp_path / "out.csv")] == [
        "15",
        "16",
        "17",
        "18",
        "19",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--box", "10,10,0,20"], "is empty"),
        (["--box", "700,10,20,20"], "outside the 640x360 image"),
        (["--box", "1,2,3"], "four numbers"),
        (["--box", "nan,2,3,4"], "finite"),
        (["--box", VAN_BOX_ARGUMENT, "--frame", "20"], "last frame is 19"),
        (["--box", VAN_BOX_ARGUMENT, "--frame", "-1"], "count from 0"),
        (["--box", VAN_BOX_ARGUMENT, "--tracker", "best"], "'best'; allowed: adnet, longterm"),
        (["--box", VAN_BOX_ARGUMENT, "--threads", "0"], "allowed: 1 to"),
        (["--box", VAN_BOX_ARGUMENT, "--threads", "many"], "--threads"),
        (["--box", VAN_BOX_ARGUMENT, "--colour"], "--colour"),
        (["--box", VAN_BOX_ARGUMENT, "--weights", "none.safetensors"], "cannot be read as weights"),
        (["--targets", "none.csv"], "No such file"),
        ([], "either --box"),
        pytest.param(
            ["--box", VAN_BOX_ARGUMENT, "--device", "cuda"],
            "needs an NVIDIA GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_keeps_the_previous_output(reject_command, clip, tmp_path, arguments, message):
    (output := tmp_path / "out.csv").write_text("earlier")
    assert message in reject_command("track", clip, "-o", output, *arguments)
    assert output.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [output]


def test_bad_sources_and_destinations_are_named(reject_command, clip, tmp_path):
    def get_rejection(video, output=tmp_path / "out.csv"):
        return reject_command("track", video, "--box", VAN_BOX_ARGUMENT, "-o", output)

    (invalid_video := tmp_path / "junk.mp4").write_text("not video")
    assert "no such file" in get_rejection(tmp_path / "none.mp4")
    assert "cannot be read as video" in get_rejection(invalid_video)
    assert "secret" not in get_rejection("ftp://user:secret@127.0.0.1/stream")
    assert "would overwrite an input" in get_rejection(clip, clip)
    assert "is a directory" in get_rejection(clip, tmp_path)
    assert "is not a directory" in get_rejection(clip, invalid_video / "out.csv")


def test_ctrl_c_leaves_readable_output(long_video, tmp_path):
    output = tmp_path / "out.csv"
    video = tmp_path / "output.mp4"
    arguments = ["track", long_video, "--box", VAN_BOX_ARGUMENT, "-o", output, "--video", video]
    status, errors = interrupt_cli(*arguments, condition=lambda: has_partial_rows(tmp_path))
    incomplete_output = tmp_path / "out.incomplete.csv"
    assert status == 130
    assert f"The frames so far are in {incomplete_output}, " in errors
    assert incomplete_output.read_text() == output.read_text()
    assert 100 < len(read_csv_rows(output)) < 3000
    assert read_csv_rows(output)[-1]["score"]
    assert sum(1 for _ in VideoFile(video)) == pytest.approx(len(read_csv_rows(output)), abs=1)


def test_sigterm_keeps_the_earlier_output(long_video, tmp_path):
    (output := tmp_path / "out.csv").write_text("earlier")
    status, _ = interrupt_cli(
        *("track", long_video, "--box", VAN_BOX_ARGUMENT, "-o", output),
        condition=lambda: has_partial_rows(tmp_path),
        interrupt=subprocess.Popen.terminate,
    )
    assert (status, output.read_text()) == (130, "earlier")
    assert read_csv_rows(tmp_path / "out.incomplete.csv")[-1]["score"]
    assert len(list(tmp_path.iterdir())) == 2


def test_a_terminal_gets_a_progress_bar(clip, tmp_path):
    primary_fd, replica_fd = pty.openpty()
    command = [
        *CLI_COMMAND,
        "track",
        clip,
        "--box",
        VAN_BOX_ARGUMENT,
        "-o",
        tmp_path / "out.csv",
    ]
    with subprocess.Popen(command, stderr=replica_fd, env=os.environ | {"TERM": "xterm"}):
        os.close(replica_fd)
        terminal_output = b""
        with suppress(OSError):
            while chunk := os.read(primary_fd, 65536):
                terminal_output += chunk
    os.close(primary_fd)
    assert b"100%" in terminal_output


def test_the_cpu_path_imports_neither_torch_nor_ray(clip):
    script = (
        "import sys, followspot\n"
        f"observations = followspot.track({str(clip)!r}, [({VAN_BOX_ARGUMENT})], device='cpu')\n"
        "assert len(list(observations)) == 20\n"
        "print({'torch', 'ray', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"{'onnxruntime'}\n"


def test_trackers_load_without_pyav():
    script = (
        "import sys, pkgutil, followspot.trackers as t\n"
        "for m in pkgutil.walk_packages(t.__path__, 'followspot.trackers.'): __import__(m.name)\n"
        "print({'av', 'ray', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


def test_lists_the_trackers():
    assert [line.split()[0] for line in run_cli("trackers").stdout.splitlines()] == [
        *plugins.list_plugins("trackers")
    ]
