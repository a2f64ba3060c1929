"""Fits the color signature, so that views of one object are more similar than its neighbors."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from followspot.trackers.longterm.signature import SignatureNetwork
from followspot.trackers.training.corpus import Corpus
from followspot.trackers.training.signature.patches import (
    OBJECTS_PER_GROUP,
    VIEWS_PER_OBJECT,
    PatchSampler,
)

REAL_GROUP_COUNT = 2
SYNTHETIC_GROUP_COUNT = 3
LEARNING_RATE = 6e-3
WEIGHT_DECAY = 0.02
INVERSE_TEMPERATURE = 8.0
MASKED_LOGIT = -50


def fit_signature(
    corpus: Corpus, step_count: int, report: Callable[[float], None]
) -> SignatureNetwork:
    """Return a network trained for `step_count` steps. `report` receives the completed fraction."""
    torch.manual_seed(0)
    sampler = PatchSampler(corpus)
    network = SignatureNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, step_count, pct_start=0.12
    )
    # Negative, so that they differ from every track id.
    synthetic_ids = -1 - torch.arange(SYNTHETIC_GROUP_COUNT * OBJECTS_PER_GROUP)
    for step_index in range(step_count):
        real_groups = [sampler.sample_real_group() for _ in range(REAL_GROUP_COUNT)]
        groups = [patches for patches, _ in real_groups]
        groups += [sampler.sample_synthetic_group() for _ in range(SYNTHETIC_GROUP_COUNT)]
        object_ids = torch.cat([*(track_ids for _, track_ids in real_groups), synthetic_ids])
        signatures = network(torch.cat(groups).contiguous(memory_format=torch.channels_last))
        optimizer.zero_grad()
        torch.autograd.backward(_compute_loss(signatures, object_ids))
        optimizer.step()
        schedule.step()
        report((step_index + 1) / step_count)
    return network.eval()


def _compute_loss(signatures: Tensor, object_ids: Tensor) -> Tensor:
    """Return a loss that ranks the pairs of an object's views above those with other objects."""
    indices = torch.arange(len(signatures))
    objects = indices // VIEWS_PER_OBJECT
    is_positive = (objects[:, None] == objects) & (indices[:, None] != indices)
    is_same_object = object_ids[objects, None] == object_ids[objects]
    logits = INVERSE_TEMPERATURE * signatures @ signatures.T
    negative_logits = logits.masked_fill(is_same_object, MASKED_LOGIT).logsumexp(1, keepdim=True)
    return functional.softplus(negative_logits - logits)[is_positive].mean()
