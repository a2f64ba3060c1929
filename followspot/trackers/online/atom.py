"""ATOM's IoU network (Danelljan et al., CVPR 2019), and box refinement by gradient ascent."""

import torch
from torch import Tensor, nn

from followspot.trackers.nn.features import normalize_l2, pool_box_features
from followspot.trackers.nn.geometry import GRID_SIZE
from followspot.trackers.nn.tensor_random import get_constant_tensor
from followspot.trackers.online.geometry import MAP_CHANNELS
from followspot.trackers.online.sampling import POOLED_FEATURES, add_context, apply_box_deltas

HIDDEN_SIZE = 128
ASCENT_STEPS = 3
ASCENT_RATE = 0.06
DIFFERENCE_STEP = 0.04
"""Box delta of the central differences that replace autograd, which ONNX does not have."""


class IouNetwork(nn.Module):
    """Predicts the IoU of a box with the target, modulated by the target's first frame."""

    def __init__(self) -> None:
        super().__init__()
        self.by_channel = nn.Linear(MAP_CHANNELS, MAP_CHANNELS)
        self.by_cell = nn.Linear(MAP_CHANNELS, MAP_CHANNELS, bias=False)
        self.predict = nn.Sequential(
            nn.Linear(POOLED_FEATURES + GRID_SIZE**4, HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(HIDDEN_SIZE, 1),
        )
        nn.init.normal_(self.predict[0].get_parameter("weight"), std=0.1)

    def compute_modulation(self, feature_maps: Tensor, target_box: Tensor) -> Tensor:
        """Return (N, 2, cells, C): the target's normalized cells, and a gain for each feature."""
        cells = pool_box_features(feature_maps, add_context(target_box[:, None]))
        gains: Tensor = self.by_channel(cells.mean(2, keepdim=True)) + self.by_cell(cells)
        return torch.cat([normalize_l2(cells), 0.07 * (1 + gains.tanh())], 1)

    def forward(self, feature_maps: Tensor, boxes: Tensor, modulation: Tensor) -> Tensor:
        """Return the (N, K) predicted IoUs of (N, K, 4) `boxes`."""
        reference_cells, gains = modulation.unbind(1)
        cells = pool_box_features(feature_maps, add_context(boxes))
        # The similarity of each cell to each reference cell exposes any misalignment.
        similarities = normalize_l2(cells).flatten(1, 2) @ reference_cells.transpose(1, 2)
        similarities = 0.4 * similarities.reshape(-1, int(boxes.shape[1]), GRID_SIZE**4)
        modulated = (cells * gains[:, None]).flatten(2)
        iou_offsets: Tensor = self.predict(torch.cat([modulated, similarities], 2))
        return 0.5 + iou_offsets[..., 0].float()

    def refine_boxes(
        self, feature_maps: Tensor, boxes: Tensor, modulation: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return `boxes` after gradient ascent on their predicted IoU, and that IoU."""
        box_count = int(boxes.shape[1])
        axis_steps = torch.diag(get_constant_tensor((DIFFERENCE_STEP,) * 4, boxes.device))
        perturbations = torch.cat([axis_steps, -axis_steps])
        for _ in range(ASCENT_STEPS):
            perturbed_boxes = apply_box_deltas(boxes[:, :, None], perturbations).flatten(1, 2)
            perturbed_iou = self(feature_maps, perturbed_boxes, modulation)
            forward_iou, backward_iou = perturbed_iou.reshape(-1, box_count, 2, 4).unbind(2)
            deltas = ASCENT_RATE / (2 * DIFFERENCE_STEP) * (forward_iou - backward_iou)
            boxes = apply_box_deltas(boxes, deltas)
        return boxes, self(feature_maps, boxes, modulation)
