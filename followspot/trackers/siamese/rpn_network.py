"""SiamRPN+'s head: a logit and a box for each anchor, from depthwise cross-correlation."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.box_overlap import compute_iou_and_giou
from followspot.trackers.nn.clips import Clips
from followspot.trackers.nn.layers import build_conv_norm
from followspot.trackers.siamese.ciresnet import CIResNet
from followspot.trackers.siamese.geometry import ANCHOR_RATIOS, ANCHOR_SIZE
from followspot.trackers.siamese.network import (
    ABSENT_THRESHOLD,
    NECK_CHANNELS,
    VISIBLE_THRESHOLD,
    SiameseNetwork,
    compute_balanced_logistic_loss,
)

HEAD_CHANNELS = 128
POSITIVE_IOU_THRESHOLD = 0.6
NEGATIVE_IOU_THRESHOLD = 0.3
REGRESSION_IOU_THRESHOLD = 0.4
"""Anchors with a higher IoU train the box regression, even if they are not positives."""


class RpnBranch(nn.Module):
    """The classification or the regression branch of the head."""

    def __init__(self, output_channels: int) -> None:
        super().__init__()
        self.exemplar = build_conv_norm(NECK_CHANNELS, HEAD_CHANNELS)
        self.search = build_conv_norm(NECK_CHANNELS, HEAD_CHANNELS)
        self.predict = nn.Sequential(
            nn.BatchNorm2d(HEAD_CHANNELS),
            build_conv_norm(HEAD_CHANNELS, HEAD_CHANNELS, 3, padded=True),
            nn.ReLU(),
            build_conv_norm(HEAD_CHANNELS, HEAD_CHANNELS),
            nn.ReLU(),
            nn.Conv2d(HEAD_CHANNELS, output_channels, 1),
        )

    def forward(self, search_features: Tensor, exemplar_features: Tensor, map_size: int) -> Tensor:
        """Return the (N, output_channels, map_size, map_size) predictions."""
        search_map = self.search(search_features)
        kernel = self.exemplar(exemplar_features)
        search_map = search_map.contiguous()
        # Shifted slices, since ONNX has no batched convolution with a kernel for each pair.
        products = [
            search_map[..., row : row + map_size, column : column + map_size]
            * kernel[..., row : row + 1, column : column + 1]
            for row, column in product(range(int(kernel.shape[-1])), repeat=2)
        ]
        predictions: Tensor = self.predict(sum(products[1:], products[0]))
        return predictions.float()


class SiamRPNNetwork(SiameseNetwork):
    """The network of `siamrpn`."""

    backbone_rate = 5e-4

    anchors: Tensor
    """(A, 4): center and size in crop pixels, ordered by ratio, row and column."""

    def __init__(self, backbone: str = "ciresnet22", padded: bool = False) -> None:
        resnet = CIResNet(backbone, padded)
        super().__init__(resnet, scale_sigma=0.16)
        self.neck = nn.Sequential(build_conv_norm(resnet.channels, NECK_CHANNELS), nn.ReLU())
        self.classify = RpnBranch(len(ANCHOR_RATIOS))
        self.regress = RpnBranch(4 * len(ANCHOR_RATIOS))
        ratio_roots, y, x = torch.meshgrid(
            torch.tensor(ANCHOR_RATIOS).sqrt(), self.cell_offsets, self.cell_offsets, indexing="ij"
        )
        anchors = torch.stack([x, y, ANCHOR_SIZE / ratio_roots, ANCHOR_SIZE * ratio_roots], -1)
        self.register_buffer("anchors", anchors.flatten(0, 2), persistent=False)

    def run_head(self, search_features: Tensor, exemplar_features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the anchors' (N, A) logits and (N, A, 4) box deltas."""
        map_size = len(self.cell_offsets)
        deltas = self.regress(search_features, exemplar_features, map_size)
        deltas = deltas.reshape(-1, 4, len(self.anchors)).transpose(1, 2)
        logits = self.classify(search_features, exemplar_features, map_size).flatten(1)
        return logits, deltas

    def encode_boxes(self, boxes: Tensor) -> Tensor:
        """Return the (N, A, 4) deltas from each anchor to (N, 4) `boxes`."""
        centers, sizes = self.anchors.split(2, 1)
        shifts = (boxes[:, None, :2] - centers) / sizes
        return torch.cat([shifts, (boxes[:, None, 2:] / sizes).log()], 2)

    def decode_boxes(self, deltas: Tensor) -> Tensor:
        """Return the (N, A, 4) boxes that result from applying `deltas` to the anchors."""
        centers, sizes = self.anchors.split(2, 1)
        shifts, log_scales = deltas.split(2, 2)
        return torch.cat([centers + shifts * sizes, sizes * log_scales.clamp(-3, 3).exp()], 2)

    def match_exemplars(self, crops: Tensor, exemplars: Tensor) -> tuple[Tensor, Tensor]:
        """Exported: return each anchor's logit, and its box relative to the crop's center."""
        logits, deltas = self.run_head(self.embed_crops(crops), exemplars)
        return logits, self.decode_boxes(deltas)

    def losses(self, clips: Clips) -> dict[str, Tensor]:
        pairs = self.embed_pairs(clips)
        logits, deltas = self.run_head(pairs.search_features, pairs.exemplar_features)
        anchor_iou, _ = compute_iou_and_giou(self.anchors, pairs.boxes[:, None])
        is_visible = pairs.visibility > VISIBLE_THRESHOLD
        is_absent = pairs.visibility < ABSENT_THRESHOLD
        # If no anchor reaches the threshold, those with nearly the highest IoU are the positives.
        thresholds = (0.9 * anchor_iou.amax(1, keepdim=True)).clamp_max(POSITIVE_IOU_THRESHOLD)
        is_positive = (anchor_iou > thresholds) & is_visible[:, None]
        is_negative = ((anchor_iou < NEGATIVE_IOU_THRESHOLD) & ~is_positive) | is_absent[:, None]

        box_losses = functional.smooth_l1_loss(
            deltas, self.encode_boxes(pairs.boxes), reduction="none", beta=0.05
        ).sum(2)
        is_regressed = is_positive | ((anchor_iou > REGRESSION_IOU_THRESHOLD) & is_visible[:, None])

        proposals = self.decode_boxes(deltas.detach())
        proposal_iou, _ = compute_iou_and_giou(proposals, pairs.boxes[:, None])
        top_iou = proposal_iou.gather(1, logits.argmax(1, keepdim=True))[:, 0]
        return {
            "logistic": compute_balanced_logistic_loss(logits, is_positive, is_negative),
            "box": (box_losses * is_regressed).sum() / is_regressed.sum().clamp_min(1),
            "_iou": (top_iou * is_visible).sum() / is_visible.sum().clamp_min(1),
        }
