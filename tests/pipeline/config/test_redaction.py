"""Secrets leave a pipeline document, and return only to where they came from."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from followspot.pipeline.config.paths import PathResolver
from followspot.pipeline.config.redaction import redact_secrets, restore_secrets

DOCUMENT = {
    "name": "site",
    "sources": [
        {"name": "a", "uri": "rtsp://SECRET1:SECRET2@127.0.0.1:554/SECRET3?key=SECRET4"},
        {"name": "b", "uri": "rtsp://SECRET1:SECRET5@127.0.0.1:554/SECRET3?key=SECRET4"},
        {"name": "c", "uri": "gate.mp4"},
    ],
    "operators": [{"type": "line", "name": "http://door/1", "points": [[0, 0], [9, 9]]}],
    "sinks": [
        {"type": "mqtt", "url": "mqtt://127.0.0.1", "topic": "site"},
        {"type": "plugin", "url": "x+y://u:SECRET/6@127.0.0.1", "api_key": "SECRET7"},
        {"type": "plugin", "headers": {"X-Signature": "SECRET8"}},
    ],
}


def test_only_secrets_are_replaced():
    redacted = redact_secrets(DOCUMENT)
    assert "SECRET" not in json.dumps(redacted)
    assert [source["uri"] for source in redacted["sources"]] == [
        "rtsp://${CAMERA_USER}:${CAMERA_PASSWORD}@127.0.0.1:554/${CAMERA_PATH}",
        "rtsp://${CAMERA_USER}:${CAMERA_PASSWORD2}@127.0.0.1:554/${CAMERA_PATH}",
        "gate.mp4",
    ]
    assert redacted["operators"] == DOCUMENT["operators"]
    assert redacted["sinks"][0] == DOCUMENT["sinks"][0]
    assert restore_secrets(redacted, DOCUMENT) == DOCUMENT


def test_variables_expand_to_original_url(monkeypatch, tmp_path):
    values = {"USER": "SECRET1", "PASSWORD": "SECRET2", "PATH": "SECRET3?key=SECRET4"}
    for kind, value in values.items():
        monkeypatch.setenv(f"CAMERA_{kind}", value)
    uri = redact_secrets(DOCUMENT)["sources"][0]["uri"]
    assert PathResolver(tmp_path).expand_variables(uri) == DOCUMENT["sources"][0]["uri"]


def test_secrets_are_not_restored_for_another_host():
    redacted = redact_secrets(DOCUMENT)
    for source in redacted["sources"]:
        source["uri"] = source["uri"].replace("554", "555")
    for sink in redacted["sinks"]:
        sink["url"] = "http://127.0.0.1:1/${RECEIVER_URL}"
    assert restore_secrets(redacted, DOCUMENT) == redacted


@pytest.mark.parametrize(
    "body", [None, [], {"sources": 1, "sinks": {}}, {"sources": [{"uri": []}]}]
)
def test_invalid_body_is_left_to_validation(body):
    assert restore_secrets(body, DOCUMENT) == body


@given(st.text("S:@/?# %", max_size=8), st.text("S:@/?# %", max_size=8))
def test_no_part_of_password_or_path_remains(password, path):
    document = {"sources": [{"uri": f"rtsp://user:{password}@host/{path}"}]}
    (source,) = redact_secrets(document)["sources"]
    assert "S" not in re.sub(r"\$\{\w+\}", "", source["uri"])
