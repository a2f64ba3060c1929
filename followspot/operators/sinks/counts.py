"""Writes the table of counts as CSV."""

import csv
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import TextIO

from followspot.operators.base import Step, Write
from followspot.operators.counts.intervals import Buckets, parse_interval
from followspot.operators.counts.recorder import CountingSink, CountRecorder
from followspot.operators.counts.table import COUNT_TABLE
from followspot.operators.coverage import TimeRange

MAX_UPDATE_INTERVAL_SECONDS = 60
OPEN_UPDATE_COUNT = 3
"""A camera's bucket is final this many updates after its end, since events can arrive late."""
ROWS_PER_WRITE = 1000


@dataclass(frozen=True, kw_only=True)
class Counts(CountingSink):
    """Writes the counts of each line and zone, for each `interval` of the clock, as CSV."""

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        with file.open("w", encoding="utf-8", newline="") as text_file:
            writer = _CountWriter(self, text_file, source, live)
            try:
                yield writer.add_step
            finally:
                writer.write_open_buckets()


class _CountWriter:
    """Appends the buckets that are final. For a camera, it keeps rewriting the ones after them."""

    def __init__(self, sink: Counts, file: TextIO, source: str, live: bool) -> None:
        self._sink = sink
        self._file = file
        self._is_live = live
        self._interval = parse_interval(sink.interval)
        self._recorder = CountRecorder(source, sink.time_zone)
        self._csv_writer = csv.writer(file, lineterminator="\n")
        self._csv_writer.writerow(COUNT_TABLE.column_names)
        file.flush()
        self._final_offset = file.tell() if file.seekable() else None
        """Where the final rows end. None for a pipe, which gets only those."""
        self._next_update_time = -math.inf
        self._update_ends: deque[float] = deque(maxlen=OPEN_UPDATE_COUNT)

    def add_step(self, step: Step) -> None:
        self._recorder.add_step(step)
        if not (self._is_live and step.frame and step.frame.time >= self._next_update_time):
            return
        self._next_update_time = step.frame.time + min(self._interval, MAX_UPDATE_INTERVAL_SECONDS)
        self._write_final_buckets()
        if self._final_offset is not None:
            self.write_open_buckets()
        self._file.flush()

    def write_open_buckets(self) -> None:
        if extent := self._recorder.get_extent():
            self._write_buckets(self._recorder.create_buckets(self._interval, extent))

    def _write_final_buckets(self) -> None:
        if not (extent := self._recorder.get_extent()):
            return
        self._update_ends.append(extent.end)
        time_range = TimeRange(extent.start, self._update_ends[0])
        buckets = self._recorder.create_buckets(self._interval, time_range)
        # The last of them has not ended.
        edges = buckets.edges[:-1]
        if len(edges) > 1:
            self._write_buckets(buckets._replace(edges=edges))
            self._recorder.discard_events(TimeRange(edges[0], edges[-1]))
            if self._final_offset is not None:
                self._final_offset = self._file.tell()

    def _write_buckets(self, buckets: Buckets) -> None:
        """Replace the rows that are not final with those of `buckets`."""
        table = self._recorder.build_table(buckets, self._sink.by_label)
        if self._final_offset is not None and self._file.tell() > self._final_offset:
            self._file.seek(self._final_offset)
            self._file.truncate()
        for rows in batched(table.generate_rows(), ROWS_PER_WRITE):
            self._csv_writer.writerows(COUNT_TABLE.format_csv_rows(rows))
