"""Sums events and zone occupancy in buckets of time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from followspot.operators.coverage import OCCUPANCY_TYPE, Series, TimeRange

UNLISTED_EVENT_TYPES = (
    "lost", "found", "ended", "refused", "disconnected", "gap", "resized", "view_lost",
    "view_restored",
)  # fmt: skip
"""The types that a table lists only on request."""
VISIT_EVENT_TYPES = ("enter", "exit", "ended")

type Numbers = NDArray[np.float64]


class CountedEvent(NamedTuple):
    """The fields of an event that counts depend on."""

    time: float
    """On the same clock as the buckets."""
    type: str
    name: str | None
    direction: str | None
    label: str | None
    target: str | None


class CountKey(NamedTuple):
    series: Series
    label: str | None


class OpenVisits:
    """The targets that are inside each zone."""

    def __init__(self, visits: Iterable[tuple[str, str | None]] = ()) -> None:
        """`visits` are pairs of a zone's name and a target."""
        self.targets_by_zone: dict[str, set[str | None]] = defaultdict(set)
        for zone_name, target in visits:
            self.targets_by_zone[zone_name].add(target)

    def apply_event(self, event: CountedEvent) -> list[str]:
        """Apply `event`, and return the names of the zones that it affects."""
        if event.type == "enter" and event.name:
            self.targets_by_zone[event.name].add(event.target)
            return [event.name]
        if event.type not in VISIT_EVENT_TYPES:
            return []
        zone_names = [
            zone_name
            for zone_name, targets in self.targets_by_zone.items()
            if event.target in targets and (event.type == "ended" or zone_name == event.name)
        ]
        for zone_name in zone_names:
            self.targets_by_zone[zone_name].remove(event.target)
        return zone_names


class Tally:
    """The totals of each series in each bucket."""

    def __init__(self, edges: ArrayLike) -> None:
        self.edges: Numbers = np.asarray(edges, np.float64)
        self.counts: dict[CountKey, Numbers] = defaultdict(self._create_zeros)
        """For an occupancy series, the maximum number of targets inside at once."""
        self.occupied_seconds: dict[CountKey, Numbers] = defaultdict(self._create_zeros)
        """For an occupancy series, the sum of the time that each target was inside."""

    def add_events(
        self,
        events: Iterable[CountedEvent],
        visits: OpenVisits,
        window: TimeRange,
        video_ranges: Sequence[TimeRange],
    ) -> None:
        """Add `events`, which are those of `window` in time order. `visits` advances to its end.

        Occupancy is measured only within `video_ranges`, which are sorted and disjoint.
        """
        times_by_kind: dict[tuple[str | None, ...], list[float]] = defaultdict(list)
        changes_by_zone: dict[str, list[tuple[float, int]]] = defaultdict(list)
        for zone_name, targets in visits.targets_by_zone.items():
            if targets:
                changes_by_zone[zone_name].append((window.start, len(targets)))
        for event in events:
            times_by_kind[event.type, event.name, event.direction, event.label].append(event.time)
            for zone_name in visits.apply_event(event):
                target_count = len(visits.targets_by_zone[zone_name])
                changes_by_zone[zone_name].append((event.time, target_count))
        for (event_type, name, direction, label), times in times_by_kind.items():
            key = CountKey(Series(str(event_type), name, direction), label)
            self.add_counts(key, np.array(times), np.ones(len(times)))
        for zone_name, changes in changes_by_zone.items():
            self._add_occupancy_changes(zone_name, changes, window.end, video_ranges)

    def add_counts(self, key: CountKey, times: Numbers, counts: Numbers) -> None:
        """Add each of `counts` to the bucket of its time, which must be within `edges`."""
        np.add.at(self.counts[key], self._find_buckets(times), counts)

    def add_occupancy(
        self, key: CountKey, times: Numbers, peaks: Numbers, occupied_seconds: Numbers
    ) -> None:
        """Add the occupancy of periods that start at `times`, each within one bucket."""
        bucket_indices = self._find_buckets(times)
        np.maximum.at(self.counts[key], bucket_indices, peaks)
        np.add.at(self.occupied_seconds[key], bucket_indices, occupied_seconds)

    def add_tally(self, other: "Tally", is_included: Callable[[Series], bool]) -> None:
        """Add the selected series of `other`, which has the same edges."""
        for key, counts in other.counts.items():
            if not is_included(key.series):
                continue
            if key in other.occupied_seconds:
                self.add_occupancy(key, self.edges[:-1], counts, other.occupied_seconds[key])
            else:
                self.counts[key] += counts

    def measure_seconds(self, ranges: Sequence[TimeRange]) -> Numbers:
        """Return the seconds of each bucket that lie in `ranges`, which are sorted and disjoint."""
        if not ranges:
            return self._create_zeros()
        bounds = np.array(ranges)
        durations = bounds[:, 1] - bounds[:, 0]
        totals = np.cumsum(durations)
        totals_at_bounds = np.column_stack([totals - durations, totals])
        totals_at_edges: Numbers = np.interp(self.edges, bounds.ravel(), totals_at_bounds.ravel())
        return np.diff(totals_at_edges)

    def _add_occupancy_changes(
        self,
        zone_name: str,
        changes: Sequence[tuple[float, int]],
        end: float,
        video_ranges: Sequence[TimeRange],
    ) -> None:
        """Add a step function, given as pairs of a time and the target count from then on."""
        change_times, target_counts = np.array(changes).T
        video_bounds = np.array(video_ranges).ravel()
        boundaries = np.unique(np.concatenate([change_times, self.edges, video_bounds, [end]]))
        boundaries = boundaries[(boundaries >= change_times[0]) & (boundaries <= end)]
        starts = boundaries[:-1]
        has_video = np.searchsorted(video_bounds, starts, "right") % 2
        levels = target_counts[np.searchsorted(change_times, starts, "right") - 1] * has_video
        key = CountKey(Series(OCCUPANCY_TYPE, zone_name), None)
        self.add_occupancy(key, starts, levels, levels * np.diff(boundaries))

    def _find_buckets(self, times: Numbers) -> NDArray[np.intp]:
        return np.searchsorted(self.edges, times, "right") - 1

    def _create_zeros(self) -> Numbers:
        return np.zeros(len(self.edges) - 1)
