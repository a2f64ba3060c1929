"""What HTTP and RTSP requests to a camera share: sockets, authentication and redirects."""

import base64
import hashlib
import secrets
import socket
import ssl
from email.message import Message
from pathlib import Path
from urllib.request import parse_http_list

import certifi

from followspot.io.urls import Address

REDIRECT_STATUSES = (301, 302, 303, 305, 307, 308)
_DEFAULT_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}
_DIGEST_HASH_NAMES = {"md5": "md5", "sha-256": "sha256", "sha-512-256": "sha512_256"}
_ECHOED_DIGEST_FIELDS: set[str] = {"realm", "nonce", "opaque"}


class AuthenticationError(Exception):
    """The camera answered 401 or 403."""


class RedirectError(Exception):
    """The camera redirected the request to `location`, which has not been checked yet."""

    def __init__(self, location: str) -> None:
        super().__init__()
        self.location = location


def get_ca_file(tls_trust: Path | bool) -> str:
    """Return the path of the certificates that `tls_trust` stands for."""
    return str(tls_trust if isinstance(tls_trust, Path) else certifi.where())


def get_port(address: Address) -> int:
    """Return the port of `address`, or its protocol's default."""
    return address.port or _DEFAULT_PORTS[address.scheme]


def open_socket(address: Address, timeout_seconds: float, tls_trust: Path | bool) -> socket.socket:
    """Return a socket that is connected to `address`, with TLS if its scheme has it."""
    connection = socket.create_connection((address.host, get_port(address)), timeout_seconds)
    if not address.uses_tls:
        return connection
    with connection:
        return _create_tls_context(tls_trust).wrap_socket(connection, server_hostname=address.host)


def _create_tls_context(tls_trust: Path | bool) -> ssl.SSLContext:
    # `ssl.create_default_context` rejects the certificates and ciphers of many cameras.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls_trust:
        context.set_ciphers("DEFAULT")
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(get_ca_file(tls_trust))
    else:
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def build_authorization(address: Address, method: str, uri: str, response_headers: Message) -> str:
    """Return the `Authorization` value that answers the challenges in `response_headers`."""
    if address.user is None:
        raise AuthenticationError
    schemes = set()
    for challenge in response_headers.get_all("WWW-Authenticate", []):
        scheme, _, text = challenge.strip().partition(" ")
        schemes.add(scheme.lower())
        pairs = (item.partition("=") for item in parse_http_list(text))
        fields = {name.strip().lower(): value.strip().strip('"') for name, _, value in pairs}
        algorithm = fields.get("algorithm", "md5").lower().removesuffix("-sess")
        if scheme.lower() == "digest" and algorithm in _DIGEST_HASH_NAMES:
            return _build_digest(address, method, uri, fields, _DIGEST_HASH_NAMES[algorithm])
    if "basic" not in schemes:
        raise AuthenticationError
    return "Basic " + base64.b64encode(f"{address.user}:{address.password}".encode()).decode()


def _build_digest(
    address: Address, method: str, uri: str, challenge: dict[str, str], hash_name: str
) -> str:
    """Return a Digest answer (RFC 7616). httpx's cannot sign the absolute URIs of RTSP."""

    def compute_hash(*parts: str) -> str:
        return hashlib.new(hash_name, ":".join(parts).encode()).hexdigest()

    user = address.user or ""
    nonce = challenge.get("nonce", "")
    client_nonce = secrets.token_hex(8)
    secret_hash = compute_hash(user, challenge.get("realm", ""), address.password)
    if challenge.get("algorithm", "").lower().endswith("-sess"):
        secret_hash = compute_hash(secret_hash, nonce, client_nonce)
    quoted = {name: value for name, value in challenge.items() if name in _ECHOED_DIGEST_FIELDS}
    tokens = [f"algorithm={challenge['algorithm']}"] if "algorithm" in challenge else []
    nonce_parts = [nonce]
    if "qop" in challenge:
        nonce_parts += ["00000001", client_nonce, "auth"]
        quoted["cnonce"] = client_nonce
        tokens += ["qop=auth", "nc=00000001"]
    response = compute_hash(secret_hash, *nonce_parts, compute_hash(method, uri))
    quoted = {"username": user, **quoted, "uri": uri, "response": response}
    fields = [f'{name}="{value}"' for name, value in quoted.items()]
    return "Digest " + ", ".join(fields + tokens)
