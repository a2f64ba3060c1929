"""Downloads the early layers of ImageNet classifiers, which initialize the backbones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from followspot.errors import RunError

NamedArrays = dict[str, NDArray[Any]]

MOBILENET = "timm/mobilenetv3_large_100.ra_in1k"
RESNET = "timm/resnet50.a1_in1k"
BACKBONE_LAYERS = {
    MOBILENET: ("conv_stem", "bn1", "blocks.0", "blocks.1", "blocks.2", "blocks.3"),
    RESNET: ("conv1", "bn1", "layer1", "layer2"),
}
"""For each repository on the Hugging Face hub, the name prefixes of the tensors that are used."""


def download_backbone(repository: str) -> NamedArrays:
    """Return the tensors of the used layers. Those with several dimensions are float16."""
    # Imported here, because training from a pack must work without this package.
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download(repository, "model.safetensors")
    except OSError as error:
        raise RunError(f"cannot download {repository} from the Hugging Face hub: {error}") from None
    with safe_open(path, "numpy") as file:
        names = [name for name in list(file.keys()) if name.startswith(BACKBONE_LAYERS[repository])]
        tensors = {name: file.get_tensor(name) for name in names}
    return {
        name: tensor.astype(np.float16) if tensor.ndim > 1 else tensor
        for name, tensor in tensors.items()
    }
