"""Updates the appearance memory: the templates to match, and the descriptors that verify a match.

The short-term memory follows every probable change, and the long-term memory only certain ones.
That replaces the short-term memory when the target is lost, which has often learned the occluder.
"""

import cv2
import numpy as np

from followspot.trackers.longterm.motion import compute_ema_alphas
from followspot.trackers.longterm.search import Candidates
from followspot.trackers.longterm.table import (
    ANCHOR,
    ANCHOR_CUE,
    BEST_VIEW_CUE,
    CURRENT,
    LAST,
    LIFETIME,
    TYPICAL,
    VIEW_COUNT,
    VIEWS,
    VISIBILITY_CUE,
    Array,
    Indices,
)

CERTAIN_PROBABILITY = 0.6
CERTAIN_VISIBILITY = 0.6
CERTAIN_MAX_DROP = 0.48
"""Of the scaled similarity to the anchor, below its typical value."""

MAX_TYPICAL_CUE = 1.7
"""A higher similarity comes from a brief history, and cannot be expected to last."""

MAX_MEASUREMENT_SECONDS = 0.25
"""One measurement counts for the time since the last one, up to this."""
TIME_CONSTANTS = np.array([1.5, 0.4, 30.0, 3.0])
"""In seconds, of the long-term and short-term memories, the lifetime mean and the typical cues."""
UNCERTAIN_WEIGHTS = np.array([0.1, 1.0, 0.1, 0.7])
"""For each of those, the weight of a measurement that is not certain."""
INITIAL_SECONDS = 0.3
"""The weight of the first box."""

DISRUPTION_TIME_CONSTANT = 3.0
DOUBT_TIME_CONSTANT = 8.0
VIEW_INTERVAL_SECONDS = 0.3
NEW_VIEW_MAX_SIMILARITY = 1.7
"""Scaled, as the cues are."""
QUERY_RATE = 0.1

_LONG_TERM, _SHORT_TERM, _LIFETIME, _TYPICAL_CUES = range(4)
_DESCRIPTOR_SLOTS = np.array([ANCHOR, CURRENT, LIFETIME])


def update_appearance(
    tracks: Array,
    memories: Array,
    candidates: Candidates,
    index: tuple[Indices, Indices],
    cues: Array,
    probabilities: Array,
) -> Array:
    """Learn from the candidates at `index`, and return which of them are certain.

    Their `tracks` must still have the previous times.
    """
    stored_cues = tracks["cues"]
    drops = np.minimum(stored_cues[:, TYPICAL, ANCHOR_CUE], MAX_TYPICAL_CUE) - cues[:, ANCHOR_CUE]
    visibilities = cues[:, VISIBILITY_CUE]
    is_certain = (probabilities > CERTAIN_PROBABILITY) & (visibilities > CERTAIN_VISIBILITY)
    is_certain &= (drops < CERTAIN_MAX_DROP) & ~tracks["lost"]
    rows = candidates.rows[index[0]]
    descriptors = candidates.descriptors[index]
    seconds = np.minimum(tracks["time"] - tracks["times"][:, CURRENT], MAX_MEASUREMENT_SECONDS)
    doubts = tracks["doubt"]
    doubts *= np.exp(seconds * (-1 / DOUBT_TIME_CONSTANT))
    doubts *= ~is_certain
    np.copyto(doubts, 1 - probabilities, where=tracks["lost"])
    weighted_seconds = seconds * probabilities
    weighted_seconds *= visibilities
    weighted_seconds *= 1 - doubts
    weights = np.maximum(is_certain[:, None], UNCERTAIN_WEIGHTS) * weighted_seconds[:, None]
    # A young target's averages are plain means, and not dominated by their initial values.
    history = tracks["measured_seconds"]
    rates = compute_ema_alphas(
        weights, np.minimum(TIME_CONSTANTS, INITIAL_SECONDS + history[:, None])
    )
    # An average that lacks a signature starts again from this measurement.
    descriptor_rates = np.maximum(rates[:, :3], tracks["lacks_signatures"][:, None])
    tracks["lacks_signatures"] = False
    blend_descriptors(
        memories,
        rows[:, None],
        _DESCRIPTOR_SLOTS,
        descriptors[:, None],
        descriptor_rates[..., None],
    )
    _blend_templates(memories, rows, candidates.templates[index[0]], index[1], rates)

    cue_rates = np.where(history > 0, rates[:, _TYPICAL_CUES], 1)
    stored_cues[:, TYPICAL] += cue_rates[:, None] * (cues - stored_cues[:, TYPICAL])
    stored_cues[:, LAST] = cues
    history += np.maximum(weights[:, _LIFETIME], 1e-6)

    # An abrupt loss of similarity, as when another object takes the box, is remembered for a while.
    decayed = tracks["disruption"] * np.exp(seconds * (-1 / DISRUPTION_TIME_CONSTANT))
    tracks["disruption"] = np.maximum(decayed, drops)

    is_due = is_certain & (tracks["time"] - tracks["view_time"] >= VIEW_INTERVAL_SECONDS)
    if np.count_nonzero(is_due):
        tracks["view_time"][is_due] = tracks["time"][is_due]
        queries = memories["query"]
        due_rows = rows[is_due]
        queries[due_rows] += QUERY_RATE * (candidates.queries[index][is_due] - queries[due_rows])
        is_new = is_due & (cues[:, BEST_VIEW_CUE] < NEW_VIEW_MAX_SIMILARITY)
        slots = VIEWS.start + tracks["view_count"][is_new] % VIEW_COUNT
        memories["descriptors"][rows[is_new], slots] = descriptors[is_new]
        tracks["view_count"] += is_new
    return is_certain


def revert_to_long_term(tracks: Array, memories: Array, rows: Indices) -> None:
    """Give `tracks`, which are the table's `rows`, their anchors' size, velocity and appearance."""
    memories["templates"][rows, 1] = memories["long_term_template"][rows]
    memories["descriptors"][rows, CURRENT] = memories["descriptors"][rows, ANCHOR]
    tracks["boxes"][:, CURRENT, 2:] = tracks["boxes"][:, ANCHOR, 2:]
    tracks["velocities"][:, CURRENT] = tracks["velocities"][:, ANCHOR]
    tracks["cues"][:, LAST] = tracks["cues"][:, TYPICAL]


def blend_descriptors(
    memories: Array, rows: Indices, slots: Indices, descriptors: Array, rates: Array
) -> None:
    """Move the stored descriptors at (`rows`, `slots`) toward `descriptors`, at unit length."""
    stored = memories["descriptors"][rows, slots]
    stored += rates.astype(np.float32) * (descriptors - stored)
    stored /= np.sqrt(np.vecdot(stored, stored) + 1e-12)[..., None]
    memories["descriptors"][rows, slots] = stored


def _blend_templates(
    memories: Array, rows: Indices, templates: Array, peaks: Indices, rates: Array
) -> None:
    """Move both stored templates of `rows` toward those of their regions' `peaks`."""
    for stored, memory_rates in (
        (memories["templates"][:, 1], rates[:, _SHORT_TERM]),
        (memories["long_term_template"], rates[:, _LONG_TERM]),
    ):
        if isinstance(stored, np.ndarray):
            # In place and one by one, because gathering and scattering cost more than the blend.
            for row, region_templates, peak, rate in zip(
                rows.tolist(), templates, peaks.tolist(), memory_rates.tolist(), strict=True
            ):
                cv2.accumulateWeighted(region_templates[peak], stored[row], rate)
        else:
            differences = templates[np.arange(len(rows)), peaks] - stored[rows]
            stored[rows] += memory_rates[:, None, None] * differences
