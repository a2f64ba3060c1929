"""SiamFC's head, the cross-correlation of exemplar and search features, on each backbone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from followspot.trackers.nn.clips import Clips
from followspot.trackers.nn.layers import build_conv_norm
from followspot.trackers.siamese.alexnet import AlexNet
from followspot.trackers.siamese.ciresnet import CIResNet
from followspot.trackers.siamese.geometry import EXEMPLAR_SIZE
from followspot.trackers.siamese.network import (
    ABSENT_THRESHOLD,
    NECK_CHANNELS,
    VISIBLE_THRESHOLD,
    SiameseNetwork,
    compute_balanced_logistic_loss,
)

POSITIVE_RADIUS = 12
"""Response cells within this distance of the target, in crop pixels, are positives."""
NEGATIVE_RADIUS = 16
"""Response cells beyond this distance are negatives."""
RESPONSE_SCALE_DIVISOR = 1000


class CorrelationNetwork(SiameseNetwork):
    """Produces a response map of logits by cross-correlation."""

    shift_kernel: Tensor
    """One-hot kernels that sum each exemplar cell's products at that cell's offset."""

    def __init__(self, backbone: AlexNet | CIResNet) -> None:
        super().__init__(backbone, scale_sigma=0.06)
        # SiamFC's "adjust" layer, which maps correlations to logits.
        self.adjust = nn.BatchNorm2d(1)
        self.adjust.weight = nn.Parameter(torch.tensor([2.0]))
        self.adjust.bias = nn.Parameter(torch.tensor([-2.5]))
        with torch.no_grad():
            kernel_size = backbone.eval()(torch.zeros(1, 3, EXEMPLAR_SIZE, EXEMPLAR_SIZE)).shape[-1]
        backbone.train()
        one_hot = torch.eye(kernel_size**2).view(1, -1, kernel_size, kernel_size)
        self.register_buffer("shift_kernel", one_hot / RESPONSE_SCALE_DIVISOR, persistent=False)

    def cross_correlate(self, search_features: Tensor, exemplar_features: Tensor) -> Tensor:
        """Return the (N, H, W) response maps.

        Every exemplar cell is multiplied by every search cell, and the products are summed at their
        offsets. Unlike a grouped convolution, this form exports to ONNX with any batch size.
        """
        products = exemplar_features.flatten(2).transpose(1, 2) @ search_features.flatten(2)
        map_size = int(search_features.shape[-1])
        products = products.reshape(-1, self.shift_kernel.shape[1], map_size, map_size)
        with torch.autocast(search_features.device.type, enabled=False):
            responses: Tensor = self.adjust(functional.conv2d(products.float(), self.shift_kernel))
        return responses[:, 0]

    def match_exemplars(self, crops: Tensor, *exemplars: Tensor) -> tuple[Tensor, ...]:
        """Exported: return the response maps of `crops` to each batch of `exemplars`."""
        search_features = self.embed_crops(crops)
        return tuple(self.cross_correlate(search_features, exemplar) for exemplar in exemplars)

    def graphs(self) -> list[tuple[str, tuple[Tensor, ...]]]:
        """Add the graph of the scale search, which matches crops of the exemplar's size."""
        graphs = super().graphs()
        example_inputs = dict(graphs)
        (exemplar_crops,) = example_inputs["embed_exemplars"]
        _, *exemplars = example_inputs["match_exemplars"]
        return [*graphs, ("match_exemplars", (exemplar_crops, *exemplars))]

    def losses(self, clips: Clips) -> dict[str, Tensor]:
        pairs = self.embed_pairs(clips)
        responses = self.cross_correlate(pairs.search_features, pairs.exemplar_features)
        dx, dy = (self.cell_offsets - pairs.boxes[:, :2, None]).unbind(1)
        distances = torch.hypot(dx[:, None], dy[:, :, None])
        is_visible = pairs.visibility > VISIBLE_THRESHOLD
        is_absent = pairs.visibility < ABSENT_THRESHOLD
        is_positive = (distances <= POSITIVE_RADIUS) & is_visible[:, None, None]
        is_negative = (distances > NEGATIVE_RADIUS) | is_absent[:, None, None]
        peak_indices = responses.flatten(1).argmax(1, keepdim=True)
        is_hit = is_positive.flatten(1).gather(1, peak_indices)
        return {
            "logistic": compute_balanced_logistic_loss(responses, is_positive, is_negative),
            "_hit": is_hit.sum() / is_visible.sum().clamp_min(1),
        }


class SiamFCNetwork(CorrelationNetwork):
    """The network of `siamfc`."""

    backbone_rate = 2e-3

    def __init__(self) -> None:
        super().__init__(AlexNet(fusion=False))


class SiamFCMemoryNetwork(CorrelationNetwork):
    """The network of `siamfc-memory`. Its second exemplar is the mean of the memory."""

    backbone_rate = 2e-3
    exemplar_count = 2

    def __init__(self) -> None:
        super().__init__(AlexNet(fusion=True))


class SiamDWNetwork(CorrelationNetwork):
    """The network of `siamdw`."""

    backbone_rate = 5e-4

    def __init__(self, backbone: str = "ciresnet22", padded: bool = False) -> None:
        resnet = CIResNet(backbone, padded)
        super().__init__(resnet)
        # Rectified features cannot correlate negatively, so the neck is linear.
        self.neck = build_conv_norm(resnet.channels, NECK_CHANNELS)
