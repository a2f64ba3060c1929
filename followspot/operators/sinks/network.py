"""The base class of the sinks that send events to a URL, and the errors that they raise."""

import json
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from followspot.errors import FieldError, InputError
from followspot.io.urls import Address
from followspot.operators.base import Messenger

TIMEOUT_SECONDS = 5.0
TLS_SCHEMES = ("https", "mqtts")

type SendEvent = Callable[[dict[str, Any]], None]


class RetryLaterError(ConnectionError):
    """The receiver asked for no further request during the next `delay_seconds`."""

    def __init__(self, message: str, delay_seconds: float) -> None:
        super().__init__(message)
        self.delay_seconds = delay_seconds


class EventDeniedError(Exception):
    """The receiver does not permit this event at present, but it may accept others."""


@dataclass(frozen=True, kw_only=True)
class UrlMessenger(Messenger):
    """A messenger whose `url` may contain credentials, which `str` and `repr` omit."""

    schemes: ClassVar[tuple[str, ...]]
    url: str = field(repr=False)
    ca_file: Path | None = None
    """A PEM file with the certificate authorities to trust, instead of the default ones."""

    def __str__(self) -> str:
        return str(self._parse_address())

    def check(self) -> None:
        with FieldError.prefix_keys("url"):
            scheme = self._parse_address().scheme
        with FieldError.prefix_keys("ca_file"):
            if self.ca_file and scheme not in TLS_SCHEMES:
                raise InputError(f"ca_file needs a URL that starts with {scheme}s://")
            self._load_ca_file()

    def get_endpoint(self) -> str:
        """Return the URL without its credentials and query. Its path may still be a secret."""
        return self._parse_address().format_url(with_credentials=False).partition("?")[0]

    def _parse_address(self) -> Address:
        return Address.from_url(self.url, self.schemes)

    def _resolve_address(self) -> Address:
        """Return the address. Raise ConnectionError unless its host has an allowed IP address."""
        address = self._parse_address()
        try:
            address.check_host()
        except InputError as error:
            raise ConnectionError(str(error)) from None
        return address

    def _load_ca_file(self) -> ssl.SSLContext | None:
        """Return a TLS context that trusts only `ca_file`, or None if that is not set."""
        if self.ca_file is None:
            return None
        if not self.ca_file.is_file():
            raise InputError(f"{self.ca_file}: no such file")
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except ssl.SSLError:
            raise InputError(f"{self.ca_file}: contains no PEM certificate") from None
        except OSError as error:
            raise InputError(f"{self.ca_file}: cannot be read: {error.strerror}") from None
        # Strict mode rejects a CA without the keyUsage extension, as `openssl req -x509` creates.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


def encode_event(event: dict[str, Any]) -> bytes:
    """Return `event` as ASCII JSON. Raise ValueError if it has a number that is not finite."""
    return json.dumps(event, allow_nan=False).encode()
