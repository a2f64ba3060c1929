"""`followspot train`: reads the data, trains a network and writes its weights file."""

import inspect
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from followspot import plugins
from followspot.errors import InputError
from followspot.io.paths import check_writable
from followspot.trackers import registry
from followspot.trackers.datasets import OpenVideo
from followspot.trackers.inference.loading import TRAINED_DIRECTORY, read_weights
from followspot.trackers.inference.weights import Weights
from followspot.trackers.network import Network
from followspot.trackers.nn.imagenet import download_backbone
from followspot.trackers.settings import Settings
from followspot.trackers.training.corpus import read_corpus
from followspot.trackers.training.export import export_weights
from followspot.trackers.training.loop import Budget, ProgressCallback, Trainer
from followspot.trackers.training.pack import read_pack
from followspot.trackers.training.sampler import Sampler


def train_tracker(
    tracker: str,
    data_paths: Sequence[Path],
    output_path: Path,
    budget: Budget,
    *,
    device: str,
    options: dict[str, Any],
    start_from: Path | None,
    open_video: OpenVideo,
    report: ProgressCallback,
) -> None:
    """Train `tracker` until `budget` is used, and write its weights to `output_path`.

    `data_paths` is directories, or one pack. A checkpoint beside `output_path` lets the same call
    resume.
    """
    check_writable(output_path)
    network_class: type[Network] = registry.get_entry(tracker).import_network_class()
    initial_weights = _read_initial_weights(tracker, network_class.backbone_tracker, start_from)
    if initial_weights and initial_weights.tracker == tracker:
        options = initial_weights.options | options
    _validate_options(tracker, network_class, options)
    torch.manual_seed(0)
    network = network_class(**options)

    if len(data_paths) == 1 and data_paths[0].is_file():
        corpus, backbones = read_pack(data_paths[0])
    else:
        corpus = read_corpus(data_paths, open_video)
        backbones = {}

    scorer = {}
    checkpoint_path = output_path.with_name(output_path.name + ".checkpoint")
    if initial_weights and initial_weights.tracker == tracker:
        network.load_arrays(initial_weights.tensors)
        network.prepare_fine_tuning()
        scorer = initial_weights.scorer
    elif initial_weights:
        network.load_backbone_arrays(initial_weights.tensors)
    elif network.imagenet and not checkpoint_path.exists():
        network.load_backbone_arrays(
            backbones.get(network.imagenet) or download_backbone(network.imagenet)
        )

    run_signature = json.dumps(
        [tracker, options, len(corpus.masked_images), len(corpus.video_crops.tiles)]
    )
    sampler = Sampler(corpus, network.framing, torch.device(device))
    # The sampler has what it needs, so release the rest of the host memory.
    del corpus
    Trainer(network, sampler, checkpoint_path, run_signature).train(budget, report)
    weights = export_weights(network, tracker, options, sampler)
    replace(weights, scorer=scorer).write(output_path)


def _read_initial_weights(
    tracker: str, backbone_tracker: str | None, path: Path | None
) -> Weights | None:
    """Return the weights at `path`, or else those shipped for `backbone_tracker`, if any.

    A `path` that is a tracker's name, and not a file, stands for that tracker's shipped weights.
    """
    if path:
        if str(path) in plugins.list_plugins("trackers") and not path.is_file():
            path = TRAINED_DIRECTORY / f"{path}.safetensors"
        return Weights.read(path, *filter(None, (tracker, backbone_tracker)))
    if backbone_tracker:
        return read_weights(Settings(backbone_tracker))
    return None


def _validate_options(tracker: str, network_class: type[Network], options: dict[str, Any]) -> None:
    """Raise InputError unless each option is a constructor parameter, of its default's type."""
    parameters = inspect.signature(network_class).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    for name, value in options.items():
        if name not in defaults or type(value) is not type(defaults[name]):
            listing = ", ".join(f"{key}={json.dumps(default)}" for key, default in defaults.items())
            raise InputError(f"{tracker} has no option {name}={value}; its defaults are {listing}")
