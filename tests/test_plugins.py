import os
import shutil
import subprocess
import sys
from itertools import islice

from followspot.operators.sources import synthetic
from tests.helpers.commands import run_cli
from tests.helpers.documents import REPOSITORY_ROOT, parse_row_box, read_csv_rows, write_pipeline

EXAMPLES = REPOSITORY_ROOT / "examples"


def test_the_example_plugin_installs_and_runs_each_kind(tmp_path):
    synthetic.write_video(tmp_path / "v.mp4", synthetic.generate_street(seconds=2))
    install = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-index"]
    subprocess.run([*install, "--target", tmp_path / "site", EXAMPLES / "plugin"], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    spec = {
        "sources": [{"name": "v", "uri": "v.mp4"}],
        "tracker": {"type": "template"},
        "operators": [
            {
                "type": "detections",
                "detector": "orange",
                "every_seconds": 0.4,
                "classes": ["Orange"],
            },
            {"type": "speeding", "pixels": 40},
        ],
        "sinks": [{"type": "tally", "path": "tally.txt"}, {"type": "csv", "path": "rows.csv"}],
    }
    run_cli("run", write_pipeline(tmp_path, **spec), env=environment)
    assert (tmp_path / "tally.txt").read_text() == "ended 1\nspeeding 1\nstarted 1\n"
    assert (
        parse_row_box(read_csv_rows(tmp_path / "rows.csv")[-1]).iou(synthetic.get_van_box(1.96))
        > 0.6
    )
    assert "Plain template matching" in run_cli("trackers", env=environment).stdout
    code = "import followspot; print(next(followspot.track('v.mp4', detector='orange')).label)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert output == b"orange\n"


def test_the_ray_data_example_runs(tmp_path):
    # The demo's last two seconds, in which the van passes the example's x of 500.
    synthetic.write_video(tmp_path / "a.mp4", islice(synthetic.generate_street(), 150, None))
    shutil.copy(tmp_path / "a.mp4", tmp_path / "b.mp4")
    command = [sys.executable, EXAMPLES / "ray_data.py", tmp_path]
    lines = subprocess.check_output(command, text=True, timeout=300).splitlines()
    assert {"a.mp4 1.96", "b.mp4 1.96"} <= set(lines)
