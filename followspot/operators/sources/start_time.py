"""A recording's start time, from a date and time or from its file name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from followspot.errors import FieldError, InputError

MAX_WILDCARDS = 3
_DIGIT_COUNTS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "M": 2, "S": 2, "s": 10}
"""The width of each supported strftime directive."""
_UTC_CLOCK_TAGS = ("com.apple.quicktime.creationdate", "com.android.version")
"""Phones write these tags, and true UTC to `creation_time`."""


def load_time_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"got {name!r:.60}; allowed: a zone such as Europe/Paris or UTC") from None


def list_posix_times(value: datetime, time_zone: tzinfo | None) -> tuple[float, ...]:
    """Return the POSIX times that `value` can mean: two, in order, if clocks repeat it.

    A naive `value` needs `time_zone`, and must not be skipped by daylight saving time.
    """
    if not 1970 < value.year < 3000:
        raise InputError(f"{value} is out of range; allowed: the years 1971 to 2999")
    if value.tzinfo:
        return (value.timestamp(),)
    if time_zone is None:
        raise InputError(f"{value} needs an offset, such as Z or +01:00, or a time_zone")
    first, second = (value.replace(tzinfo=time_zone, fold=fold).timestamp() for fold in (0, 1))
    if first > second:
        raise InputError(
            f"{value:%Y-%m-%d %H:%M:%S} does not exist in {time_zone}, whose clocks skip it; "
            "for a clock without daylight saving time, give a fixed zone such as Etc/GMT-1"
        )
    return (first,) if first == second else (first, second)


def convert_to_posix(value: datetime, time_zone: tzinfo | None) -> float:
    """Return `value` in POSIX seconds. Raise `InputError` unless it means exactly one time."""
    posix_time, *other_times = list_posix_times(value, time_zone)
    if other_times:
        raise InputError(
            f"{value:%Y-%m-%d %H:%M:%S} is ambiguous in {time_zone}, whose clocks repeat that "
            "hour; give the time with an offset, such as +01:00"
        )
    return posix_time


def parse_creation_time(metadata: Mapping[str, str]) -> datetime | None:
    """Return a container's `creation_time`, if it is plausible. It is naive if it may be local.

    FFmpeg appends Z to every MP4 and Matroska time, whichever clock the recorder used.
    """
    text = metadata.get("creation_time", "")
    try:
        creation_time = datetime.fromisoformat(text.removesuffix("Z"))
    except ValueError:
        return None
    # A recorder whose clock was never set writes the start of its epoch.
    if not 2000 < creation_time.year < 3000:
        return None
    if any(tag in metadata for tag in _UTC_CLOCK_TAGS):
        return creation_time.replace(tzinfo=creation_time.tzinfo or UTC)
    return creation_time


@dataclass(frozen=True)
class NamePattern:
    """A strftime-style pattern for file names, such as `cam_%Y%m%d-%H%M%S`.

    It may span directories, and `*` matches any part of one name.
    """

    pattern: str
    time_zone: tzinfo | None

    def __post_init__(self) -> None:
        directives = re.findall(r"%(.?)", self.pattern)
        is_posix_time = directives == ["s"]
        is_calendar_time = set(directives) - {"S"} in (set("YmdHM"), set("ymdHM"))
        has_duplicates = len(set(directives)) < len(directives)
        if (
            not (is_posix_time or is_calendar_time)
            or has_duplicates
            or self.pattern.count("*") > MAX_WILDCARDS
        ):
            raise FieldError(
                f"got {self.pattern!r:.80}; allowed: %Y (or %y), %m, %d, %H, %M and optionally %S "
                f"once each, or %s, and up to {MAX_WILDCARDS} * wildcards",
                "name_pattern",
            )
        if self.time_zone is None and not is_posix_time:
            raise FieldError("needs a time_zone, such as Europe/Paris or UTC", "name_pattern")

    @property
    def has_seconds(self) -> bool:
        """Whether the names give the time to the second."""
        return "%s" in self.pattern.lower()

    def parse_start_time(self, path: Path) -> float:
        """Return the POSIX time in the name of `path`, which must not be ambiguous."""
        start_time, *other_times = self.parse_candidates(path)
        if other_times:
            raise InputError(
                f"{path}: the time in its name is ambiguous in {self.time_zone}, whose clocks "
                "repeat that hour, and no other file resolves it; give this file a start_time "
                "with an offset"
            )
        return start_time

    def parse_candidates(self, path: Path) -> tuple[float, ...]:
        """Return the POSIX times that the name of `path` can mean, in increasing order."""
        match = self._match_path(path)
        fields = {directive: int(digits) for directive, digits in match.groupdict().items()}
        if "s" in fields:
            return (fields["s"],)
        try:
            year = fields["Y"] if "Y" in fields else 2000 + fields["y"]
            start_time = datetime(
                year, fields["m"], fields["d"], fields["H"], fields["M"], fields.get("S", 0)
            )
            return list_posix_times(start_time, self.time_zone)
        except ValueError as error:
            raise InputError(f"{path}: the time in its name is invalid: {error}") from None

    def get_series_key(self, path: Path) -> tuple[str, ...]:
        """Return the text of `path` before each time field, which one camera's files share."""
        return self.split_at_time_fields(path)[:-1]

    def split_at_time_fields(self, path: Path) -> tuple[str, ...]:
        """Return the text of `path` before, between and after its time fields."""
        match = self._match_path(path)
        spans = sorted(map(match.span, match.groupdict()))
        return tuple(
            match.string[previous_end:start]
            for (_, previous_end), (start, _) in pairwise([(0, 0), *spans, (len(match.string), 0)])
        )

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        tokens = re.findall("%.|.", self.pattern, re.DOTALL)
        regex = "".join(map(_convert_token_to_regex, tokens))
        return re.compile(rf"(?<!\d){regex}[^/]*$", re.IGNORECASE)

    def _match_path(self, path: Path) -> re.Match[str]:
        if not (match := self._regex.search(path.as_posix())):
            raise InputError(f"{path}: its name does not match {self.pattern!r}")
        return match


def _convert_token_to_regex(token: str) -> str:
    if token.startswith("%"):
        directive = token[1]
        return rf"(?P<{directive}>\d{{{_DIGIT_COUNTS[directive]}}})"
    return "[^/]*?" if token == "*" else re.escape(token)
