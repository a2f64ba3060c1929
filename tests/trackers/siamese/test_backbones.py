"""The Siamese backbones have the papers' dimensions, and no feature depends on padding."""

from functools import partial
from typing import NamedTuple

import pytest
import torch

from followspot.trackers.siamese.alexnet import AlexNet
from followspot.trackers.siamese.ciresnet import CIResNet


class Dimensions(NamedTuple):
    exemplar_map_size: int
    receptive_field: int
    parameter_count: float


PAPER_TABLE = {
    "ciresnet16": Dimensions(7, 77, 1.304e6),
    "ciresnet19": Dimensions(6, 85, 1.374e6),
    "ciresnet22": Dimensions(5, 93, 1.445e6),
    "ciresinception22": Dimensions(5, 93, 1.695e6),
    "ciresnext22": Dimensions(5, 93, 1.417e6),
    "ciresnet43": Dimensions(6, 105, 1.010e6),
}


@pytest.mark.parametrize("name", PAPER_TABLE)
def test_dimensions_match_the_paper(name):
    expected = PAPER_TABLE[name]
    backbone = CIResNet(name, padded=False).double().eval()
    parameter_count = sum(parameter.numel() for parameter in backbone.parameters())
    assert parameter_count == pytest.approx(expected.parameter_count, rel=0.03)

    # NaN propagates to every feature whose receptive field contains it, for any weights.
    images = torch.zeros(2, 3, 127, 127, dtype=torch.double)
    images[0, :, :, expected.receptive_field] = torch.nan
    images[1, :, :, expected.receptive_field + 1] = torch.nan
    with torch.no_grad():
        features = backbone(images)
    assert features.shape[2:] == (expected.exemplar_map_size, expected.exemplar_map_size)
    assert features[:, 0, 0, 0].isnan().tolist() == [True, False]


@pytest.mark.parametrize(
    ("create_backbone", "is_padding_free"),
    [
        (partial(AlexNet, fusion=True), True),
        *[(partial(CIResNet, name, padded=False), True) for name in PAPER_TABLE],
        (partial(CIResNet, "ciresnet22", padded=True), False),
    ],
)
def test_cropping_commutes_with_a_padding_free_backbone(create_backbone, is_padding_free):
    torch.manual_seed(0)
    backbone = create_backbone().eval()
    image = torch.randn(1, 3, 159, 159)
    with torch.no_grad():
        image_features = backbone(image)
        crop_features = backbone(image[..., 16:143, 16:143])
    first_cell = 16 // backbone.stride
    cells = slice(first_cell, first_cell + crop_features.shape[-1])
    is_equal = torch.allclose(image_features[..., cells, cells], crop_features, atol=1e-5)
    assert is_equal == is_padding_free
