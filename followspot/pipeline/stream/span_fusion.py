"""Combining the forward and the backward pass over the span between two keyframes."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from followspot.operators.analytics.line import MIN_JUMP_SIZES
from followspot.types import Box, Observation

AGREEMENT_IOU_THRESHOLD = 0.5
"""Two passes are on the same object if their boxes overlap by more than this."""
SCORE_WEIGHT = 0.3
"""The jump, in box sizes, that a cut trades for one second at a score higher by 1."""
MAX_SCORED_SECONDS = 10.0
"""The scores of a longer run count as if it were this long, or they would outweigh any jump."""
UNKNOWN_JUMP_COST = 1.0


class RowPair(NamedTuple):
    """The results of both passes in one frame."""

    forward: Observation
    backward: Observation

    @property
    def is_same_object(self) -> bool:
        return is_same_object(self.forward.box, self.backward.box)


def is_same_object(first: Box | None, second: Box | None) -> bool:
    """Return whether both boxes exist, and coincide."""
    return bool(first and second and first.iou(second) > AGREEMENT_IOU_THRESHOLD)


def fuse_passes(pairs: Sequence[RowPair]) -> list[Observation]:
    """Return one row for each pair of a span, in frame order.

    Each pass is correct from its keyframe until an identity switch. So where they agree, both are
    correct. Before that only the forward pass is, and after it only the backward one.
    """
    runs = [list(run) for _, run in groupby(pairs, lambda pair: pair.is_same_object)]
    rows: list[Observation] = []
    for index, run in enumerate(runs):
        if run[0].is_same_object:
            for pair in run:
                rows.append(_blend_pair(pair, (len(rows) + 1) / (len(pairs) + 1)))
        elif index == 0 and len(runs) > 1:
            rows += (pair.forward for pair in run)
        elif index == len(runs) - 1 and len(runs) > 1:
            rows += (pair.backward for pair in run)
        else:
            rows += _cut_run(run)
    return rows


def _blend_pair(pair: RowPair, backward_weight: float) -> Observation:
    """Return the weighted mean of two boxes. A pass drifts with the distance from its keyframe."""
    forward, backward = pair
    assert forward.box
    assert backward.box
    values = zip(forward.box, backward.box, strict=True)
    box = Box(*(first + backward_weight * (second - first) for first, second in values))
    return forward._replace(box=box, score=max(forward.score, backward.score))


def _cut_run(run: Sequence[RowPair]) -> list[Observation]:
    """Return the forward rows up to the best cut, and the backward rows from it.

    An identity switch needs two close objects, so the best cut is where the passes are closest.
    Their scores say little about identity, and have a low weight. A jump gets one lost row,
    so that lines do not count it and it is listed for review.
    """
    forward_rows = [pair.forward for pair in run]
    backward_rows = [pair.backward for pair in run]
    # Each of these has an item for each cut, including the cuts before and after the whole run.
    rows_before = _list_latest_visible_rows([forward_rows[0], *forward_rows])
    rows_after = _list_latest_visible_rows([backward_rows[-1], *backward_rows[::-1]])[::-1]
    period = min(forward_rows[-1].time - forward_rows[0].time, MAX_SCORED_SECONDS) / len(run)
    score_gains = accumulate(
        (period * (_get_score(forward) - _get_score(backward)) for forward, backward in run),
        initial=0.0,
    )
    costs = [
        _compute_jump_cost(before, after) - SCORE_WEIGHT * score_gain
        for before, after, score_gain in zip(rows_before, rows_after, score_gains, strict=True)
    ]
    cut_index = costs.index(min(costs))
    rows = forward_rows[:cut_index] + backward_rows[cut_index:]
    if _compute_jump_cost(rows_before[cut_index], rows_after[cut_index]) > MIN_JUMP_SIZES:
        neighbors = rows[max(cut_index - 1, 0) : cut_index + 1]
        if all(row.box for row in neighbors):
            index = min(cut_index, len(rows) - 1)
            rows[index] = rows[index]._replace(box=None, score=0.0)
    return rows


def _list_latest_visible_rows(rows: Iterable[Observation]) -> list[Observation]:
    """Return `rows` with each lost one replaced by the last before it that has a box, if any."""
    latest_rows: list[Observation] = []
    for row in rows:
        latest_rows.append(row if row.box or not latest_rows else latest_rows[-1])
    return latest_rows


def _compute_jump_cost(before: Observation, after: Observation) -> float:
    """Return the distance between two rows in box sizes."""
    if not (before.box and after.box):
        return UNKNOWN_JUMP_COST
    size = (before.box.w * before.box.h * after.box.w * after.box.h) ** 0.25
    return math.dist(before.box.centre, after.box.centre) / max(size, 1)


def _get_score(row: Observation) -> float:
    return row.score if row.box else 0.0
