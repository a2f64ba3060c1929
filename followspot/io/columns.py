"""The columns of rows and events, which define every export and the store's SQL.

To add a column, add a field to `Observation` or `Event`, a line to `ROW_TABLE` or `EVENT_TABLE`,
and a step to the store's migrations. CSV, JSON Lines, Parquet, the REST schemas and the store's
INSERT and SELECT statements follow.

Values are converted a column at a time, which avoids a Python call for most cells.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import Any, ClassVar, override

from followspot.types import Event, Observation, TargetState, format_utc

# Text that a spreadsheet would evaluate, after any apostrophes, so that escaping is reversible.
_FORMULA_PATTERN = re.compile(r"'*(?![+-]?\d+$)[=+\-@]")


def escape_formula(text: str | None) -> str | None:
    """Prefix an apostrophe to `text` if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text and _FORMULA_PATTERN.match(text) else text


def unescape_formula(text: str) -> str:
    """Reverse `escape_formula`."""
    return text[1:] if _FORMULA_PATTERN.match(text) else text


@dataclass(frozen=True)
class Column:
    """A named value of each observation or event. Subclasses define its type and formatting."""

    name: str
    _: KW_ONLY
    is_nullable: bool = False
    is_stored: bool = True
    """False if the store derives the value instead of keeping it in an SQL column."""
    getter: Callable[[Any], Any] | None = None
    """Returns the value of one item. By default, the attribute `name` is read."""

    value_type: ClassVar[Any]
    """The Python type of an exported value that is not None."""
    arrow_type: ClassVar[str]
    """The Arrow type of an exported value, as a `pyarrow` alias."""

    @property
    def annotation(self) -> Any:
        """The type annotation of an exported value."""
        return self.value_type | None if self.is_nullable else self.value_type

    @cached_property
    def get_value(self) -> Callable[[Any], Any]:
        """The function that returns this column's unconverted value for one item."""
        return self.getter or attrgetter(self.name)

    def export_values(self, values: Iterable[Any], is_rounded: bool = False) -> Iterable[Any]:
        """Convert `values` for JSON and Parquet. `is_rounded` skips the rounding of numbers."""
        return values

    def format_cells(self, values: Iterable[Any]) -> Iterable[Any]:
        """Convert `values` for `csv.writer`, which writes None as an empty cell."""
        return self.export_values(values)


@dataclass(frozen=True)
class IntegerColumn(Column):
    value_type = int
    arrow_type = "int64"


@dataclass(frozen=True, kw_only=True)
class DecimalColumn(Column):
    """A float that is exported with `decimals` decimal places."""

    decimals: int
    is_padded: bool = False
    """Whether CSV cells keep their trailing zeros."""

    value_type = float
    arrow_type = "double"

    @override
    def export_values(self, values: Iterable[Any], is_rounded: bool = False) -> Iterable[Any]:
        if is_rounded:
            return values
        decimals = self.decimals
        return [None if value is None else round(value, decimals) for value in values]

    @override
    def format_cells(self, values: Iterable[Any]) -> Iterable[Any]:
        if not self.is_padded:
            return self.export_values(values)
        format_spec = self._format_spec
        return [None if value is None else f"{value:{format_spec}}" for value in values]

    @cached_property
    def _format_spec(self) -> str:
        return f".{self.decimals}f"


@dataclass(frozen=True)
class TextColumn(Column):
    """Arbitrary text, which is escaped in CSV."""

    value_type = str
    arrow_type = "string"

    @override
    def format_cells(self, values: Iterable[Any]) -> Iterable[Any]:
        return map(escape_formula, values)


@dataclass(frozen=True)
class StateColumn(Column):
    value_type = TargetState
    arrow_type = "string"


@dataclass(frozen=True)
class TimestampColumn(Column):
    """POSIX seconds, exported as ISO 8601 text. Parquet casts the text to a timestamp."""

    value_type = str
    arrow_type = "string"

    @override
    def export_values(self, values: Iterable[Any], is_rounded: bool = False) -> Iterable[Any]:
        return map(format_utc, values)


class Table[Item]:
    """An ordered list of columns, and the conversion of items to their exported forms."""

    def __init__(self, *columns: Column) -> None:
        self.columns = columns
        self.column_names = tuple(column.name for column in columns)
        self.stored_columns = tuple(column for column in columns if column.is_stored)

    def export_columns(self, items: Sequence[Item], is_rounded: bool = False) -> list[Any]:
        """Return an iterable of exported values for each column.

        Rounding is most of the cost, so pass `is_rounded` for items that are already rounded.
        """
        return [
            column.export_values(map(column.get_value, items), is_rounded)
            for column in self.columns
        ]

    def build_records(
        self, items: Sequence[Item], *, is_rounded: bool = False, **leading_columns: Iterable[Any]
    ) -> Iterator[dict[str, Any]]:
        """Return a JSON object for each of `items`.

        Each of `leading_columns` has one value per item, and precedes the table's own columns.
        """
        names = (*leading_columns, *self.column_names)
        rows = zip(*leading_columns.values(), *self.export_columns(items, is_rounded), strict=True)
        return map(dict, map(zip, repeat(names), rows))

    def format_csv_rows(self, items: Sequence[Item]) -> Iterator[tuple[Any, ...]]:
        """Return the CSV cells of each of `items`."""
        cells = [column.format_cells(map(column.get_value, items)) for column in self.columns]
        return zip(*cells, strict=True)


def _create_box_column(name: str, getter: Callable[[Observation], Any]) -> Column:
    """Return the column of one box coordinate, which is None while the target is lost."""
    return DecimalColumn(name, decimals=2, is_padded=True, is_nullable=True, getter=getter)


_LABEL_COLUMN = TextColumn("label", is_nullable=True, getter=lambda item: item.label or None)

ROW_TABLE: Table[Observation] = Table(
    IntegerColumn("frame"),
    DecimalColumn("time", decimals=6),
    TimestampColumn("utc", is_nullable=True, is_stored=False),
    TextColumn("target"),
    StateColumn("state", is_stored=False),
    _create_box_column("x", lambda observation: observation.box and observation.box.x),
    _create_box_column("y", lambda observation: observation.box and observation.box.y),
    _create_box_column("w", lambda observation: observation.box and observation.box.w),
    _create_box_column("h", lambda observation: observation.box and observation.box.h),
    DecimalColumn("score", decimals=3, is_padded=True),
    _LABEL_COLUMN,
)

EVENT_TABLE: Table[Event] = Table(
    TextColumn("type"),
    IntegerColumn("frame"),
    DecimalColumn("time", decimals=6),
    TimestampColumn("utc", is_nullable=True),
    TextColumn("target", is_nullable=True),
    DecimalColumn("x", decimals=2, is_nullable=True),
    DecimalColumn("y", decimals=2, is_nullable=True),
    TextColumn("name", is_nullable=True),
    TextColumn("detail", is_nullable=True),
    DecimalColumn("seconds", decimals=2, is_nullable=True),
    _LABEL_COLUMN,
)
