"""Sends events to an HTTP endpoint."""

import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from followspot.operators.sinks.network import (
    TIMEOUT_SECONDS,
    RetryLaterError,
    SendEvent,
    UrlMessenger,
    encode_event,
)

if TYPE_CHECKING:
    import httpx

MAX_RETRY_AFTER_SECONDS = 3600.0
MAX_RESPONSE_BYTES = 2**20
"""After a longer response the connection is closed instead of reused."""
KEEPALIVE_SECONDS = 60.0
_REFUSAL_STATUSES = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONFLICT,
    HTTPStatus.CONTENT_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_CONTENT,
)
"""These concern one event. Every other error status concerns the endpoint or the credentials."""


@dataclass(frozen=True, kw_only=True)
class Webhook(UrlMessenger):
    """POSTs each event as JSON. Redirects are not followed."""

    schemes = ("http", "https")

    @contextmanager
    def connect(self) -> Iterator[SendEvent]:
        import httpx

        address = self._parse_address()
        url = address.format_url(with_credentials=False)
        with httpx.Client(
            auth=None if address.user is None else (address.user, address.password),
            headers={"Content-Type": "application/json"},
            verify=self._load_ca_file() or _get_default_tls_context(),
            timeout=TIMEOUT_SECONDS,
            limits=httpx.Limits(keepalive_expiry=KEEPALIVE_SECONDS),
            trust_env=False,
        ) as client:

            def send_event(event: dict[str, Any]) -> None:
                body = encode_event(event)
                # Any request may open a new connection, and so resolve the host again.
                self._resolve_address()
                try:
                    with client.stream("POST", url, content=body) as response:
                        _discard_body(response)
                except httpx.ConnectError as error:
                    raise ConnectionError(f"cannot connect: {error}") from None
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    # Their messages can quote the URL or the response.
                    raise ConnectionError(f"the request failed: {type(error).__name__}") from None
                _check_status(response)

            yield send_event


def parse_retry_after(value: str, now: float) -> float:
    """Return the delay in a Retry-After header, up to MAX_RETRY_AFTER_SECONDS, or 0 if invalid.

    `value` is a number of seconds, or an HTTP date, which is compared with the POSIX time `now`.
    """
    try:
        delay_seconds = float(value)
    except ValueError:
        try:
            date = parsedate_to_datetime(value)
        except (ValueError, OverflowError):
            return 0.0
        delay_seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
    return min(delay_seconds, MAX_RETRY_AFTER_SECONDS) if delay_seconds > 0 else 0.0


@cache
def _get_default_tls_context() -> ssl.SSLContext:
    """Return httpx's default context, whose certificates are too slow to load for each retry."""
    import httpx

    return httpx.create_ssl_context(trust_env=False)


def _discard_body(response: "httpx.Response") -> None:
    """Read the body, without which the connection cannot be reused. Only the status matters."""
    import httpx

    deadline = time.monotonic() + TIMEOUT_SECONDS / 5
    with suppress(httpx.HTTPError):
        for _ in response.iter_raw():
            if response.num_bytes_downloaded > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
                return


def _check_status(response: "httpx.Response") -> None:
    """Raise ValueError if the receiver refused the event, or RetryLaterError for other errors."""
    if response.is_success:
        return
    message = f"it responded with HTTP status {response.status_code}"
    if response.status_code in _REFUSAL_STATUSES:
        raise ValueError(message)
    delay_seconds = parse_retry_after(response.headers.get("Retry-After", ""), time.time())
    raise RetryLaterError(message, delay_seconds)
