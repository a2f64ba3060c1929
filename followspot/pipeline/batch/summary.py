"""The totals and failures of a batch run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from followspot.errors import IncompleteError, InputError, RunError
from followspot.operators.source_warnings import SourceWarnings, format_incomplete_reason

MAX_LISTED_NAMES = 5

ProgressCallback = Callable[[float, float | None, str], None]
"""Takes the processed bytes, the total bytes (None if unknown) and a status text."""


@dataclass
class BatchSummary:
    """What a run has done so far. The runner updates it, so it is valid after an interrupt too."""

    frame_count: int = 0
    skipped_count: int = 0
    """Sources that an earlier run completed."""
    finished: list[str] = field(default_factory=list)
    """The names of the sources that this run completed."""
    event_counts: Counter[str] = field(default_factory=Counter)
    """By event type."""
    failures: dict[str, InputError | RunError] = field(default_factory=dict)
    """By source name."""
    warnings: dict[str, SourceWarnings] = field(default_factory=dict)
    """By source name, for skipped sources too."""
    output_paths: dict[str, list[Path]] = field(default_factory=dict)
    """Where the files of each finished source were written, by source name."""
    delivery_error: str | None = None
    """Why events are undelivered, in one line."""

    def get_incomplete_reasons(self) -> dict[str, str]:
        """Return why each incomplete source is incomplete, by name. Failed ones are omitted."""
        return {
            name: reason
            for name, warnings in self.warnings.items()
            if name not in self.failures and (reason := format_incomplete_reason(warnings))
        }

    def format_counts(self) -> str:
        """Return one line with the number of sources by outcome and of events by type."""
        incomplete_names = self.get_incomplete_reasons().keys()
        incomplete_skipped_count = len(incomplete_names - self.finished)
        source_counts = {
            "finished": len(self.finished - incomplete_names),
            "already done": self.skipped_count - incomplete_skipped_count,
            "incomplete": len(incomplete_names),
            "failed": len(self.failures),
        }
        return f"Sources: {_join_counts(source_counts)}. Events: {_join_counts(self.event_counts)}."

    def format_warnings(self) -> list[str]:
        """Return a line for each distinct informational warning, with the sources that have it."""
        names_by_message = defaultdict(list)
        for name, warnings in self.warnings.items():
            for warning in warnings:
                if not warning.is_incomplete or name in self.failures:
                    names_by_message[warning.message].append(name)
        return [f"{_format_names(names)}: {message}" for message, names in names_by_message.items()]

    def raise_failures(self) -> None:
        """Raise one error with a line for each problem, if there is any.

        It is an InputError if all failures are, and an IncompleteError if nothing failed and no
        event is undelivered. Otherwise it is a RunError.
        """
        lines = [f"source {name}: {error}" for name, error in self.failures.items()]
        lines += [
            f"source {name}: the result is incomplete: {reason}"
            for name, reason in self.get_incomplete_reasons().items()
        ]
        if self.delivery_error:
            lines.append(self.delivery_error)
        message = "\nerror: ".join(lines)
        if self.failures and all(isinstance(error, InputError) for error in self.failures.values()):
            raise InputError(message)
        if self.failures or self.delivery_error:
            raise RunError(message)
        if lines:
            raise IncompleteError(message)


def _format_names(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"source {names[0]}"
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return f"sources {', '.join(names[:MAX_LISTED_NAMES])}{suffix}"


def _join_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {label}" for label, count in counts.items() if count) or "none"
