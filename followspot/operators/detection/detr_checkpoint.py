"""Reads a DETR model as `transformers` saves it: `config.json` and `model.safetensors`."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from followspot.errors import InputError
from followspot.frame import Floats
from followspot.operators.detection.model_files import fetch_model_file

_REQUIRED_CONFIG = {
    "model_type": "detr",
    "activation_function": "relu",
    "position_embedding_type": "sine",
    "dilation": False,
}
_BACKBONE_PREFIX = re.compile(r"model\.backbone\.(?:conv_encoder\.)?model\.")
_TRANSFORMERS_RESNET_KEY = re.compile(
    r"(?:embedder\.embedder|encoder\.stages\.(?P<stage>\d)\.layers\.(?P<block>\d+)\."
    r"(?:shortcut|layer\.(?P<index>\d)))\.(?P<module>convolution|normalization)\.(?P<tensor>\w+)"
)


class DetrCheckpoint(NamedTuple):
    """A model's settings and tensors. Backbone tensors are named as in `timm`."""

    config: dict[str, Any]
    backbone_weights: dict[str, Floats]
    transformer_weights: dict[str, Floats]


def read_detr_checkpoint(model: str | Path) -> DetrCheckpoint:
    """Read `model`: a name on the hub (`str`) or a directory (`Path`)."""
    config = _read_config(model)
    try:
        tensors = load_file(fetch_model_file(model, "model.safetensors"))
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"{model}: cannot read model.safetensors: {error}") from None
    checkpoint = DetrCheckpoint(config, {}, {})
    for key, tensor in tensors.items():
        if tensor.dtype.kind == "i":
            continue
        weights = tensor.astype(np.float32, copy=False)
        if prefix := _BACKBONE_PREFIX.match(key):
            checkpoint.backbone_weights[_convert_backbone_key(key[prefix.end() :])] = weights
        else:
            # Version 5 of `transformers` renamed these modules.
            original_key = key.replace(".o_proj.", ".out_proj.").replace(".mlp.fc", ".fc")
            checkpoint.transformer_weights[original_key] = weights
    return checkpoint


def _read_config(model: str | Path) -> dict[str, Any]:
    path = fetch_model_file(model, "config.json")
    try:
        config = dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{model}: cannot read config.json: {error}") from None
    for key, allowed in _REQUIRED_CONFIG.items():
        if config.get(key, allowed) != allowed:
            raise InputError(f"{model}: its {key} is {config[key]!r:.80}; allowed: {allowed}")
    return config


def _convert_backbone_key(key: str) -> str:
    """Return the `timm` name of a tensor of a `transformers` ResNet. Other keys are unchanged."""
    match = _TRANSFORMERS_RESNET_KEY.fullmatch(key)
    if not match:
        return key
    is_convolution = match["module"] == "convolution"
    block = f"layer{int(match['stage']) + 1}.{match['block']}." if match["stage"] else ""
    if block and match["index"] is None:
        layer = "downsample.0" if is_convolution else "downsample.1"
    else:
        layer = f"{'conv' if is_convolution else 'bn'}{int(match['index'] or 0) + 1}"
    return f"{block}{layer}.{match['tensor']}"
