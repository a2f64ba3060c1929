"""Resolves file names whose local time occurs twice, because daylight saving time ends."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from followspot.errors import InputError
from followspot.io.paths import get_natural_sort_key
from followspot.operators.sources.file_container import read_file_times
from followspot.operators.sources.start_time import NamePattern

CLOCK_TOLERANCE_SECONDS = 900.0
"""A creation or modification time confirms a candidate that is this close."""
CONTIGUITY_TOLERANCE_SECONDS = 5.0

type AmbiguousRun = tuple[Path, ...]
"""Consecutive files with ambiguous names, between their nearest unambiguous neighbors."""


class ResolvedStart(NamedTuple):
    """The POSIX start time of a file with an ambiguous name."""

    time: float
    is_certain: bool


class _File(NamedTuple):
    path: Path
    candidates: tuple[float, ...]
    """The POSIX times that its name can mean, in increasing order."""
    duration_seconds: float
    """0 if unknown."""
    creation_time: float | None
    modification_time: float | None


type _Starts = dict[_File, float]


def find_ambiguous_runs(paths: Sequence[Path], pattern: NamePattern) -> Iterator[AmbiguousRun]:
    """Yield the runs among one camera's `paths`, from their names alone."""
    candidates = {}
    for path in paths:
        with suppress(InputError):
            candidates[path] = pattern.parse_candidates(path)
    ordered_paths = sorted(candidates, key=candidates.__getitem__)
    start = 0
    for is_ambiguous, group in groupby(len(candidates[path]) > 1 for path in ordered_paths):
        end = start + len(list(group))
        if is_ambiguous:
            yield tuple(ordered_paths[max(start - 1, 0) : end + 1])
        start = end


def resolve_run(
    run: AmbiguousRun, pattern: NamePattern, allow_playlists: bool
) -> dict[Path, ResolvedStart]:
    """Return the start of each ambiguous file. Without evidence, it is the earliest that fits."""
    files = [_read_file(path, pattern.parse_candidates(path), allow_playlists) for path in run]
    files.sort(key=lambda file: (file.candidates, _get_name_key(file)))
    starts = {file: file.candidates[0] for file in files if len(file.candidates) == 1}
    # From the strongest evidence to the weakest.
    for evidence in (
        *_match_clocks(files, pattern.time_zone),
        _chain_contiguous_files(files),
        _split_sequence(files, _get_name_key),
        _split_sequence(files, lambda file: file.modification_time or 0),
        _pair_equal_names(files),
    ):
        for file, start in evidence.items():
            if file not in starts and _avoids_overlap(file, start, starts):
                starts[file] = start
    resolved = {file.path: ResolvedStart(start, True) for file, start in starts.items()}
    certain_starts = dict(starts)
    for file in files:
        if file not in starts:
            fitting = [start for start in file.candidates if _avoids_overlap(file, start, starts)]
            possible_count = sum(
                _avoids_overlap(file, start, certain_starts) for start in file.candidates
            )
            starts[file] = (fitting or file.candidates)[0]
            resolved[file.path] = ResolvedStart(starts[file], is_certain=possible_count == 1)
    return {file.path: resolved[file.path] for file in files if len(file.candidates) > 1}


def match_modification_time(
    path: Path, candidates: tuple[float, ...], time_zone: tzinfo | None, allow_playlists: bool
) -> float | None:
    """Return the one of `candidates` that the file's modification time confirms, if any."""
    file = _read_file(path, candidates, allow_playlists)._replace(creation_time=None)
    return next((starts[file] for starts in _match_clocks([file], time_zone)), None)


def _read_file(path: Path, candidates: tuple[float, ...], allow_playlists: bool) -> _File:
    try:
        times = read_file_times(path, allow_playlists)
    except (InputError, OSError):
        return _File(path, candidates, 0.0, None, None)
    created = times.creation_time
    creation_time = created.replace(tzinfo=created.tzinfo or UTC).timestamp() if created else None
    return _File(
        path, candidates, times.duration_seconds or 0.0, creation_time, times.modification_time
    )


