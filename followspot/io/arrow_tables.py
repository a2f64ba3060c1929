"""Converts observations and events to Arrow tables."""

from collections.abc import Sequence

import pyarrow as pa

from followspot.io.columns import Table, TimestampColumn


def build_arrow_table[Item](table: Table[Item], items: Sequence[Item]) -> pa.Table:
    """Return the exported columns of `items`. The schema is the same for any `items`, or none."""
    arrays = {}
    for column, values in zip(table.columns, table.export_columns(items), strict=True):
        array = pa.array(list(values), column.arrow_type)
        if isinstance(column, TimestampColumn):
            array = array.cast(pa.timestamp("ms", "UTC"))
        arrays[column.name] = array
    return pa.table(arrays)
