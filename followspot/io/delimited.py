"""Conventions of delimited text as spreadsheets save it."""

MAX_TITLE_ROWS = 20
"""How many lines may precede a table's first row of data."""


def detect_delimiter(line: str, min_cell_count: int) -> str:
    """Return the delimiter that splits `line` into at least `min_cell_count` cells.

    The comma is the last choice, since a table with another delimiter may use decimal commas.
    """
    for delimiter in ";\t|":
        if line.count(delimiter) >= min_cell_count - 1:
            return delimiter
    return ","
