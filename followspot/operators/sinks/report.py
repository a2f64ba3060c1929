"""Renders a whole run as one self-contained HTML page.

The sink writes a digest for each source, and `write_report` renders the digests after the run.
"""

import base64
import csv
import io
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from followspot.io.atomic import write_atomically
from followspot.io.completion_cache import compute_fingerprint
from followspot.io.incomplete import get_incomplete_path, has_complete_result
from followspot.io.locks import delete_if_possible
from followspot.io.paths import STATE_DIRECTORY
from followspot.operators.base import Write
from followspot.operators.counts.intervals import parse_time_zone
from followspot.operators.counts.recorder import CountingSink
from followspot.operators.counts.table import COUNT_TABLE, CountRow
from followspot.operators.imaging.annotation import get_target_color
from followspot.operators.sinks.report_digest import DigestBuilder, SourceDigest
from followspot.operators.source_warnings import SourceWarnings, format_incomplete_reason

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Report(CountingSink):
    """Paths, a heat map, counts over time and a thumbnail of each target, for all the sources."""

    needs_pictures = True

    def get_digest_path(self, report_path: Path, source: str) -> Path:
        """Return the path of the digest file for `source`."""
        name = compute_fingerprint((report_path.name, source))
        return report_path.parent / STATE_DIRECTORY / f"{name}.json"

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        builder = DigestBuilder(self, source)
        try:
            yield builder.add_step
        finally:
            file.write_text(json.dumps(builder.build_digest()))


def write_report(
    path: Path,
    title: str,
    digest_paths: Mapping[str, Path],
    failures: Mapping[str, str],
    warnings: Mapping[str, SourceWarnings] | None = None,
) -> None:
    """Write the report to `path`. The mappings are keyed by source name.

    If a failed or incomplete source has an earlier complete result, which the report at `path`
    shows, the new report goes to `get_incomplete_path`.
    """
    from jinja2 import Environment, PackageLoader

    warnings = warnings or {}
    incomplete_names = {name for name, items in warnings.items() if format_incomplete_reason(items)}
    # An incomplete digest has the other name if it would have replaced a complete result.
    new_digest_paths = dict(digest_paths)
    for name in incomplete_names & digest_paths.keys():
        if (incomplete_digest_path := get_incomplete_path(digest_paths[name])).exists():
            new_digest_paths[name] = incomplete_digest_path

    # The digests are read twice, so that only one is in memory at a time.
    totals: Counter[str] = Counter()
    reported_count = 0
    for _, digest in _read_digests(new_digest_paths, failures):
        for label, counts in digest["series"].items():
            totals[label] += sum(filter(None, counts))
        reported_count += 1

    environment = Environment(
        loader=PackageLoader("followspot.operators.sinks", "."), autoescape=True
    )
    environment.filters.update(
        format_time=_format_time, format_color=_format_color, encode_csv=_encode_csv
    )
    page = environment.get_template("report.html").stream(
        title=title,
        sources=_read_digests(new_digest_paths, failures),
        reported_count=reported_count,
        source_count=len(digest_paths),
        totals=totals,
        count_columns=COUNT_TABLE.column_names,
        failures=failures,
        warnings=warnings,
    )
    incomplete_path = get_incomplete_path(path)
    would_lose_results = path.is_file() and any(
        has_complete_result(digest_path)
        for name, digest_path in digest_paths.items()
        if name in failures or new_digest_paths[name] != digest_path
    )
    with write_atomically(incomplete_path if would_lose_results else path) as temporary_path:
        page.dump(str(temporary_path), "utf-8")
    if would_lose_results:
        log.warning("%s: kept from an earlier run; this run's report is %s", path, incomplete_path)
    else:
        delete_if_possible(incomplete_path)


def _read_digests(
    digest_paths: Mapping[str, Path], failures: Mapping[str, str]
) -> Iterator[tuple[str, SourceDigest]]:
    """Yield the name and digest of each source that gave frames and did not fail."""
    for name, path in digest_paths.items():
        if name not in failures and path.exists() and (digest := json.loads(path.read_text())):
            yield name, digest


def _format_color(target: str) -> str:
    return "#{:02x}{:02x}{:02x}".format(*get_target_color(target))


def _encode_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Return a digest's `counts` as the CSV of the `counts` sink, in base64."""
    buffer = io.StringIO()
    cells = COUNT_TABLE.format_csv_rows(list(map(CountRow._make, rows)))
    csv.writer(buffer, lineterminator="\n").writerows([COUNT_TABLE.column_names, *cells])
    return base64.b64encode(buffer.getvalue().encode()).decode()


def _format_time(seconds: float, digest: SourceDigest | None = None) -> str:
    """Return a local date and time if `digest` has an origin, and H:MM:SS otherwise."""
    if digest and (origin := digest["origin"]) is not None:
        time_zone = parse_time_zone(digest.get("time_zone", "UTC"))
        local_time = datetime.fromtimestamp(round(origin + seconds, 3), time_zone)
        return f"{local_time:%Y-%m-%d %H:%M:%S %Z}"
    total_minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(total_minutes, 60)
    return f"{hours}:{minute:02}:{second:02}"
