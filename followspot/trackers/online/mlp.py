"""The multilayer perceptron, fc4 to fc6, that MDNet and ADNet adapt to each target.

Output 0 is the logit of target against background. Any other outputs are the logits of actions.
"""

from typing import NamedTuple

import torch
from torch import Tensor

HIDDEN_SIZE = 128


class Mlp(NamedTuple):
    """The weight matrices. Each target has its own, so they are batched inputs of the graphs."""

    fc4: Tensor
    """(features, HIDDEN_SIZE)"""
    fc5: Tensor
    """(HIDDEN_SIZE, HIDDEN_SIZE)"""
    fc6: Tensor
    """(HIDDEN_SIZE + 1 + history features, outputs): rows for fc5, the bias and the history."""
    skip: Tensor
    """(features, outputs): a linear path for templates, which fc4 is too narrow to hold."""

    def compute_hidden(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the activations of fc4 and fc5."""
        fc4_output = (features @ self.fc4).relu()
        return fc4_output, (fc4_output @ self.fc5).relu()

    def apply_head(
        self, features: Tensor, fc5_output: Tensor, history: Tensor | None = None
    ) -> Tensor:
        """Return the logits, given the pooled `features` and their fc5 activations."""
        logits = (
            fc5_output @ self.fc6[..., :HIDDEN_SIZE, :]
            + self.fc6[..., HIDDEN_SIZE : HIDDEN_SIZE + 1, :]
        )
        logits = logits + features @ self.skip
        if history is None:
            return logits
        return logits + history @ self.fc6[..., HIDDEN_SIZE + 1 :, :]

    def compute_logits(self, features: Tensor, history: Tensor | None = None) -> Tensor:
        """Return the (N, boxes, outputs) logits of (N, boxes, features) pooled `features`."""
        _, fc5_output = self.compute_hidden(features)
        return self.apply_head(features, fc5_output, history)

    def compute_gradients(self, features: Tensor, labels: Tensor, loss_weights: Tensor) -> "Mlp":
        """Return the gradients of the weighted cross-entropy, with an empty action history.

        Backpropagation is explicit, since an exported graph has no autograd.
        """
        fc4_output, fc5_output = self.compute_hidden(features)
        logits = self.apply_head(features, fc5_output)
        probabilities = logits[..., :1].sigmoid()
        if int(logits.shape[-1]) > 1:
            probabilities = torch.cat([probabilities, logits[..., 1:].softmax(-1)], -1)
        # Each delta is the gradient with respect to a layer's pre-activation.
        fc6_delta = (probabilities - labels) * loss_weights
        fc5_delta = fc6_delta @ self.fc6[:, :HIDDEN_SIZE].transpose(1, 2) * fc5_output.sign()
        fc4_delta = fc5_delta @ self.fc5.transpose(1, 2) * fc4_output.sign()
        weight_gradient = fc5_output.transpose(1, 2) @ fc6_delta
        bias_gradient = fc6_delta.sum(1, keepdim=True)
        history_gradient = 0 * self.fc6[:, HIDDEN_SIZE + 1 :]
        return Mlp(
            fc4=features.transpose(1, 2) @ fc4_delta,
            fc5=fc4_output.transpose(1, 2) @ fc5_delta,
            fc6=torch.cat([weight_gradient, bias_gradient, history_gradient], 1),
            skip=features.transpose(1, 2) @ fc6_delta,
        )
