"""Reads and writes result files, and converts an event to its JSON object."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from followspot.io.columns import EVENT_TABLE, ROW_TABLE, unescape_formula
from followspot.types import Box, Event, Observation

ROW_BUFFER_BYTES = 8192
"""Python's default buffer of 128 KiB would delay a recording's rows by minutes."""
_LINE_BUFFERING = 1


def open_row_file(path: Path, live: bool) -> TextIO:
    """Open `path` for writing text. If `live` is true, each line is flushed as it is written."""
    buffering = _LINE_BUFFERING if live else ROW_BUFFER_BYTES
    return path.open("w", buffering, encoding="utf-8", newline="")


@contextmanager
def open_result_writer(
    path: Path, live: bool = False
) -> Iterator[Callable[[Iterable[Observation]], None]]:
    """Create a CSV result file, and yield a function that appends observations to it."""
    with open_row_file(path, live) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(ROW_TABLE.column_names)

        def write_observations(observations: Iterable[Observation]) -> None:
            # Formatted first, so that an interrupt cannot leave a frame partly written.
            writer.writerows(list(ROW_TABLE.format_csv_rows(list(observations))))

        yield write_observations


def read_results(path: Path) -> Iterator[Observation]:
    """Yield the observations in a CSV result file, without their `utc`."""
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            yield Observation(
                frame=int(row["frame"]),
                time=float(row["time"]),
                target=unescape_formula(row["target"]),
                box=Box.of([row[name] for name in Box._fields]) if row["x"] else None,
                score=float(row["score"]),
                # Files of release 0.2.1 have no `label` column.
                label=unescape_formula(row.get("label") or "") or None,
            )


def build_event_record(source: str, event: Event) -> dict[str, Any]:
    """Return the JSON object of `event`, which occurred in the source named `source`."""
    return next(EVENT_TABLE.build_records([event], source=[source]))
