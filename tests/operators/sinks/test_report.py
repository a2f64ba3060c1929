"""The HTML report."""

import base64
import json
import re

import pytest

from followspot.operators.sinks.report import Report, write_report
from followspot.operators.sinks.report_digest import SourceDigest
from tests.operators.sinks.helpers import TARGET_NAME

pytestmark = pytest.mark.xdist_group("sink_outputs")


def test_the_report_is_self_contained_and_escapes_names(output_directory):
    page = (output_directory / "report").read_text()
    assert TARGET_NAME not in page
    assert "&lt;i&gt;: rightward" in page
    assert "<polyline" in page
    assert set(re.findall(r'(?:src|href)="([^,"]*)', page)) == {
        "data:image/jpeg;base64",
        "data:text/csv;base64",
    }
    assert page.count("data:image/jpeg") == 3


def test_the_report_has_the_table_of_the_counts_sink(output_directory):
    page = (output_directory / "report").read_text()
    table = (output_directory / "counts").read_text()
    assert base64.b64decode(re.findall(r'text/csv;base64,([^"]*)', page)[0]).decode() == table
    bucket = "2026-05-01T10:00:00+02:00,2026-05-01T11:00:00+02:00"
    assert table.splitlines()[2:] == [
        f"gate,{bucket},crossed,<i>,leftward,,0,,0.0022",
        f"gate,{bucket},crossed,<i>,rightward,,1,,0.0022",
    ]
    assert "2026-05-01 10:00:00 CEST" in page


def test_the_digest_of_an_earlier_release_is_rendered(output_directory, tmp_path):
    digest_path = Report(path="report").get_digest_path(output_directory / "report", "gate")
    digest = json.loads(digest_path.read_text())
    old_digest = {key: digest[key] for key in SourceDigest.__required_keys__}
    (tmp_path / "digest").write_text(json.dumps(old_digest))
    write_report(tmp_path / "report", "title", {"gate": tmp_path / "digest"}, {})
    assert "<title>2026-05-01 08:00:06 UTC: 1</title>" in (tmp_path / "report").read_text()
