"""SAMDNet's attention modules."""

import torch

from followspot.trackers.online.mdnet_network import MDNetwork, SAMDNetwork


@torch.no_grad()
def test_attention_is_the_identity_until_alpha_or_beta_is_learned():
    torch.manual_seed(0)
    mdnet = MDNetwork().eval()
    samdnet = SAMDNetwork().eval()
    samdnet.load_state_dict(mdnet.state_dict(), strict=False)
    crops = 255 * torch.rand(2, 3, 96, 96)
    (mdnet_features,) = mdnet.embed_search_crops(crops)
    assert torch.equal(samdnet.embed_search_crops(crops)[0], mdnet_features)
    for gain in (samdnet.spatial.alpha, samdnet.channel.beta):
        gain += 1
        assert not torch.allclose(mdnet_features, samdnet.embed_search_crops(crops)[0])
        gain -= 1
