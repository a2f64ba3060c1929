"""The user's tracking settings and their limits. Every interface reads its defaults here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from followspot import plugins
from followspot.errors import require_field

Device = Literal["auto", "cpu", "cuda"]
MAX_THREADS = 256
MAX_TARGETS = 1000
"""The limit on live targets in one scene."""


@dataclass(frozen=True)
class Settings:
    type: str = "longterm"
    device: Device = "auto"
    threads: int = 1
    weights: Path | None = None
    """A file from `followspot train` that replaces the shipped weights."""
    redetect: bool | None = None
    """Whether to search the whole frame for lost targets. None uses the tracker's default."""
    max_lost_seconds: float | None = None
    """End a target that has been lost this long. None disables the timeout."""

    def __post_init__(self) -> None:
        names = plugins.list_plugins("trackers")
        require_field(self, "type", self.type in names, ", ".join(names), "tracker")
        require_field(self, "device", self.device in get_args(Device), "auto, cpu, cuda", "tracker")
        require_field(
            self, "threads", 1 <= self.threads <= MAX_THREADS, f"1 to {MAX_THREADS}", "tracker"
        )
        is_timeout_valid = self.max_lost_seconds is None or self.max_lost_seconds >= 0
        require_field(self, "max_lost_seconds", is_timeout_valid, "0 or more", "tracker")
