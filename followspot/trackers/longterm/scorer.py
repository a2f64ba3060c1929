"""The learned decision: a small network that rates each candidate, and weighs it against "absent".

`trackers.training.scorer` trains it on the tracker's own runs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from followspot.frame import Floats
from followspot.trackers.longterm.features import CASE_COUNT, Comparison
from followspot.trackers.longterm.motion import REFERENCE_COUNT
from followspot.trackers.longterm.search import Candidates
from followspot.trackers.longterm.table import Array

# The network's outputs for each candidate, all logits.
CHOICES = slice(0, CASE_COUNT)
"""That it is the target, against 0 for "absent", in each of the cases that `features` names."""
ACCURACY = CASE_COUNT
"""That the updated box has an IoU over 0.5 with the target's, if it is the target."""
GAINS = slice(ACCURACY + 1, ACCURACY + 1 + 4 * REFERENCE_COUNT)
"""Of `motion.compute_corrections`."""
OUTPUT_COUNT = GAINS.stop

MAX_LOGIT = 50


class RatedRegions(NamedTuple):
    """All that a step knows of R search regions."""

    tracks: Array
    """(R,): a copy of the row of each region's target."""
    predicted_boxes: Array
    candidates: Candidates
    comparison: Comparison
    outputs: Floats
    """(R, K, OUTPUT_COUNT)."""
    logits: Array
    """(R, K): of the choice, or minus infinity for a candidate that may not be chosen."""


def run_scorer[A: Any](parameters: Mapping[str, A], features: A) -> A:
    """Return (R, K, OUTPUT_COUNT) logits. The arguments are all NumPy's or all torch's.

    Each is a linear function of the features, plus one of saturating hidden units. NumPy multiplies
    each region separately, so a result does not depend on the rest of the batch.
    """
    layer = features @ parameters["input_weight"] + parameters["input_bias"]
    hidden = layer[..., OUTPUT_COUNT:].clip(-1, 1)
    outputs: A = layer[..., :OUTPUT_COUNT] + hidden @ parameters["output_weight"]
    return outputs


def select_choice_logits[A: Any](outputs: A, features: A) -> A:
    """Return the (R, K) logits of the case that each candidate's last features select."""
    logits: A = (outputs[..., CHOICES] * features[..., -CASE_COUNT:]).sum(-1)
    return logits


def compute_probabilities(logits: Array) -> Array:
    """Return the (R, K) softmax of `logits` and of an "absent" class, whose logit is 0."""
    odds = np.exp(np.minimum(logits, MAX_LOGIT))
    return odds / (1 + odds.sum(1, keepdims=True))
