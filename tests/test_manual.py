"""The manual's commands, run as they are printed, on generated videos."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
from typer.testing import CliRunner

from followspot.cli import app
from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.sources import synthetic
from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.datasets import find_sequences
from tests.helpers.commands import run_cli, write_labelled_street
from tests.helpers.documents import REPOSITORY_ROOT, read_code_blocks, read_csv_rows
from tests.helpers.processes import build_namespace_prefix

PAGES = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "CHANGELOG.md",
    *sorted(REPOSITORY_ROOT.glob("docs/*.md")),
]
SUBSTITUTIONS = {
    # With the shipped network's options, the export reuses its graphs, which are slow to trace.
    "own --minutes 60": "own --steps 2 --start-from longterm",
    "--minutes 60": "--steps 2 --option signature=true",
    "^train-scorer": "train-scorer --signature-steps 0 --rounds 1",
    "rtsp://192.168.1.20/stream": "yard.mp4",
    r"\bSET\b": "my-clips",
    r" \[--.*\]": "",
}


@pytest.fixture(scope="module")
def generated_media(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    synthetic.write_video(directory / "gate.mp4", synthetic.generate_street(seconds=2))
    write_labelled_street(directory / "my-clips/street")
    return directory


@pytest.fixture
def working_directory(generated_media, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(generated_media, tmp_path, dirs_exist_ok=True)
    Path("own").mkdir()
    for name in ("yard.mp4", "own/yard.mp4"):
        shutil.copy("gate.mp4", name)
    Path("targets.csv").write_text(
        read_code_blocks("docs/tracking.md", "csv")[0].replace("250", "25")
    )
    boxes = [synthetic.get_van_box(index / synthetic.FPS) for index in range(50)]
    Path("det.txt").write_text("".join(f"{n},-1,{box},1\n" for n, box in enumerate(boxes, 1)))


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("tracking", "operators", "training"))]
)
@pytest.mark.usefixtures("working_directory")
def test_each_command_runs_and_writes_its_output(page, monkeypatch):
    monkeypatch.setattr("followspot.trackers.training.scorer.fit.STEP_COUNT", 50)
    lines = re.findall(
        r"followspot ((?:track|train|train-scorer|eval) .* -o .*)",
        "".join(read_code_blocks(page, "sh")),
    )
    # The detector does not recognize the generated vans, so the next test gives it a real video.
    lines = [line for line in lines if "--auto detect" not in line]
    # That training needs masked images, and has its own tests.
    lines = [line for line in lines if not line.startswith("train motion")]
    assert lines
    for line in lines:
        for pattern, replacement in SUBSTITUTIONS.items():
            line = re.sub(pattern, replacement, line)
        arguments = shlex.split(line)
        output = Path(arguments[arguments.index("-o") + 1])
        output.unlink(missing_ok=True)
        if arguments[0].startswith("train"):
            # In this process, since each new one would spend seconds on importing torch.
            assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        else:
            run_cli(*arguments)
        assert read_csv_rows(output) if output.suffix == ".csv" else output.exists()


def test_the_detect_command_tracks_people(data_directory, tmp_path):
    frames = VideoFile(data_directory / "eval/scenes/TUD-Stadtmitte/video.mp4")
    synthetic.write_video(tmp_path / "yard.mp4", map(convert_to_bgr, islice(frames, 20)))
    commands = "".join(read_code_blocks("docs/operators.md", "sh"))
    (line,) = re.findall(r"followspot (.*--auto detect.*)", commands)
    run_cli(*shlex.split(line), cwd=tmp_path)
    assert {row["label"] for row in read_csv_rows(tmp_path / "yard.csv")} == {"person"}


@pytest.mark.usefixtures("working_directory")
def test_the_readmes_program_runs(capsys):
    exec(*read_code_blocks("README.md", "python"), {})
    assert len(capsys.readouterr().out.splitlines()) == 50


@pytest.mark.usefixtures("working_directory")
def test_a_pipeline_labels_a_directory_for_training():
    Path("label.yaml").write_text(*read_code_blocks("docs/training.md", "yaml"))
    run_cli("run", "label.yaml")
    (sequence,) = find_sequences(Path("own"))
    assert sequence.list_media_files() == [Path("own/yard.mp4").resolve()]
    last_labels = [(track.frames[-1], track.boxes[-1]) for track in sequence.read_tracks()]
    assert (
        max(synthetic.get_van_box(n / synthetic.FPS).iou(synthetic.Box(*b)) for n, b in last_labels)
        > 0.6
    )


def test_the_clusters_commands_serve_the_apis_example(street_video, tmp_path):
    """`ray start` contacts other hosts, so it runs in a namespace with only loopback."""
    namespace_prefix = build_namespace_prefix(
        "net", "pid", "fork", "kill-child", "mount-proc", setup="ip link set lo up"
    )
    cluster = read_code_blocks("docs/deployment.md", "sh")[1].replace("FIRST", "127.0.0.1")
    script = cluster.replace("/srv/footage\n", f"{street_video.parent} &\n")
    script += "curl -s --retry 90 --retry-delay 1 --retry-connrefused $URL/healthz\n"
    script += read_code_blocks("docs/api.md", "sh")[0]
    script += (
        'python -c \'import ray; ray.init("127.0.0.1:6379"); print(len(ray.nodes()), "nodes")\''
    )
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "URL": "http://127.0.0.1:8000",
        **dict.fromkeys(("TOKEN", "FOLLOWSPOT_TOKEN"), "t0ken"),
    }
    command = [*namespace_prefix, "sh", "-ec", script]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=200)
    assert '"type": "crossed"' in output
    assert output.endswith("2 nodes\n")
    assert len(read_csv_rows(tmp_path / "gate.csv")) == 200


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
