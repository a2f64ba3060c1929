"""The settings that a camera's `clips` field and the `clips` sink share."""

from dataclasses import dataclass
from typing import Literal

from followspot.errors import require_field
from followspot.types import Event

MAX_MARGIN_SECONDS = 60
MAX_KEEP_DAYS = 100_000
MIN_GIGABYTES = 0.001
MAX_GIGABYTES = 1_000_000
SECONDS_PER_DAY = 86_400

ClipStyle = Literal["original", "plain", "annotated", "blurred"]


@dataclass(frozen=True, kw_only=True)
class ClipSettings:
    """Which events have their video kept, how much of it, and for how long."""

    events: tuple[str, ...] | None = None
    """The event types that start a clip. None selects all types."""
    classes: tuple[str, ...] | None = None
    """The labels of the targets whose events start a clip. None selects all events."""
    before_seconds: float = 5.0
    after_seconds: float = 5.0
    keep_days: float = 14.0
    """A camera's clips are deleted at this age."""
    max_gigabytes: float = 10.0
    """Beyond this total size, a camera's oldest clips are deleted."""

    def __post_init__(self) -> None:
        for key in ("events", "classes"):
            names = getattr(self, key)
            is_valid = names is None or (not isinstance(names, str) and bool(names))
            require_field(self, key, is_valid, "a list of one or more names")
        for key in ("before_seconds", "after_seconds"):
            is_valid = 0 <= getattr(self, key) <= MAX_MARGIN_SECONDS
            require_field(self, key, is_valid, f"0 to {MAX_MARGIN_SECONDS}")
        is_valid = 0 < self.keep_days <= MAX_KEEP_DAYS
        require_field(self, "keep_days", is_valid, f"more than 0, up to {MAX_KEEP_DAYS}")
        is_valid = MIN_GIGABYTES <= self.max_gigabytes <= MAX_GIGABYTES
        require_field(self, "max_gigabytes", is_valid, f"{MIN_GIGABYTES} to {MAX_GIGABYTES}")

    @property
    def keep_seconds(self) -> float:
        return self.keep_days * SECONDS_PER_DAY

    @property
    def max_bytes(self) -> int:
        return round(self.max_gigabytes * 1e9)

    def is_selected(self, event: Event) -> bool:
        """Return whether `event` starts or extends a clip."""
        if self.events is not None and event.type not in self.events:
            return False
        label = (event.label or "").casefold()
        return self.classes is None or any(label == name.casefold() for name in self.classes)
