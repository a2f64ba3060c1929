"""Passing a source's warnings to Python's `warnings` and `logging`."""

import logging
import warnings
from pathlib import Path

from followspot.operators.source_warnings import SourceWarnings

log = logging.getLogger(__name__)

_API_DIRECTORY = str(Path(__file__).parent)


class IncompleteResultWarning(UserWarning):
    """Frames or targets are missing from the result."""


class WarningEmitter:
    """Emits each of one source's warnings once. Informational ones are only logged."""

    def __init__(self) -> None:
        self._emitted_keys: set[tuple[str, bool]] = set()

    def emit_new_warnings(self, source_warnings: SourceWarnings) -> None:
        for key, message, is_incomplete in source_warnings:
            if (key, is_incomplete) in self._emitted_keys:
                continue
            self._emitted_keys.add((key, is_incomplete))
            if is_incomplete:
                warnings.warn(
                    message, IncompleteResultWarning, skip_file_prefixes=(_API_DIRECTORY,)
                )
            else:
                log.warning("%s", message)
