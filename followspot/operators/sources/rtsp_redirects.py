"""Finds where an RTSP server redirects to.

FFmpeg follows a redirect unchecked, and with the first host's password, if `rtsp` is on its
protocol whitelist. It is left off, so FFmpeg fails instead, and does not report the location.
"""

import re
from email.message import Message
from http.client import parse_headers
from itertools import count
from socket import socket
from typing import NamedTuple

from followspot.io.urls import Address
from followspot.operators.sources.camera_requests import REDIRECT_STATUSES, build_authorization

MAX_RESPONSE_BYTES = 2**16


class _Response(NamedTuple):
    status: int
    headers: Message
    body: str


def find_rtsp_redirect(connection: socket, address: Address) -> str | None:
    """Repeat the handshake on `connection`, and return the location of its first redirect."""
    sequence_numbers = count(1)
    with connection.makefile("rb") as stream:

        def exchange_messages(method: str, uri: str, *header_lines: str) -> _Response:
            lines = [f"{method} {uri} RTSP/1.0", f"CSeq: {next(sequence_numbers)}", *header_lines]
            connection.sendall("\r\n".join([*lines, "", ""]).encode())
            status = int(stream.readline(MAX_RESPONSE_BYTES).split()[1])
            headers = parse_headers(stream)
            body_size = min(abs(int(headers.get("Content-Length", 0))), MAX_RESPONSE_BYTES)
            return _Response(status, headers, stream.read(body_size).decode("latin-1"))

        def send_request(method: str, uri: str, *header_lines: str) -> _Response:
            response = exchange_messages(method, uri, *header_lines)
            if response.status != 401:
                return response
            authorization = build_authorization(address, method, uri, response.headers)
            return exchange_messages(method, uri, *header_lines, f"Authorization: {authorization}")

        url = address.format_url(with_credentials=False)
        response = send_request("OPTIONS", url)
        if response.status == 200:
            response = send_request("DESCRIBE", url, "Accept: application/sdp")
        if response.status == 200:
            transport = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1"
            response = send_request("SETUP", _get_track_url(response, url), transport)
    return response.headers["Location"] if response.status in REDIRECT_STATUSES else None


def _get_track_url(description: _Response, url: str) -> str:
    """Return the control URL of the first track in a DESCRIBE response."""
    base_url = description.headers.get("Content-Base", url)
    match = re.search(r"^m=.*?^a=control:(\S+)", description.body, re.M | re.S)
    if not match:
        return base_url
    return match[1] if "://" in match[1] else f"{base_url.removesuffix('/')}/{match[1]}"
