"""The ids under which a checkpoint stores operator state. Their format must never change."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def create_operator_ids(operator_specs: Iterable[Any]) -> tuple[str, ...]:
    """Return an id for each operator of a validated document, such as `motion` or `line:gate`.

    An id is the operator's `type` and any `name`, so it does not depend on other operators. Only
    repeats of both get an ordinal: `detections#2`, `line#2:gate`.
    """
    counts: Counter[tuple[str, str]] = Counter()
    operator_ids = []
    for spec in operator_specs:
        name = getattr(spec, "name", None)
        name_suffix = f":{name}" if isinstance(name, str) else ""
        counts[spec.type, name_suffix] += 1
        ordinal = counts[spec.type, name_suffix]
        ordinal_suffix = f"#{ordinal}" if ordinal > 1 else ""
        operator_ids.append(f"{spec.type}{ordinal_suffix}{name_suffix}")
    return tuple(operator_ids)
