"""Loads and validates the server's bearer token."""

import re
import secrets
from pathlib import Path

from followspot.errors import InputError
from followspot.io.atomic import write_atomically


def load_or_create_token(path: Path) -> str:
    """Return the token in `path`, which is created as a private file if necessary."""
    if not path.exists():
        with write_atomically(path) as temporary_path:
            temporary_path.chmod(0o600)
            temporary_path.write_text(secrets.token_urlsafe(32) + "\n")
    token = path.read_text(errors="replace").strip()
    check_token(token, origin=str(path))
    return token


def check_token(token: str, origin: str) -> None:
    """Raise InputError, naming `origin`, if `token` cannot be sent in an HTTP header."""
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"{origin}: a token must be printable ASCII characters, without spaces")
