"""One pipeline run whose outputs the sink tests share, in the xdist group `sink_outputs`."""

import json

import pytest

from followspot.operators.sources import synthetic
from tests.helpers.commands import run_cli
from tests.helpers.documents import write_pipeline
from tests.helpers.receivers import WebhookReceiver
from tests.operators.sinks.helpers import TARGET_NAME


@pytest.fixture(scope="package")
def output_directory(street_video, tmp_path_factory):
    """A directory with one file for each sink type. `webhook` lists the posted bodies."""
    directory = tmp_path_factory.mktemp("sinks")
    source = {
        "name": "gate",
        "uri": str(street_video),
        "targets": [{"name": TARGET_NAME, "box": synthetic.get_van_box(0)}],
        "start_time": "2026-05-01 10:00:00",
        "time_zone": "Europe/Paris",
    }
    line = {"type": "line", "name": "<i>", "points": [[480, 0], [480, 360]]}
    file_sinks = [
        {"type": sink_type, "path": sink_type}
        for sink_type in ("csv", "jsonl", "parquet", "mot", "events", "counts", "report")
    ]
    with WebhookReceiver() as receiver:
        sinks = [*file_sinks, {"type": "webhook", "url": receiver.url}]
        run_cli("run", write_pipeline(directory, sources=[source], operators=[line], sinks=sinks))
    (directory / "webhook").write_text(json.dumps(receiver.accepted))
    return directory
