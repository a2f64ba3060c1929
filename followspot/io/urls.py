"""The URLs of cameras and receivers: parsing, redaction and the address check."""

import ipaddress
import os
import re
import socket
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

from followspot.errors import InputError

_SCHEME = re.compile(r"\s*([a-zA-Z][a-zA-Z0-9+]+)://")
_METADATA_ADDRESSES = {
    ipaddress.ip_address("fd00:ec2::254"),
    ipaddress.ip_address("100.100.100.200"),
}
"""Cloud metadata addresses that are not link-local."""


def is_url(text: str) -> bool:
    """Return whether `text` starts with a URL scheme."""
    return bool(_SCHEME.match(text))


def check_no_credentials(path: str, base_directory: Path = Path()) -> None:
    """Raise InputError if `path` is a mistyped URL, whose password a later error would show."""
    if re.search(r":.*@", path, re.S) and not os.path.exists(base_directory / path):
        raise InputError("no such file; a camera's URL begins with rtsp:// or http://")


def redact_urls(text: str) -> str:
    """Truncate `text` at its first URL, whose end is unknown if its password has spaces."""
    return re.sub(r"(?<=://).*", "…", text, flags=re.S)


@dataclass(frozen=True)
class Address:
    """A parsed URL. It prints as scheme, host and port, since a query may hold a password too."""

    scheme: str
    host: str
    port: int | None
    user: str | None = field(repr=False)
    password: str = field(repr=False)
    path_and_query: str = field(repr=False)

    @classmethod
    def from_url(cls, url: str, schemes: Collection[str]) -> "Address":
        """Parse `url`, whose password may be literal or percent-encoded. No error quotes it."""
        match = _SCHEME.match(url)
        if not match or match[1].lower() not in schemes:
            cause = f"{match[1]} is not a supported protocol" if match else "this is not a URL"
            raise InputError(f"{cause}; allowed: {', '.join(schemes)}")
        authority, path_and_query = re.findall(r"([^/?#]*)(.*)", url[match.end() :].strip(), re.S)[
            0
        ]
        credentials, at_sign, host_and_port = authority.rpartition("@")
        if "@" in path_and_query:
            raise InputError(
                "the URL is ambiguous: in a password write / ? # as %2F %3F %23, "
                "and in a path write @ as %40"
            )
        try:
            parts = urlsplit(f"//{host_and_port}")
            host, port = parts.hostname or "", parts.port
        except ValueError:
            host, port = "", None
        if not re.fullmatch(r"[a-z0-9_.:-]{1,253}", host) or re.search(r"[\x00-\x1f\x7f]", url):
            raise InputError("the URL has no valid host and port, or holds control characters")
        user, _, password = map(unquote, credentials.partition(":"))
        path_and_query = quote(path_and_query, safe="".join(map(chr, range(33, 127))))
        address = cls(
            match[1].lower(), host, port, user if at_sign else None, password, path_and_query
        )
        address.check_host(resolve_host=False)
        return address

    def __str__(self) -> str:
        return f"{self.scheme}://{self._host_and_port}"

    def format_url(self, with_credentials: bool = True) -> str:
        """Return the whole URL, percent-encoded."""
        if not with_credentials or self.user is None:
            return f"{self}{self.path_and_query}"
        user = quote(self.user, safe="")
        password = quote(self.password, safe="")
        return f"{self.scheme}://{user}:{password}@{self._host_and_port}{self.path_and_query}"

    @property
    def uses_tls(self) -> bool:
        """Whether the scheme is a TLS variant, such as `https` or `rtsps`."""
        return self.scheme.endswith("s")

    def resolve_redirect(self, location: str) -> "Address":
        """Return the target of a redirect to `location`. Credentials stay on their own host.

        Raise InputError if it changes the protocol, other than by adding TLS.
        """
        location = location.strip()
        if not is_url(location):
            location = urljoin(self.format_url(with_credentials=False), location)
        # Unlike a user's URL, a server's has no literal password that could make an @ ambiguous.
        url = re.sub(r"(?<=[^:/])[/?#].*", lambda path: path[0].replace("@", "%40"), location)
        schemes = [self.scheme] if self.uses_tls else [self.scheme, f"{self.scheme}s"]
        match = _SCHEME.match(url)
        if match and match[1].lower() not in schemes:
            raise InputError(f"the protocol may not change from {self.scheme} to {match[1][:16]}")
        target = Address.from_url(url, schemes)
        if target.user is None and target.host == self.host:
            return replace(target, user=self.user, password=self.password)
        return target

    def check_host(self, resolve_host: bool = True) -> None:
        """Raise InputError for a link-local or metadata address, in any notation.

        Clouds serve credentials there. DNS answers change, so call this before each connection.
        """
        try:
            flags = 0 if resolve_host else socket.AI_NUMERICHOST
            addresses = socket.getaddrinfo(self.host, None, flags=flags)
        except (socket.gaierror, UnicodeError):
            if resolve_host:
                raise ConnectionError("its host name is not known") from None
            return
        for *_, socket_address in addresses:
            ip_address = ipaddress.ip_address(socket_address[0])
            ip_address = getattr(ip_address, "ipv4_mapped", None) or ip_address
            if ip_address.is_link_local or ip_address in _METADATA_ADDRESSES:
                raise InputError(f"{self} is a link-local or metadata address, which is refused")

    @property
    def _host_and_port(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"
