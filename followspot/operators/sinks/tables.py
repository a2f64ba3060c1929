"""Sinks that write a source's rows or events as a table."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from followspot.io.columns import ROW_TABLE
from followspot.io.results import build_event_record, open_result_writer, open_row_file
from followspot.operators.base import FileSink, Step, Write
from followspot.types import Observation

PARQUET_ROWS_PER_GROUP = 50_000
MIN_MOT_CONFIDENCE = 0.001
"""MOTChallenge ignores a row whose confidence is 0."""

_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@contextmanager
def _open_line_writer(
    path: Path, live: bool, format_lines: Callable[[Step], Iterable[str]]
) -> Iterator[Write]:
    """Yield a function that appends `format_lines(step)` to the file at `path`."""
    with open_row_file(path, live) as file:
        yield lambda step: file.writelines(line + "\n" for line in format_lines(step))


@dataclass(frozen=True, kw_only=True)
class Csv(FileSink):
    """Writes one CSV row for each active target in each frame."""

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        with open_result_writer(file, live) as write_observations:
            yield lambda step: write_observations(step.observations)


@dataclass(frozen=True, kw_only=True)
class JsonLines(FileSink):
    """Writes each row as a JSON object on one line."""

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        def format_lines(step: Step) -> Iterable[str]:
            return map(_encode_json, ROW_TABLE.build_records(step.observations))

        with _open_line_writer(file, live, format_lines) as write_step:
            yield write_step


@dataclass(frozen=True, kw_only=True)
class Events(FileSink):
    """Writes each event as a JSON object on one line."""

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        def format_lines(step: Step) -> Iterable[str]:
            return (_encode_json(build_event_record(source, event)) for event in step.events)

        with _open_line_writer(file, live, format_lines) as write_step:
            yield write_step


@dataclass(frozen=True, kw_only=True)
class Mot(FileSink):
    """Writes MOTChallenge rows, omitting lost targets. Frames, pixels and ids count from 1."""

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        track_ids: dict[str, int] = defaultdict(count(1).__next__)

        def format_lines(step: Step) -> Iterator[str]:
            for observation in step.observations:
                if box := observation.box:
                    confidence = max(observation.score, MIN_MOT_CONFIDENCE)
                    yield (
                        f"{observation.frame + 1},{track_ids[observation.target]},"
                        f"{box.x + 1:.2f},{box.y + 1:.2f},{box.w:.2f},{box.h:.2f},"
                        f"{confidence:.3f},-1,-1,-1"
                    )

        with _open_line_writer(file, live, format_lines) as write_step:
            yield write_step


@dataclass(frozen=True, kw_only=True)
class Parquet(FileSink):
    """Writes rows with typed columns. The file is readable only after its source has ended."""

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        from pyarrow.parquet import ParquetWriter

        from followspot.io.arrow_tables import build_arrow_table

        file_schema = build_arrow_table(ROW_TABLE, []).schema
        pending: list[Observation] = []

        def write_row_group() -> None:
            parquet_writer.write(build_arrow_table(ROW_TABLE, pending))
            pending.clear()

        def write_step(step: Step) -> None:
            pending.extend(step.observations)
            if len(pending) >= PARQUET_ROWS_PER_GROUP:
                write_row_group()

        with (
            file.open("wb") as binary_file,
            ParquetWriter(binary_file, file_schema, compression="zstd") as parquet_writer,
        ):
            try:
                yield write_step
            finally:
                write_row_group()
