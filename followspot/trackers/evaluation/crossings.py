"""Compares the line crossings of reported tracks with those of labelled ones."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from followspot.errors import InputError
from followspot.trackers.evaluation.hota import BoxTable

DEFAULT_LINE_FRACTIONS = (0.2, 0.35, 0.5, 0.65, 0.8)
HYSTERESIS_FRACTION = 0.3
"""A crossing is complete this far past the line, as a fraction of the root of the box's area."""
TIME_TOLERANCE_SECONDS = 1.0


class Segment(NamedTuple):
    """A counting line, in pixels."""

    x1: float
    y1: float
    x2: float
    y2: float
    is_unbounded: bool = False
    """Whether it continues past its ends, where the label of a box that leaves the image can be."""


class Crossing(NamedTuple):
    frame: int
    direction: str
    position: float
    """Along the line, in pixels."""
    size: float
    """The longer side of the box."""


class CrossingCounts(NamedTuple):
    """The crossings of one line in one direction."""

    line: Segment
    direction: str
    labelled: int
    reported: int
    matched: int


def create_segment(values: Iterable[float | str], origin: object) -> Segment:
    """Return the line x1,y1,x2,y2. `origin` is its option or file, for the error message."""
    values = list(values)
    with suppress(ValueError):
        x1, y1, x2, y2 = map(float, values)
        if 0 < math.dist((x1, y1), (x2, y2)) < math.inf:
            return Segment(x1, y1, x2, y2)
    text = ",".join(map(str, values))
    raise InputError(
        f"{origin}: {text!r:.60} is not a line; give two different points, x1,y1,x2,y2"
    )


def create_default_lines(width: int, height: int) -> list[Segment]:
    """Return five vertical and five horizontal lines across the image."""
    xs = [fraction * width for fraction in DEFAULT_LINE_FRACTIONS]
    ys = [fraction * height for fraction in DEFAULT_LINE_FRACTIONS]
    return [
        *(Segment(x, 0, x, height, is_unbounded=True) for x in xs),
        *(Segment(0, y, width, y, is_unbounded=True) for y in ys),
    ]


def count_crossings(
    labels: BoxTable, results: BoxTable, lines: Sequence[Segment], fps: float
) -> list[CrossingCounts]:
    """Return the counts for each direction of each of `lines`."""
    counts = []
    for line in lines:
        labelled = list(_find_crossings(labels, line))
        reported = list(_find_crossings(results, line))
        for direction in _get_directions(line):
            expected = sorted(item for item in labelled if item.direction == direction)
            actual = sorted(item for item in reported if item.direction == direction)
            match_count = _count_matches(expected, actual, TIME_TOLERANCE_SECONDS * fps)
            counts.append(CrossingCounts(line, direction, len(expected), len(actual), match_count))
    return counts


def summarize_crossings(counts: Sequence[CrossingCounts]) -> dict[str, float | None]:
    """Return the metrics of `counts` together. One whose denominator is 0 is None."""
    totals: Counter[str] = Counter()
    for item in counts:
        totals.update(
            labelled=item.labelled,
            reported=item.reported,
            matched=item.matched,
            error=abs(item.labelled - item.reported),
        )
    fractions = {
        "crossing_f1": (2 * totals["matched"], totals["labelled"] + totals["reported"]),
        "crossing_precision": (totals["matched"], totals["reported"]),
        "crossing_recall": (totals["matched"], totals["labelled"]),
        "count_error": (totals["error"], totals["labelled"]),
    }
    return {
        name: numerator / denominator if denominator else None
        for name, (numerator, denominator) in fractions.items()
    }


def _is_vertical(line: Segment) -> bool:
    return abs(line.y2 - line.y1) >= abs(line.x2 - line.x1)


def _get_directions(line: Segment) -> tuple[str, str]:
    """Return the directions in which the signed distance from `line` falls and rises."""
    return ("leftward", "rightward") if _is_vertical(line) else ("upward", "downward")


def _find_crossings(table: BoxTable, line: Segment) -> Iterator[Crossing]:
    """Yield each crossing of the midpoint of a box's lower edge, at the frame where it passed."""
    order = np.argsort(table.track_indices, kind="stable")
    frames, track_indices, boxes = table.select_rows(order)
    length = math.dist(line[:2], line[2:4])
    tangent = np.array([line.x2 - line.x1, line.y2 - line.y1]) / length
    normal = np.array([tangent[1], -tangent[0]])
    normal *= np.sign(normal[0 if _is_vertical(line) else 1])
    anchors = boxes[:, :2] + boxes[:, 2:] * (0.5, 1) - line[:2]
    distances = anchors @ normal
    positions = anchors @ tangent
    sides = distances > 0
    is_first = np.diff(track_indices, prepend=-1) != 0
    is_past_margin = np.abs(distances) > HYSTERESIS_FRACTION * np.sqrt(boxes[:, 2:].prod(1))
    decisive_rows = np.flatnonzero(is_first | is_past_margin)
    has_changed_side = (np.diff(sides[decisive_rows]) != 0) & ~is_first[decisive_rows[1:]]
    passing_rows = np.flatnonzero(np.diff(sides)) + 1
    for row in decisive_rows[1:][has_changed_side]:
        after = passing_rows[np.searchsorted(passing_rows, row, side="right") - 1]
        before = after - 1
        fraction = distances[before] / (distances[before] - distances[after])
        intersection = positions[before] + fraction * (positions[after] - positions[before])
        if line.is_unbounded or 0 <= intersection <= length:
            direction = _get_directions(line)[int(sides[row])]
            yield Crossing(frames[after], direction, positions[after], boxes[row, 2:].max())


def _count_matches(
    labelled: list[Crossing], reported: list[Crossing], frame_tolerance: float
) -> int:
    """Return the size of the largest one-to-one matching. Both lists are ordered by frame."""
    reported_frames = np.array([crossing.frame for crossing in reported])
    pairs = []
    for row, crossing in enumerate(labelled):
        start = np.searchsorted(reported_frames, crossing.frame - frame_tolerance)
        stop = np.searchsorted(reported_frames, crossing.frame + frame_tolerance, side="right")
        pairs += [
            (row, column)
            for column in range(start, stop)
            if abs(reported[column].position - crossing.position) <= crossing.size
        ]
    if not pairs:
        return 0
    graph = coo_array((np.ones(len(pairs)), tuple(np.transpose(pairs)))).tocsr()
    return int((csgraph.maximum_bipartite_matching(graph) >= 0).sum())
