"""Rejects filter values that can never match, so that a misspelling is not an empty result."""

from collections.abc import Container, Iterator, Sequence
from difflib import get_close_matches
from sqlite3 import Connection
from typing import Any, NamedTuple

from followspot import plugins
from followspot.errors import FieldError, NotFoundError
from followspot.operators.base import Analytic
from followspot.pipeline.store import coverage, events, jobs, sources, targets
from followspot.pipeline.store.event_filter import EventFilter
from followspot.pipeline.store.sources import SourceRecord
from followspot.pipeline.store.sql import MAX_LISTED_NAMES, UNFINISHED_STATES, format_names

BUILT_IN_EVENT_TYPES = frozenset({
    "started", "lost", "found", "ended", "refused", "crossed", "enter", "dwell", "exit",
    "disconnected", "gap", "resized", "view_lost", "view_restored",
})  # fmt: skip
MISSPELLING_SIMILARITY = 0.85
"""The `difflib` ratio from which a value counts as a misspelling of a known one."""


class _Declarations(NamedTuple):
    """What the pipelines of the queried jobs say about their events."""

    names: set[str]
    has_plugin: bool
    """Whether a third-party analytic can emit types and names that are not known in advance."""


def check_event_filter(
    db: Connection, event_filter: EventFilter, extra_types: Container[str] = ()
) -> None:
    """Raise NotFoundError for an unknown source or target, and FieldError for a type or name.

    `extra_types` are valid although no event has them.
    """
    if event_filter.type in extra_types:
        event_filter = event_filter._replace(type=None)
    job_number = event_filter.job
    if event_filter.source is not None:
        sources.check_source_name(db, job_number, event_filter.source)
    if event_filter.type is not None and event_filter.type not in BUILT_IN_EVENT_TYPES:
        _check_event_value(db, event_filter, "type")
    if event_filter.name is not None:
        _check_event_value(db, event_filter, "name")
    if job_number and event_filter.target is not None:
        target_filter = EventFilter(job_number, event_filter.source, target=event_filter.target)
        if not events.list_events(db, target_filter, after=None, limit=1):
            check_target_name(db, sources.list_sources(db, job_number), event_filter.target)


def check_target_name(db: Connection, job_sources: Sequence[SourceRecord], name: str) -> None:
    """Raise NotFoundError if all `job_sources` have ended and none had the target `name`."""
    for source in job_sources:
        if source.state in UNFINISHED_STATES or targets.has_target(db, source.id, name):
            return
    known_names: set[str] = set()
    for source in job_sources:
        known_names.update(targets.list_target_names(db, source.id, MAX_LISTED_NAMES + 1))
        if len(known_names) > MAX_LISTED_NAMES:
            break
    raise NotFoundError(
        f"there is no target {name!r:.120}; allowed: {format_names(known_names)}", "target"
    )


def _check_event_value(db: Connection, event_filter: EventFilter, column_name: str) -> None:
    """Raise FieldError if no event of the queried jobs can have the filter's `type` or `name`."""
    value = getattr(event_filter, column_name)
    # This needs no scan of events, and a removed line's counts outlive its events.
    if column_name == "name" and coverage.has_series_name(db, event_filter.job, value):
        return
    # A first match proves the value valid, and costs no more than the query that follows.
    if events.list_events(db, event_filter, after=None, limit=1):
        return
    declarations = _read_declarations(db, event_filter.job)
    known_values = set(BUILT_IN_EVENT_TYPES) if column_name == "type" else declarations.names
    if declarations.has_plugin and value not in known_values:
        known_values |= events.list_distinct_values(db, event_filter.job, column_name)
        if not get_close_matches(value.lower(), known_values, cutoff=MISSPELLING_SIMILARITY):
            return
    if value not in known_values:
        subject = "event type" if column_name == "type" else "line or zone"
        allowed = format_names(known_values)
        raise FieldError(f"unknown {subject} {value!r:.120}; allowed: {allowed}", column_name)


def _read_declarations(db: Connection, job_number: int | None) -> _Declarations:
    operators = list(_iterate_operators(db, job_number))
    return _Declarations(
        names={str(operator["name"]) for operator in operators if "name" in operator},
        has_plugin=any(map(_is_plugin_analytic, {operator["type"] for operator in operators})),
    )


def _iterate_operators(db: Connection, job_number: int | None) -> Iterator[dict[str, Any]]:
    documents = (
        [jobs.get_job_document(db, job_number)] if job_number else jobs.iterate_documents(db)
    )
    for document in documents:
        yield from document.get("operators") or ()


def _is_plugin_analytic(operator_type: str) -> bool:
    """Return whether `operator_type` is a third-party analytic, or is no longer installed."""
    if operator_type not in plugins.list_plugins("operators"):
        return True
    operator_class = plugins.load_plugin("operators", operator_type)
    is_built_in = operator_class.__module__.startswith("followspot.")
    return issubclass(operator_class, Analytic) and not is_built_in
