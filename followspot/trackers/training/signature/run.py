"""Adds a newly trained color signature to `longterm` weights."""

from collections.abc import Callable

from followspot.trackers.inference.weights import Weights
from followspot.trackers.longterm.network import LongTermNetwork
from followspot.trackers.training.corpus import Corpus
from followspot.trackers.training.export import export_weights
from followspot.trackers.training.signature.fit import fit_signature


def add_signature(
    weights: Weights, corpus: Corpus, step_count: int, report: Callable[[float], None]
) -> Weights:
    """Return `weights` with a signature in place of any that they have, and without a scorer."""
    network = LongTermNetwork(**weights.options)
    network.load_arrays(weights.tensors)
    network.signature = fit_signature(corpus, step_count, report)
    return export_weights(network, weights.tracker, weights.options | {"signature": True}, None)
