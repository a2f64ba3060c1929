"""The `longterm` network's training settings and exported methods.

Crops are (N, 3, size, size) RGB in 0..255. Boxes are center and size, in crop pixels.
"""

from typing import ClassVar

import torch
from torch import Tensor

from followspot.trackers.longterm.architecture import (
    TEMPLATE_CELL_COUNT,
    LongTermArchitecture,
    select_peaks,
)
from followspot.trackers.longterm.losses import compute_losses
from followspot.trackers.longterm.signature import SignatureNetwork
from followspot.trackers.network import Network
from followspot.trackers.nn.clips import Clips, Framing
from followspot.trackers.nn.features import normalize_l2, pool_box_features
from followspot.trackers.nn.geometry import (
    CHANNELS,
    CROP_SIZE,
    NARROW_SEARCH_SIZE,
    SCAN_TILE_SIZE,
    STRIDE,
    TARGET_SIZE,
    WIDE_SEARCH_SIZE,
)
from followspot.trackers.nn.imagenet import MOBILENET

SIGNATURE_FRACTION = 0.6
"""Of the similarity between two descriptors. The rest comes from their embeddings."""
FINE_TUNING_RATE = 8e-4
FROZEN_BACKBONE_MODULES = ("conv_stem", "bn1", "blocks.0", "blocks.1")


class LongTermNetwork(LongTermArchitecture, Network):
    """The trainable and exportable form of `LongTermArchitecture`."""

    learning_rate = 4e-3
    backbone_rate = 1e-3
    clips_per_step: ClassVar[dict[str, int]] = {"cpu": 8, "cuda": 64}

    imagenet = MOBILENET
    framing = Framing(
        CROP_SIZE,
        TARGET_SIZE,
        max_shift=CROP_SIZE / 2 - 0.6 * TARGET_SIZE,
        far_fraction=0.4,
        real_fraction=0.5,
    )

    def __init__(self, fusion: bool = True, signature: bool = False) -> None:
        """`signature` adds the color signature, which `train-scorer` trains and `losses` omits."""
        super().__init__(fusion)
        self.signature = SignatureNetwork() if signature else None

    def prepare_fine_tuning(self) -> None:
        """Lower the rates, and freeze the first stages and the batch norms' statistics."""
        self.learning_rate = FINE_TUNING_RATE
        self.backbone_rate = FINE_TUNING_RATE / 2
        self.freeze_for_fine_tuning(map(self.backbone.get_submodule, FROZEN_BACKBONE_MODULES))

    def losses(self, clips: Clips) -> dict[str, Tensor]:
        return compute_losses(self, clips)

    def graphs(self) -> list[tuple[str, tuple[Tensor, ...]]]:
        def create_crops(size: int) -> Tensor:
            return torch.rand(2, 3, size, size)

        templates = torch.rand(2, TEMPLATE_CELL_COUNT, CHANNELS)
        graphs: list[tuple[str, tuple[Tensor, ...]]] = [
            ("describe_boxes", (create_crops(CROP_SIZE), torch.rand(2, 1, 4))),
            ("scan_tiles", (create_crops(SCAN_TILE_SIZE),)),
        ]
        for size in (NARROW_SEARCH_SIZE, WIDE_SEARCH_SIZE):
            inputs = (create_crops(size), templates, torch.rand(2, (size // STRIDE) ** 2))
            graphs.append(("search_candidates", inputs))
        return graphs

    def describe_boxes(self, crops: Tensor, boxes: Tensor) -> tuple[Tensor, ...]:
        """Return the fields of `AppearanceFeatures` for (N, K, 4) `boxes`."""
        return self._extract_appearance(crops, self.extract_features(crops), boxes)

    def search_candidates(
        self, crops: Tensor, templates: Tensor, position_prior: Tensor
    ) -> tuple[Tensor, ...]:
        """Return each crop's peaks, as `select_peaks` does, and their `AppearanceFeatures`."""
        features = self.extract_features(crops)
        peaks = select_peaks(self.compute_response(features, templates), position_prior)
        return peaks, *self._extract_appearance(crops, features, peaks[..., 2:])

    def scan_tiles(self, crops: Tensor) -> tuple[Tensor]:
        """Return (N, cells, QUERY_SIZE) unit embeddings, which serve every target's query."""
        embeddings = self.compute_redetection_map(self.extract_features(crops))
        return (normalize_l2(embeddings.permute(0, 2, 3, 1).flatten(1, 2)),)

    def _extract_appearance(
        self, crops: Tensor, features: Tensor, boxes: Tensor
    ) -> tuple[Tensor, ...]:
        templates = pool_box_features(features, boxes)
        descriptors, queries = self.embed_templates(templates)
        if self.signature:
            parts = [
                descriptors * (1 - SIGNATURE_FRACTION) ** 0.5,
                self.signature.describe_boxes(crops, boxes) * SIGNATURE_FRACTION**0.5,
            ]
            descriptors = torch.cat(parts, -1)
        return templates, descriptors, queries
