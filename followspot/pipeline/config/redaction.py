"""Replaces the secrets in a pipeline document with variables, and restores them."""

import re
from collections import defaultdict
from typing import Any

from followspot.io.urls import is_url

_URL_PARTS = re.compile(
    r"(?P<scheme>[^:]+)://(?:(?P<user>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<host>[^@/?#]*)(?=[/?#]|$)/?(?P<path>[^@]*)"
)
_SECRET_KEY = re.compile(
    r"password|passphrase|secret|token|auth|credential|headers|(^|_|api)key$", re.IGNORECASE
)
"""Matches the keys under which a plugin is likely to take a secret."""
_VARIABLE_PREFIXES = {"sources": "CAMERA", "operators": "OPERATOR", "sinks": "RECEIVER"}


def redact_secrets(document: dict[str, Any]) -> dict[str, Any]:
    """Return a valid pipeline `document` with a variable such as `${CAMERA_PATH}` for each secret.

    A URL keeps only its scheme, host and port, since its user name and path can be secrets too.
    """
    return document | {
        section: _Redactor(prefix).redact_value(document[section])
        for section, prefix in _VARIABLE_PREFIXES.items()
        if section in document
    }


def restore_secrets(document: Any, original: dict[str, Any]) -> Any:
    """Return the unvalidated `document` with the secrets of `original`, from whose redaction it is.

    Only an unchanged URI, operator or sink is restored, so no secret can go to another host.
    """
    if not isinstance(document, dict):
        return document
    redacted = redact_secrets(original)
    restored = dict(document)
    for section in ("operators", "sinks"):
        redacted_items = redacted.get(section, [])
        if isinstance(items := document.get(section), list):
            restored[section] = [
                original[section][redacted_items.index(item)] if item in redacted_items else item
                for item in items
            ]
    if isinstance(sources := document.get("sources"), list):
        uris = {
            redacted_source["uri"]: source["uri"]
            for redacted_source, source in zip(
                redacted["sources"], original["sources"], strict=True
            )
        }
        restored["sources"] = [_restore_uri(source, uris) for source in sources]
    return restored


def _restore_uri(source: Any, original_uris: dict[str, str]) -> Any:
    if not (isinstance(source, dict) and isinstance(uri := source.get("uri"), str)):
        return source
    return source | {"uri": original_uris.get(uri, uri)}


class _Redactor:
    """Redacts one section of a document. Equal secrets get the same variable."""

    def __init__(self, variable_prefix: str) -> None:
        self._variable_prefix = variable_prefix
        self._secret_numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def redact_value(self, value: Any, key: str = "") -> Any:
        """Return a copy of `value`, which is under `key`, without secrets."""
        is_secret = bool(_SECRET_KEY.search(key))
        match value:
            case list():
                return [self.redact_value(item, key) for item in value]
            case dict():
                return {
                    name: self.redact_value(item, key if is_secret else name)
                    for name, item in value.items()
                }
            case str() if is_secret:
                return self._get_variable(key.upper(), value)
            case str() if is_url(value) and key != "name":
                return self._redact_url(value)
            case _:
                return value

    def _redact_url(self, url: str) -> str:
        parts = _URL_PARTS.fullmatch(url.strip())
        if parts is None:
            # With an @ after a slash, the host cannot be told from a password.
            return self._get_variable("URL", url)
        user = self._get_variable("USER", parts["user"])
        password = self._get_variable("PASSWORD", parts["password"])
        path = self._get_variable("PATH", parts["path"])
        credentials = f"{user}:{password}" if password else user
        authority = f"{credentials}@{parts['host']}" if credentials else parts["host"]
        return f"{parts['scheme']}://{authority}{path and '/'}{path}"

    def _get_variable(self, kind: str, secret: str | None) -> str:
        """Return the reference to the variable for `secret`, or nothing if that is empty."""
        if not secret:
            return ""
        numbers = self._secret_numbers[kind]
        number = numbers.setdefault(secret, len(numbers) + 1)
        return f"${{{self._variable_prefix}_{kind}{number if number > 1 else ''}}}"
