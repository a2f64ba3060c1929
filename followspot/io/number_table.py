"""Numeric tables, such as labels and detections, as tools and spreadsheets save them."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from followspot.errors import InputError
from followspot.io.delimited import MAX_TITLE_ROWS, detect_delimiter
from followspot.io.text import read_text

NumberTable = NDArray[np.float64]

MAX_TABLE_BYTES = 256 * 2**20

_CELL_PATTERN = re.compile(r'(?:[^\s;|"]|(?<=\d)[\u00a0\u202f](?=\d))+')
"""A no-break space between digits is a thousands separator, so it does not end a cell."""
_COMMA_PATTERN = re.compile(r'("-?\d+,[\d.]+")|,')
"""Its group matches a quoted number with a comma, such as "10,5", so that this can be kept."""
_QUOTED_THOUSANDS_PATTERN = re.compile(r'"[1-9]\d?,\d{3}"')


def read_number_table(path: Path, min_column_count: int, may_be_empty: bool = False) -> NumberTable:
    """Return the rows of `path` below any title and header. All must have the same length."""
    lines = read_text(path, MAX_TABLE_BYTES).splitlines()
    rows: list[list[float]] = []
    for line_number, numbers in parse_number_rows(path, lines, min_column_count, may_be_empty):
        rows.append(numbers)
        expected_count = max(min_column_count, len(rows[0]))
        if len(numbers) != expected_count:
            raise InputError(
                f"{path}:{line_number}: has {len(numbers)} numbers, not {expected_count}"
            )
    return np.array(rows) if rows else np.zeros((0, min_column_count))


def parse_number_rows(
    path: Path, lines: Iterable[str], min_column_count: int, may_be_empty: bool = False
) -> Iterator[tuple[int, list[float]]]:
    """Yield the line number and the numbers of each row below any title and header.

    `path` is for error messages. `min_column_count` only distinguishes rows from titles.
    """
    has_rows = False
    title_row_count = 0
    has_decimal_comma = False
    has_decimal_point = False
    for line_number, line in enumerate(lines, 1):
        if not (cells := _split_cells(line, min_column_count)):
            continue
        try:
            numbers = [float(cell.replace(",", ".")) for cell in cells]
        except ValueError:
            is_past_titles = has_rows or line_number > MAX_TITLE_ROWS
            if is_past_titles or _is_malformed_row(cells, min_column_count):
                raise InputError(
                    f"{path}:{line_number}: {line[:60]!r} is not a row of numbers"
                ) from None
            title_row_count += 1
            continue
        if re.search(r"[,;|]\s*[,;|].*\d", line):
            raise InputError(f"{path}:{line_number}: has an empty cell")
        if match := _QUOTED_THOUSANDS_PATTERN.search(line):
            raise InputError(
                f"{path}:{line_number}: {match[0]} could be thousands or decimals; "
                "write it without a comma"
            )
        if any(map(math.isinf, numbers)):
            raise InputError(f"{path}:{line_number}: has a number that is not finite")
        has_decimal_comma = has_decimal_comma or "," in "".join(cells)
        has_decimal_point = has_decimal_point or "." in line
        if has_decimal_comma and has_decimal_point:
            raise InputError(
                f"{path}:{line_number}: the numbers up to here have both points and commas; "
                "write them without thousands separators"
            )
        has_rows = True
        yield line_number, numbers
    if not has_rows and (title_row_count > 1 or not may_be_empty):
        raise InputError(f"{path}: has no row of numbers")


def _split_cells(line: str, min_column_count: int) -> list[str]:
    """Split at every delimiter and space, since label files mix them, even within one file."""
    if detect_delimiter(line, max(min_column_count, 3)) == ",":
        line = _COMMA_PATTERN.sub(r" \1 ", line) if '"' in line else line.replace(",", " ")
    return _CELL_PATTERN.findall(line)


def _is_malformed_row(cells: list[str], min_column_count: int) -> bool:
    """Return whether `cells` is a data row with a bad cell, rather than a title.

    Skipping such a row would shift every later label to an earlier frame.
    """
    is_numeric = [bool(re.fullmatch(r"-?[\d.,]+([eE][-+]?\d+)?", cell)) for cell in cells]
    return is_numeric[0] or sum(is_numeric) >= max(min_column_count - 1, 2)
