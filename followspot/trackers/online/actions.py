"""ADNet's eleven actions on a box."""

import torch
from torch import Tensor

from followspot.trackers.nn.box_overlap import compute_iou_and_giou
from followspot.trackers.nn.tensor_random import get_constant_tensor

STEP_FRACTION = 0.03
"""One step, as a fraction of the box's side. A translation is at least one pixel."""

# (dx, dy, dw, dh) in steps. The index is the action's number.
_ACTION_STEPS = (
    (-1, 0, 0, 0),  # left
    (-2, 0, 0, 0),
    (1, 0, 0, 0),  # right
    (2, 0, 0, 0),
    (0, -1, 0, 0),  # up
    (0, -2, 0, 0),
    (0, 1, 0, 0),  # down
    (0, 2, 0, 0),
    (0, 0, 0, 0),  # stop
    (0, 0, -1, -1),  # shrink
    (0, 0, 1, 1),  # grow
)


def apply_actions(boxes: Tensor) -> Tensor:
    """Return the (..., ACTION_COUNT, 4) results of every action on (..., 4) `boxes`."""
    step_counts = get_constant_tensor(sum(_ACTION_STEPS, ()), boxes.device).reshape(-1, 4)
    scale_steps = STEP_FRACTION * boxes[..., None, 2:]
    translation_steps = scale_steps.clamp_min(1)
    return boxes[..., None, :] + step_counts * torch.cat([translation_steps, scale_steps], -1)


def compute_action_labels(boxes: Tensor, target_boxes: Tensor) -> Tensor:
    """Return, for each box, the action that gives the highest IoU with its target box."""
    iou, _ = compute_iou_and_giou(apply_actions(boxes), target_boxes[..., None, :])
    return iou.argmax(-1)
