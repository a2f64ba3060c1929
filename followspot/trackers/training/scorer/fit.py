"""Fits the scorer's parameters to labelled search regions."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from followspot.frame import Floats
from followspot.trackers.longterm import scorer
from followspot.trackers.longterm.features import FEATURE_SIGNS
from followspot.trackers.longterm.motion import apply_corrections
from followspot.trackers.nn.box_overlap import compute_iou_and_giou
from followspot.trackers.training.scorer.rollout import Samples

MONOTONIC_UNIT_COUNT = 16
FREE_UNIT_COUNT = 16
"""The choice reads only the monotonic hidden units."""
BATCH_SIZE = 512
STEP_COUNT = 600
LEARNING_RATE = 0.02
L2_WEIGHT = 0.002
BOX_LOSS_WEIGHT = 5.0
ACCURATE_IOU = 0.5

INITIAL_GAIN_LOGITS = ((2.5, 2.5, 0.0, 0.0), (-4.0, -4.0, -3.0, -3.0), (0.0, 0.0, -2.0, -2.0))
INITIAL_WEIGHTS = {
    "peak": 1.2,
    "anchor_similarity": 6.0,
    "lifetime_similarity": 5.0,
    "least_x_error": -0.7,
    "least_y_error": -0.7,
    "distractor_lead": -5.0,
    "is_return": -2.0,
    "is_switch": -4.0,
}
INITIAL_BIAS = -3.5


def create_initial_scorer() -> dict[str, Floats]:
    """Return the parameters of a linear rule, which drives the first round of training."""
    weights = np.zeros((len(FEATURE_SIGNS), scorer.OUTPUT_COUNT), np.float32)
    weights[:, scorer.CHOICES] = [[INITIAL_WEIGHTS.get(name, 0)] for name in FEATURE_SIGNS]
    biases = np.full(scorer.OUTPUT_COUNT, INITIAL_BIAS, np.float32)
    biases[scorer.GAINS] = np.ravel(INITIAL_GAIN_LOGITS)
    output_weights = np.zeros((0, scorer.OUTPUT_COUNT), np.float32)
    return {"input_weight": weights, "input_bias": biases, "output_weight": output_weights}


def fit_scorer(samples: Samples) -> dict[str, Floats]:
    """Return the parameters for `scorer.run_scorer` that best explain `samples`."""
    generator = torch.Generator().manual_seed(0)
    valid_features = samples.features[samples.is_valid]
    means = valid_features.mean(0)
    deviations = valid_features.std(0) + 1e-2
    tensors = convert_samples(samples)
    standardized_features = torch.from_numpy((samples.features - means) / deviations)
    parameters = _initialize_parameters(len(means), generator)
    sample_count = len(samples.labels)
    optimizer = torch.optim.Adam(parameters.values())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, STEP_COUNT)
    for _ in range(STEP_COUNT):
        rows = torch.randint(sample_count, (BATCH_SIZE,), generator=generator)
        batch = {name: tensor[rows] for name, tensor in tensors.items()}
        losses = compute_losses(scorer.run_scorer(parameters, standardized_features[rows]), batch)
        loss = torch.stack([*losses.values(), _compute_penalty(parameters)]).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        _project_parameters(parameters)
        schedule.step()

    arrays = {name: parameter.detach().numpy() for name, parameter in parameters.items()}
    # The first layer absorbs the standardization.
    arrays["input_weight"] = arrays["input_weight"] / deviations[:, None]
    arrays["input_bias"] = arrays["input_bias"] - means @ arrays["input_weight"]
    return arrays


def convert_samples(samples: Samples) -> dict[str, Tensor]:
    """Return the fields of `samples` as float tensors, by name."""
    return {
        name: torch.from_numpy(array.astype(np.float32))
        for name, array in samples._asdict().items()
    }


def compute_losses(outputs: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the loss terms of the scorer's `outputs` for a `batch` from `convert_samples`."""
    labels = batch["labels"].long()
    logits = scorer.select_choice_logits(outputs, batch["features"])
    logits = logits.masked_fill(batch["is_valid"] == 0, -torch.inf)
    choice_loss = functional.cross_entropy(functional.pad(logits, (0, 1)), labels)

    is_found = labels < outputs.shape[1]
    chosen = outputs[is_found, labels[is_found]]
    boxes = apply_corrections(
        batch["predicted_boxes"][is_found],
        batch["corrections"][is_found],
        chosen[:, scorer.GAINS].sigmoid(),
    )
    iou, giou = compute_iou_and_giou(boxes, batch["true_boxes"][is_found])
    accuracy_loss = functional.binary_cross_entropy_with_logits(
        chosen[:, scorer.ACCURACY], (iou > ACCURATE_IOU).float(), reduction="sum"
    )

    return {
        "choice": choice_loss,
        "box": BOX_LOSS_WEIGHT * (1 - giou).sum() / len(labels),
        "accuracy": 0.5 * accuracy_loss / len(labels),
    }


def _initialize_parameters(feature_count: int, generator: torch.Generator) -> dict[str, Tensor]:
    hidden_size = MONOTONIC_UNIT_COUNT + FREE_UNIT_COUNT
    layer_size = scorer.OUTPUT_COUNT + hidden_size
    biases = 0.7 * torch.randn(layer_size, generator=generator)
    biases[scorer.GAINS] = torch.tensor(INITIAL_GAIN_LOGITS).flatten()
    parameters = {
        "input_weight": 0.05 * torch.randn(feature_count, layer_size, generator=generator),
        "input_bias": biases,
        "output_weight": 0.1 * torch.rand(hidden_size, scorer.OUTPUT_COUNT, generator=generator),
    }
    return {name: tensor.requires_grad_() for name, tensor in parameters.items()}


def _compute_penalty(parameters: dict[str, Tensor]) -> Tensor:
    """Return the L2 penalty. A training set has many frames, but few independent events."""
    squares = parameters["input_weight"].square().sum() + parameters["output_weight"].square().sum()
    return L2_WEIGHT / 2 * squares


@torch.no_grad()
def _project_parameters(parameters: dict[str, Tensor]) -> None:
    """Make the choice monotonic in each feature that has a sign.

    Without this, the scorer learns from the mistakes of the previous one that, for example, a
    rejected candidate with other colors is often the target.
    """
    signs = torch.tensor(list(FEATURE_SIGNS.values()))[:, None]
    hidden_columns = slice(scorer.OUTPUT_COUNT, scorer.OUTPUT_COUNT + MONOTONIC_UNIT_COUNT)
    for columns in (scorer.CHOICES, hidden_columns):
        weights = parameters["input_weight"][:, columns]
        weights *= weights * signs >= 0
    choice_weights = parameters["output_weight"][:, scorer.CHOICES]
    choice_weights.clamp_(min=0)
    choice_weights[MONOTONIC_UNIT_COUNT:] = 0
