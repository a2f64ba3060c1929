"""The order of a recording's files, and the POSIX time at which each starts."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from followspot.errors import InputError
from followspot.operators.source_warnings import WarningLog
from followspot.operators.sources.repeated_hour import (
    CONTIGUITY_TOLERANCE_SECONDS,
    AmbiguousRun,
    ResolvedStart,
    match_modification_time,
    resolve_run,
)
from followspot.operators.sources.start_time import NamePattern, list_posix_times

MAX_OVERLAP_SECONDS = 90.0
"""A repeated local time that would overlap the previous file by more is its second occurrence."""
MAX_SKIPPED_SECONDS = 3600.0


class Timeline:
    """Dates the files in `paths`. The parameters are the fields of `Recording`."""

    def __init__(
        self,
        paths: Sequence[Path],
        start: float | NamePattern | None,
        time_zone: tzinfo | None,
        ambiguous_runs: Sequence[AmbiguousRun],
        allow_playlists: bool,
        warnings: WarningLog,
    ) -> None:
        self.paths = list(paths)
        """In chronological order."""
        self.time_zone = time_zone
        self._start = start
        self._allow_playlists = allow_playlists
        self._warnings = warnings
        self._resolved_starts: dict[Path, ResolvedStart] = {}
        if isinstance(start, NamePattern):
            for run in ambiguous_runs:
                self._apply_resolved_starts(resolve_run(run, start, allow_playlists))

    def get_declared_start(self, file_index: int) -> float | None:
        """Return the start that is known without opening the file, if there is one."""
        path = self.paths[file_index]
        if not isinstance(self._start, NamePattern):
            return self._start if file_index == 0 else None
        resolved = self._resolved_starts.get(path)
        # This raises for a single file whose name stays ambiguous.
        if not resolved or not (resolved.is_certain or len(self.paths) > 1):
            return self._start.parse_start_time(path)
        return resolved.time

    def get_start(
        self, file_index: int, creation_time: datetime | None, previous_end: float | None = None
    ) -> float | None:
        """Return the file's start, if it is known. `previous_end` is in POSIX seconds."""
        path = self.paths[file_index]
        if self._start is not None:
            start = self.get_declared_start(file_index)
            if (resolved := self._resolved_starts.get(path)) and not resolved.is_certain:
                self._report_assumption(path, resolved.time)
            return start
        if creation_time is None:
            return None
        candidates = list_posix_times(creation_time, self.time_zone or UTC)
        if len(candidates) == 1:
            return candidates[0]
        return self._select_candidate(path, candidates, previous_end)

    def recover_start(
        self, creation_time: datetime | None, previous_end: float | None
    ) -> float | None:
        """Return the start of the file after a skipped one, where only the first has a given start.

        That is its `creation_time`, if the given start confirms the recorder's clock.
        """
        if creation_time is None or not isinstance(self._start, int | float):
            return None
        min_start = previous_end or self._start
        for start in list_posix_times(creation_time, self.time_zone or UTC):
            if 0 <= start - min_start <= MAX_SKIPPED_SECONDS:
                return start
        return None

    def _apply_resolved_starts(self, starts: dict[Path, ResolvedStart]) -> None:
        self._resolved_starts |= starts
        indices = [index for index, path in enumerate(self.paths) if path in starts]
        ordered_paths = sorted((self.paths[index] for index in indices), key=starts.__getitem__)
        for index, path in zip(indices, ordered_paths, strict=True):
            self.paths[index] = path

    def _select_candidate(
        self, path: Path, candidates: tuple[float, ...], previous_end: float | None
    ) -> float:
        """Return the occurrence of a repeated `creation_time` that fits the file's other times."""
        earlier, later = candidates
        if previous_end is not None:
            if earlier < previous_end - MAX_OVERLAP_SECONDS:
                return later
            if earlier < previous_end + CONTIGUITY_TOLERANCE_SECONDS:
                return earlier
        if start := match_modification_time(
            path, candidates, self.time_zone, self._allow_playlists
        ):
            return start
        if len(self.paths) == 1:
            raise InputError(
                f"{path}: its creation_time is ambiguous in {self.time_zone}, whose clocks repeat "
                "that hour; give this file a start_time with an offset"
            )
        self._report_assumption(path, earlier)
        return earlier

    def _report_assumption(self, path: Path, start: float) -> None:
        self._warnings.add_warning(
            "ambiguous_start",
            f"{path}: its local time is ambiguous, because clocks repeat that hour, and no other "
            f"file resolves it; assumed {datetime.fromtimestamp(start, UTC):%Y-%m-%dT%H:%M:%SZ}",
        )
