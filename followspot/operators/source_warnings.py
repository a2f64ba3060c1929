"""A source's warnings: what its reader and its operators report about the result."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

log = logging.getLogger(__name__)

MAX_WARNING_COUNT = 20
MAX_MESSAGE_LENGTH = 1000
OVERFLOW_KEY = "overflow"


class SourceWarning(NamedTuple):
    """One line about a source's result, for the user."""

    key: str
    """Identifies the condition, such as `truncated:a.mp4`. A source has one warning per key."""
    message: str
    is_incomplete: bool = False
    """Whether frames or targets are missing from the result. If not, it is informational."""


type SourceWarnings = tuple[SourceWarning, ...]


class WarningLog:
    """A bounded list of warnings with distinct keys, in the order of their first report."""

    def __init__(self, warnings: Iterable[SourceWarning] = ()) -> None:
        self.items: SourceWarnings = tuple(warnings)
        """Replaced on each change, so a reference to it is a snapshot."""

    def add_warning(self, key: str, message: str, *, is_incomplete: bool = False) -> None:
        """Add a warning, or replace the one with the same `key`.

        Past `MAX_WARNING_COUNT`, one more warning stands for all the others. It shows the latest
        of them, and an informational warning never replaces one that `is_incomplete`.
        """
        warnings = {warning.key: warning for warning in self.items}
        # A file name can contain line breaks and surrogates, which JSON and SQLite reject.
        message = " ".join(message.encode(errors="replace").decode().splitlines())
        key = key.encode(errors="backslashreplace").decode()
        if key not in warnings and len(warnings) >= MAX_WARNING_COUNT:
            key = OVERFLOW_KEY
            if key in warnings and warnings[key].is_incomplete and not is_incomplete:
                return
            message = f"further warnings are omitted, such as: {message}"
        warnings[key] = SourceWarning(key, message[:MAX_MESSAGE_LENGTH], is_incomplete)
        self.items = tuple(warnings.values())

    def discard_warning(self, key: str) -> None:
        """Remove the warning with `key`, if there is one."""
        self.items = tuple(warning for warning in self.items if warning.key != key)

    @contextmanager
    def capture_reports(self) -> Iterator[None]:
        """Add the warnings that the block passes to `report_warning`."""
        token = _active_log.set(self)
        try:
            yield
        finally:
            _active_log.reset(token)


_active_log: ContextVar[WarningLog | None] = ContextVar("warning_log", default=None)


def report_warning(key: str, message: str, *, is_incomplete: bool = False) -> None:
    """Add a warning to the source whose frame the calling operator is processing.

    It replaces an earlier one with the same `key`. Outside a stream, `message` is only logged.
    """
    if warning_log := _active_log.get():
        warning_log.add_warning(key, message, is_incomplete=is_incomplete)
    else:
        log.warning("%s", message)


def log_new_warnings(warnings: SourceWarnings, logged_keys: set[str], prefix: str = "") -> None:
    """Log each warning whose key is not in `logged_keys`, and add its key.

    This is for cameras, whose runs may never reach a summary.
    """
    for warning in warnings:
        if warning.key not in logged_keys:
            logged_keys.add(warning.key)
            log.warning("%s%s", prefix, warning.message)


def format_incomplete_reason(warnings: Iterable[SourceWarning]) -> str | None:
    """Return the messages of the warnings that mark a result incomplete, or None if none does."""
    return "; ".join(warning.message for warning in warnings if warning.is_incomplete) or None
