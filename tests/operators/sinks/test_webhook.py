"""The webhook sink, against a loopback HTTP server."""

import json
import time

import pytest

from followspot.errors import FieldError
from followspot.operators.sinks.webhook import MAX_RETRY_AFTER_SECONDS, Webhook, parse_retry_after
from tests.helpers.receivers import (
    DROP_CONNECTION,
    EVENTS,
    OPENSSL,
    WebhookReceiver,
    create_certificate,
    deliver_events,
)
from tests.operators.sinks.helpers import read_json_lines

pytestmark = pytest.mark.xdist_group("sink_outputs")


def test_the_webhook_receives_the_same_events_as_the_file(output_directory):
    expected = read_json_lines(output_directory / "events")
    bodies = json.loads((output_directory / "webhook").read_text())
    assert [{key: body[key] for key in expected[0]} for body in bodies] == expected


def test_one_connection_carries_all_events(tmp_path):
    with WebhookReceiver() as receiver:
        deliver_events(tmp_path, Webhook(url=receiver.url.replace("//", "//user:secret@")))
    assert len(receiver.accepted) == len(EVENTS)
    assert len(receiver.client_ports) == 1
    assert receiver.authorization == "Basic dXNlcjpzZWNyZXQ="


@pytest.mark.parametrize("status", [DROP_CONNECTION, 307, 401, 403, 404, 405, 408, 429, 500, 503])
def test_an_error_of_the_endpoint_can_be_retried(status):
    with (
        WebhookReceiver(status=status) as receiver,
        Webhook(url=receiver.url).connect() as send_event,
        pytest.raises(ConnectionError),
    ):
        send_event({})


def test_a_refused_or_unsendable_event_blocks_no_other(tmp_path):
    events = [*EVENTS[:2], EVENTS[2]._replace(x=float("nan")), *EVENTS[3:]]
    with WebhookReceiver([503, 200, 422]) as receiver:
        record = deliver_events(tmp_path, Webhook(url=receiver.url), events, "a\nb")
    assert [body["frame"] for body in receiver.requests] == [0, 0, 1, 3, 4]
    assert receiver.requests[0] == receiver.requests[1]
    assert (record.delivered_count, record.refused_count, record.pending_count) == (3, 2, 0)
    assert record.error


def test_retry_after_delays_the_next_request(tmp_path):
    start_time = time.monotonic()
    with WebhookReceiver([429], headers={"Retry-After": "1"}) as receiver:
        deliver_events(tmp_path, Webhook(url=receiver.url))
    assert time.monotonic() - start_time >= 1
    assert len(receiver.accepted) == len(EVENTS)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("120", 120),
        ("Thu, 01 Jan 1970 00:02:10 GMT", 30),
        ("Thu Jan  1 00:02:10 1970", 30),
        ("Thu, 01 Jan 1970 00:00:10 GMT", 0),
        ("9" * 400, MAX_RETRY_AFTER_SECONDS),
        ("Fri, 31 Dec 9999 23:59:59 GMT", MAX_RETRY_AFTER_SECONDS),
        *((value, 0) for value in ("", "-5", "nan", "soon")),
    ],
)
def test_retry_after_is_parsed_and_bounded(value, expected):
    assert parse_retry_after(value, now=100) == expected


@pytest.mark.skipif(not OPENSSL, reason="openssl is not installed")
def test_a_private_certificate_is_trusted_only_with_ca_file(tmp_path):
    ca_file, certificate = create_certificate(tmp_path)
    with WebhookReceiver(certificate=certificate) as receiver:
        with (
            Webhook(url=receiver.url).connect() as send_event,
            pytest.raises(ConnectionError, match="certificate"),
        ):
            send_event({})
        deliver_events(tmp_path, Webhook(url=receiver.url, ca_file=ca_file))
    assert len(receiver.accepted) == len(EVENTS)


@pytest.mark.parametrize(
    ("scheme", "name", "message"),
    [
        ("https", "absent", "no such file"),
        ("https", "text", "no PEM"),
        ("http", "text", "https://"),
    ],
)
def test_an_invalid_ca_file_is_rejected(tmp_path, scheme, name, message):
    (tmp_path / "text").write_text("text")
    with pytest.raises(FieldError, match=message) as caught:
        Webhook(url=f"{scheme}://127.0.0.1/", ca_file=tmp_path / name).check()
    assert caught.value.keys == ("ca_file",)
