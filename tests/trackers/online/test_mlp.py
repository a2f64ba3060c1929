"""The explicit backpropagation of the layers that MDNet and ADNet update online."""

import pytest
import torch
from torch.nn import functional

from followspot.trackers.online.mlp import HIDDEN_SIZE, Mlp


@pytest.mark.parametrize("output_count", [1, 12])
def test_explicit_gradients_match_autograd(output_count):
    torch.manual_seed(0)
    shapes = [
        (20, HIDDEN_SIZE),
        (HIDDEN_SIZE, HIDDEN_SIZE),
        (HIDDEN_SIZE + 4, output_count),
        (20, output_count),
    ]
    mlp = Mlp(*((0.1 * torch.randn(2, *shape)).requires_grad_() for shape in shapes))
    features = torch.randn(2, 9, 20)
    loss_weights = torch.rand(2, 9, 1)
    score_labels = torch.rand(2, 9, 1)
    action_labels = torch.randn(2, 9, output_count - 1).softmax(2)

    logits = mlp.compute_logits(features)
    score_loss = functional.binary_cross_entropy_with_logits(
        logits[..., :1], score_labels, loss_weights, reduction="sum"
    )
    action_loss = -(loss_weights * action_labels * logits[..., 1:].log_softmax(2)).sum()
    expected = torch.autograd.grad(score_loss + action_loss, mlp)

    labels = torch.cat([score_labels, action_labels], 2)
    gradients = mlp.compute_gradients(features, labels, loss_weights)
    torch.testing.assert_close(tuple(gradients), expected)
