"""One end of a time range."""

from datetime import datetime, tzinfo
from typing import NamedTuple

from followspot.operators.sources.start_time import convert_to_posix


class TimeBound(NamedTuple):
    """Seconds from the start of a source or, if `is_utc`, POSIX seconds."""

    seconds: float
    is_utc: bool = False

    @classmethod
    def from_value(cls, value: float | datetime, time_zone: tzinfo | None = None) -> "TimeBound":
        """Return a UTC bound for a datetime, and a relative bound for a number."""
        if isinstance(value, datetime):
            return cls(convert_to_posix(value, time_zone), is_utc=True)
        return cls(value)
