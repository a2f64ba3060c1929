"""The targets file: one row for each keyframe, with its frame, its target and any box."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from followspot.errors import InputError
from followspot.io.delimited import MAX_TITLE_ROWS, detect_delimiter
from followspot.io.keyframes import Keyframe, select_starts
from followspot.io.text import read_text
from followspot.types import Box, Start

TARGET_COLUMNS = ("frame", "target", "x", "y", "w", "h")
MAX_TARGETS_FILE_BYTES = 16 * 2**20


class _Header(NamedTuple):
    line_number: int
    delimiter: str
    columns: list[str]


def read_targets(path: Path) -> list[Start]:
    """Read a targets file that has one row for each target."""
    keyframes = read_keyframes(path)
    for name, count in Counter(keyframe.target for keyframe in keyframes).most_common(1):
        if count > 1:
            raise InputError(f"{path}: target {name!r} has {count} rows; allowed here: one")
    return list(select_starts(keyframes))


def read_keyframes(path: Path) -> list[Keyframe]:
    """Read a targets file, whose columns may be in any order, among others and below a title."""
    lines = io.StringIO(read_text(path, MAX_TARGETS_FILE_BYTES), newline=None).readlines()
    keyframes: dict[tuple[str, int], Keyframe] = {}
    # An accented letter has several encodings, which must not split a target's keyframes.
    names_by_normal_form: dict[str, str] = {}
    try:
        header = _find_header(path, lines)
        column_count = len(header.columns)
        has_decimal_commas = header.delimiter != "," and any(
            re.search(r"\d,\d", line) for line in lines[header.line_number :]
        )
        reader = csv.reader(
            lines[header.line_number :], delimiter=header.delimiter, skipinitialspace=True
        )
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            location = f"{path}:{header.line_number + reader.line_num}"
            if any(cells[column_count:]):
                raise InputError(f"{location}: has {len(cells)} cells for {column_count} columns")
            keyframe = _parse_keyframe(
                location, dict(zip(header.columns, cells, strict=False)), has_decimal_commas
            )
            name, box, frame = keyframe
            name = names_by_normal_form.setdefault(unicodedata.normalize("NFC", name), name)
            if (name, frame) in keyframes:
                raise InputError(f"{location}: target {name!r} is listed twice for frame {frame}")
            keyframes[name, frame] = Keyframe(name, box, frame)
    except csv.Error as error:
        raise InputError(f"{path}: is not a CSV file: {error}") from None
    if not keyframes:
        raise InputError(f"{path}: lists no target")
    return list(keyframes.values())


def _find_header(path: Path, lines: list[str]) -> _Header:
    for line_number, line in enumerate(lines[:MAX_TITLE_ROWS], 1):
        delimiter = detect_delimiter(line, len(TARGET_COLUMNS))
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        columns = [cell.strip().lower() for cell in cells]
        if all(columns.count(column) == 1 for column in TARGET_COLUMNS):
            return _Header(line_number, delimiter, columns)
    raise InputError(f"{path}: needs a header row with each of {','.join(TARGET_COLUMNS)} once")


def _parse_keyframe(location: str, row: dict[str, str], has_decimal_commas: bool) -> Keyframe:
    """Parse one row. Four empty coordinates mean that the target is absent."""
    box_columns = Box._fields if any(map(row.get, Box._fields)) else ()
    if missing := [column for column in ("frame", "target", *box_columns) if not row.get(column)]:
        raise InputError(f"{location}: has no value for {', '.join(missing)}")
    frame, *coordinates = (
        _parse_number(location, column, row[column], has_decimal_commas)
        for column in ("frame", *box_columns)
    )
    if not frame.is_integer() or frame < 0:
        raise InputError(f"{location}: frame is {row['frame']!r}; allowed: integers from 0")
    return Keyframe(row["target"], Box(*coordinates) if coordinates else None, int(frame))


def _parse_number(location: str, column: str, text: str, has_decimal_commas: bool) -> float:
    """Parse a cell with a decimal point or comma, unless that could be a thousands separator."""
    if column == "frame":
        ambiguous_pattern = r"[1-9]\d{0,2}[.,]\d{3}"
    else:
        ambiguous_pattern = r"[1-9]\d?[.,]\d{3}" if has_decimal_commas else r"[1-9]\d?,\d{3}"
    if re.fullmatch(ambiguous_pattern, text):
        raise InputError(
            f"{location}: {column} is {text!r}, which could be thousands or decimals; "
            "write it without a thousands separator, or with other than three decimals"
        )
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{location}: {column} is {text!r}, which is not a number")
    return number