def _get_name_key(file: _File) -> Any:
    # Without the suffix, `0200` sorts before `0200-1` and `0200 (1)`.
    return get_natural_sort_key(file.path.with_suffix(""))


def _avoids_overlap(file: _File, start: float, starts: _Starts) -> bool:
    """Return whether `file`, at `start`, overlaps none of the files in `starts`."""
    end = start + file.duration_seconds
    return not any(
        start == other_start
        or min(end, other_start + other.duration_seconds) - max(start, other_start)
        > max(CONTIGUITY_TOLERANCE_SECONDS, 0.1 * file.duration_seconds)
        for other, other_start in starts.items()
    )


def _match_clocks(files: Sequence[_File], time_zone: tzinfo | None) -> Iterator[_Starts]:
    """Yield the starts that a creation or modification time gives, if it agrees with every name."""
    creation_times = {file: file.creation_time for file in files if file.creation_time}
    modification_times = {file: file.modification_time for file in files if file.modification_time}
    for times, marks_end in (
        (creation_times, False),
        (modification_times, True),
        (creation_times, True),
        (modification_times, False),
    ):
        starts = {
            file: start
            for file, time in times.items()
            for start in file.candidates
            if abs(start + marks_end * file.duration_seconds - time) < CLOCK_TOLERANCE_SECONDS
        }
        # At an offset of zero, a clock in local time agrees with every name and proves nothing.
        offsets = (
            datetime.fromtimestamp(start, time_zone).utcoffset() for start in starts.values()
        )
        if len(starts) == len(times) and any(offsets):
            yield starts


def _chain_contiguous_files(files: Sequence[_File]) -> _Starts:
    """Return the starts of the files that continue a neighbor, in either direction."""
    forward = _follow_chain(files, is_forward=True)
    backward = _follow_chain(files[::-1], is_forward=False)
    # They disagree if the second occurrence of the hour overwrote the files of the first.
    return {
        file: start
        for file, start in (forward | backward).items()
        if forward.get(file, start) == start
    }


def _follow_chain(files: Sequence[_File], is_forward: bool) -> _Starts:
    """Return the starts of the files that are contiguous with the first, if it is unambiguous."""
    current, *remaining = files
    if len(current.candidates) > 1:
        return {}
    starts = {current: current.candidates[0]}
    while remaining:
        gaps = {
            (file, start): abs(
                start - starts[current] - current.duration_seconds
                if is_forward
                else starts[current] - start - file.duration_seconds
            )
            for file in remaining
            for start in file.candidates
        }
        current, start = min(gaps, key=gaps.__getitem__)
        if gaps[current, start] > CONTIGUITY_TOLERANCE_SECONDS:
            break
        starts[current] = start
        remaining.remove(current)
    return starts


def _split_sequence(files: Sequence[_File], key: Callable[[_File], Any]) -> _Starts:
    """Return the starts if, in the order of `key`, the local time goes back exactly once."""
    ordered = sorted(files, key=key)
    reversal_indices = [
        index
        for index, (earlier, later) in enumerate(pairwise(ordered), 1)
        if later.candidates[0] <= earlier.candidates[0]
    ]
    if len(reversal_indices) != 1:
        return {}
    starts = {
        file: file.candidates[0 if index < reversal_indices[0] else -1]
        for index, file in enumerate(ordered)
    }
    return starts if all(earlier < later for earlier, later in pairwise(starts.values())) else {}


def _pair_equal_names(files: Sequence[_File]) -> _Starts:
    """Return the starts of each two files with one local time, in the order of their names."""
    starts = {}
    for earlier, later in pairwise(files):
        if earlier.candidates == later.candidates:
            starts[earlier] = earlier.candidates[0]
            starts[later] = later.candidates[-1]
    return starts
