"""The HTTP response of a camera: requesting it, reading it, and identifying its content.

FFmpeg's own client cannot check redirects, and httpx logs URLs and rejects malformed headers.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse
from socket import socket

from followspot.io.urls import Address
from followspot.operators.sources.camera_requests import (
    REDIRECT_STATUSES,
    AuthenticationError,
    RedirectError,
    build_authorization,
    get_port,
)
from followspot.operators.sources.mjpeg import JPEG_SIGNATURE
from followspot.operators.sources.stall_timer import StallTimer

NOT_FOUND_REASON = "it has no stream at this path (404)"
READ_SIZE = 2**16
MAX_PROBE_SECONDS = 30.0
MAX_MP4_HEADER_BYTES = 2**20
MIN_PLACEHOLDER_LENGTH = 999_999_999
"""Some live streams declare a `Content-Length` of at least this."""
_SIGNATURE_SIZE = 16


class HttpStream:
    """A response body as an unseekable file. A failure or a stall reads as the end of the file."""

    def __init__(self, response: HTTPResponse, stall_timer: StallTimer) -> None:
        self.has_ended = False
        self._response = response
        self._stall_timer = stall_timer
        self._content_type = response.headers.get_content_type()
        self._peeked = bytearray()
        self._probe_deadline = 0.0
        if self._content_type.startswith("multipart/"):
            response.length = None
        self._length = response.length

    def read(self, size: int = READ_SIZE) -> bytes:
        """Return up to `size` bytes as soon as there are any."""
        if not self._peeked:
            return self._receive_bytes(size)
        data = bytes(self._peeked[:size])
        del self._peeked[:size]
        return data

    @contextmanager
    def allow_probing(self) -> Iterator[None]:
        """Count any data as video, because FFmpeg reads several frames before it returns one."""
        self._probe_deadline = time.monotonic() + MAX_PROBE_SECONDS
        try:
            yield
        finally:
            self._probe_deadline = 0.0

    def is_mjpeg(self) -> bool:
        """Return whether the body is JPEG images, with or without multipart framing."""
        signature = self._peek_bytes(0, _SIGNATURE_SIZE).lstrip().lower()
        has_signature = signature.startswith((b"--", b"content-", b"http/", JPEG_SIGNATURE))
        return has_signature or self._content_type.startswith("multipart/")

    def is_file(self) -> bool:
        """Return whether the headers describe a finished file, other than a single image."""
        if self._length is None or self._content_type.startswith("image/"):
            return False
        return self._length < MIN_PLACEHOLDER_LENGTH or "ETag" in self._response.headers

    def is_unfragmented_mp4(self) -> bool:
        """Return whether the body is an MP4 file that announces no fragments, so cannot be live."""
        if self._peek_bytes(4, 4) != b"ftyp":
            return False
        offset = 0
        while len(header := self._peek_bytes(offset, 8)) == 8:
            size = int.from_bytes(header[:4])
            if header[4:] == b"mdat" or size < 8 or offset + size > MAX_MP4_HEADER_BYTES:
                return True
            if header[4:] == b"moov":
                return b"mvex" not in self._peek_bytes(offset, size) and not self.has_ended
            offset += size
        return False

    def _peek_bytes(self, offset: int, size: int) -> bytes:
        """Return `size` unread bytes from `offset`, or fewer at the end, without consuming them."""
        while len(self._peeked) < offset + size and not self.has_ended:
            self._peeked += self._receive_bytes(READ_SIZE)
        return bytes(self._peeked[offset : offset + size])

    def _receive_bytes(self, size: int) -> bytes:
        try:
            data = b"" if self.has_ended else self._response.read1(size)
        except (OSError, HTTPException):
            data = b""
        if not data or self._stall_timer.has_expired():
            self.has_ended = True
            return b""
        self._stall_timer.record_data()
        if time.monotonic() < self._probe_deadline:
            self._stall_timer.reset_timeout()
        return data


@contextmanager
def open_http_response(address: Address, connect: Callable[[], socket]) -> Iterator[HTTPResponse]:
    """Yield the successful response to a GET of `address`, authenticating if the camera asks."""
    target = "/" + address.path_and_query.partition("#")[0].removeprefix("/")
    headers = {"Accept": "*/*", "Connection": "close", "User-Agent": "followspot"}
    while True:
        with closing(HTTPConnection(address.host, get_port(address))) as connection:
            connection.default_port = 443 if address.uses_tls else 80
            connection.sock = connect()
            connection.request("GET", target, headers=headers)
            with connection.getresponse() as response:
                if response.status != 401 or "Authorization" in headers:
                    _check_status(response)
                    yield response
                    return
                authorization = build_authorization(address, "GET", target, response.headers)
                # http.client encodes headers as Latin-1.
                headers["Authorization"] = authorization.encode().decode("latin-1")
                if cookies := response.headers.get_all("Set-Cookie"):
                    headers["Cookie"] = "; ".join(cookie.partition(";")[0] for cookie in cookies)


def _check_status(response: HTTPResponse) -> None:
    if response.status in REDIRECT_STATUSES and "Location" in response.headers:
        raise RedirectError(response.headers["Location"])
    if response.status in (401, 403):
        raise AuthenticationError
    if response.status == 404:
        raise ConnectionError(NOT_FOUND_REASON)
    if response.status >= 300:
        raise ConnectionError(f"it answered with HTTP status {response.status}")
