"""Serializes stored rows and events: as a JSON page, or all of them as CSV or JSON Lines."""

import csv
import io
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from followspot.dashboards.pagination import split_page
from followspot.dashboards.responses import describe_content
from followspot.io.columns import EVENT_TABLE, ROW_TABLE, Table, escape_formula
from followspot.pipeline.store.database import Store
from followspot.pipeline.store.events import EventRecord
from followspot.pipeline.store.rows import RowRecord

ExportFormat = Literal["json", "csv", "jsonl"]
type PageReader[Record] = Callable[[Any, int], list[Record]]
"""Given a key or None, and a limit, returns the records that follow the key. It blocks."""

EXPORT_CHUNK_SIZE = 1000
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}
EXPORT_RESPONSES = describe_content(*_MEDIA_TYPES.values())


@dataclass(frozen=True, kw_only=True)
class Exporter[Record: (RowRecord, EventRecord)]:
    """The serialization of one kind of record."""

    file_stem: str
    csv_header: Sequence[str]
    format_csv_rows: Callable[[Sequence[Record]], Iterable[Iterable[object]]]
    build_objects: Callable[[Sequence[Record]], list[dict[str, Any]]]

    async def build_response(
        self,
        store: Store,
        read_page: PageReader[Record],
        after: Any,
        limit: int,
        export_format: ExportFormat,
    ) -> Response:
        """Return the records that follow the key `after`. `limit` applies only to "json"."""
        if export_format == "json":
            body = await store.run_in_reader(self._render_page, read_page, after, limit)
            return Response(body, media_type="application/json")
        return StreamingResponse(
            self._generate_chunks(store, read_page, after, export_format),
            headers=_build_download_headers(self.file_stem, export_format),
            media_type=_MEDIA_TYPES[export_format],
        )

    def _render_page(self, read_page: PageReader[Record], after: Any, limit: int) -> bytes:
        records, next_cursor = split_page(
            read_page(after, limit + 1), limit, lambda record: record.key
        )
        return to_json({"items": self.build_objects(records), "next_cursor": next_cursor})

    async def _generate_chunks(
        self, store: Store, read_page: PageReader[Record], after: Any, export_format: ExportFormat
    ) -> AsyncIterator[bytes]:
        """Read each chunk in its own transaction, so that a slow client cannot pin the WAL."""
        if export_format == "csv":
            yield _encode_csv([self.csv_header])
        while True:
            chunk, after = await store.run_in_reader(
                self._render_chunk, read_page, after, export_format
            )
            yield chunk
            if after is None:
                return

    def _render_chunk(
        self, read_page: PageReader[Record], after: Any, export_format: ExportFormat
    ) -> tuple[bytes, Any]:
        """Return one chunk, and the key to continue from, which is None at the end."""
        records = read_page(after, EXPORT_CHUNK_SIZE)
        if export_format == "csv":
            chunk = _encode_csv(self.format_csv_rows(records))
        else:
            chunk = _encode_json_lines(self.build_objects(records))
        return chunk, records[-1].key if len(records) == EXPORT_CHUNK_SIZE else None


def build_counts_response[Item](
    table: Table[Item], items: Sequence[Item], interval: float | str, export_format: ExportFormat
) -> Response:
    """Return `items` as CSV or JSON Lines, or together with `interval` as JSON."""
    if export_format == "json":
        body = to_json({"interval": interval, "items": list(table.build_records(items))})
        return Response(body, media_type="application/json")
    if export_format == "csv":
        body = _encode_csv([table.column_names, *table.format_csv_rows(items)])
    else:
        body = _encode_json_lines(table.build_records(items))
    headers = _build_download_headers("counts", export_format)
    return Response(body, headers=headers, media_type=_MEDIA_TYPES[export_format])


def build_row_objects(records: Sequence[RowRecord]) -> list[dict[str, Any]]:
    """Return a JSON object with the schema `Row` for each of `records`."""
    observations = [record.observation for record in records]
    source_names = [record.source for record in records]
    return list(ROW_TABLE.build_records(observations, is_rounded=True, source=source_names))


def build_event_objects(records: Sequence[EventRecord]) -> list[dict[str, Any]]:
    """Return a JSON object with the schema `StoredEvent` for each of `records`."""
    objects = EVENT_TABLE.build_records(
        [record.event for record in records],
        id=[record.key.id for record in records],
        job=[record.job for record in records],
        source=[record.source for record in records],
    )
    event_objects = list(objects)
    for record, fields in zip(records, event_objects, strict=True):
        fields["picture"] = _get_picture_url(record)
        fields["label"] = fields.pop("label")
    return event_objects


def _insert_before_label[Cell](cells: Sequence[Cell], extra_cell: Cell) -> tuple[Cell, ...]:
    """Return a table's `cells` with `extra_cell` at the index that it had in release 0.2.1."""
    *leading_cells, label = cells
    return *leading_cells, extra_cell, label


def _format_row_csv(records: Sequence[RowRecord]) -> Iterable[Iterable[object]]:
    csv_rows = ROW_TABLE.format_csv_rows([record.observation for record in records])
    for record, cells in zip(records, csv_rows, strict=True):
        yield _insert_before_label(cells, escape_formula(record.source))


def _format_event_csv(records: Sequence[EventRecord]) -> Iterable[Iterable[object]]:
    csv_rows = EVENT_TABLE.format_csv_rows([record.event for record in records])
    for record, cells in zip(records, csv_rows, strict=True):
        source = escape_formula(record.source)
        event_cells = _insert_before_label(cells, _get_picture_url(record))
        yield record.key.id, record.job, source, *event_cells


def _get_picture_url(record: EventRecord) -> str | None:
    return f"/v1/events/{record.key.id}/picture" if record.has_picture else None


def _build_download_headers(file_stem: str, export_format: ExportFormat) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file_stem}.{export_format}"'}


def _encode_json_lines(items: Iterable[object]) -> bytes:
    return b"".join(to_json(item) + b"\n" for item in items)


def _encode_csv(rows: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode()


ROW_EXPORTER: Exporter[RowRecord] = Exporter(
    file_stem="trajectories",
    csv_header=_insert_before_label(ROW_TABLE.column_names, "source"),
    format_csv_rows=_format_row_csv,
    build_objects=build_row_objects,
)
EVENT_EXPORTER: Exporter[EventRecord] = Exporter(
    file_stem="events",
    csv_header=("id", "job", "source", *_insert_before_label(EVENT_TABLE.column_names, "picture")),
    format_csv_rows=_format_event_csv,
    build_objects=build_event_objects,
)
