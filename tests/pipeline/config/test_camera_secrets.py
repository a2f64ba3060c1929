from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from followspot.errors import FieldError
from followspot.io.urls import Address
from followspot.pipeline.config.camera_secrets import mask_secrets, restore_secrets

STORED = {"uri": "rtsp://admin:p@ss^w0rd!@camera:554/main?key=token"}
SECRETS = st.text("a1 *:@/?#%é", max_size=8).map(lambda text: f"secret{quote(text, safe='')}")


def parse_url(url):
    return Address.from_url(url, ["rtsp", "https", "mqtt"])


@given(password=SECRETS, path=SECRETS, query=SECRETS, token=SECRETS)
def test_masked_settings_hide_every_secret_and_restore_it(password, path, query, token):
    settings = {
        "uri": f"rtsp://admin:{password}@[::1]:554/{path}?{query}",
        "sinks": [
            {"type": "webhook", "url": f"https://{token}@receiver?{query}"},
            {"type": "mqtt", "url": f"mqtt://user:{password}@broker", "topic": "site"},
        ],
    }
    masked = mask_secrets(settings)
    assert masked["uri"] == "rtsp://admin:***@[::1]:554/***"
    assert "secret" not in str(masked)
    restored = restore_secrets(masked, settings)
    assert parse_url(restored["uri"]) == parse_url(settings["uri"])
    for restored_sink, sink in zip(restored["sinks"], settings["sinks"], strict=True):
        assert parse_url(restored_sink["url"]) == parse_url(sink["url"])
    assert mask_secrets(restored) == masked


@pytest.mark.parametrize(
    ("uri", "expected_uri"),
    [
        ("rtsp://admin:***@camera:554/sub", "rtsp://admin:p@ss^w0rd!@camera:554/sub"),
        ("rtsp://viewer:new@camera:554/***", "rtsp://viewer:new@camera:554/main?key=token"),
        ("rtsp://other/a***b", "rtsp://other/a***b"),
    ],
)
def test_each_part_of_a_url_can_be_changed_alone(uri, expected_uri):
    assert parse_url(restore_secrets({"uri": uri}, STORED)["uri"]) == parse_url(expected_uri)


@pytest.mark.parametrize(
    "uri", ["rtsp://admin:***@other:554/", "http://admin:***@camera:554/", "rtsp://camera:555/***"]
)
def test_secret_is_not_restored_for_another_address(uri):
    with pytest.raises(FieldError, match="give the whole URL"):
        restore_secrets({"uri": uri}, STORED)


def test_removing_a_sink_keeps_the_secret_of_a_similar_one():
    sinks = [{"type": "webhook", "url": f"https://receiver/{path}"} for path in "ab"]
    settings = STORED | {"sinks": sinks}
    edit = {"sinks": mask_secrets(settings)["sinks"][1:]}
    assert restore_secrets(edit, settings)["sinks"] == sinks[1:]


def test_plugin_sink_shows_only_its_type_its_events_and_its_numbers():
    sink = {"type": "pager", "events": ["crossed"], "key": "a", "headers": {"b": "c"}, "port": 1}
    settings = STORED | {"sinks": [sink]}
    masked = mask_secrets(settings)
    assert masked["sinks"] == [sink | {"key": "***", "headers": "***"}]
    assert restore_secrets(masked, settings)["sinks"] == [sink]
