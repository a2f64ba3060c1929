"""Train `siamdw` briefly with each backbone, and with padded units, and print the losses.

python benchmarks/backbones.py packs/train.pack OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path
from typing import NamedTuple

import torch

from followspot.trackers.network import Network
from followspot.trackers.nn.clips import Clips
from followspot.trackers.nn.imagenet import RESNET
from followspot.trackers.siamese.fc_network import SiamDWNetwork
from followspot.trackers.training.export import export_weights
from followspot.trackers.training.loop import Budget, Trainer
from followspot.trackers.training.pack import read_pack
from followspot.trackers.training.sampler import Sampler


class Experiment(NamedTuple):
    """One training run."""

    backbone: str
    step_count: int
    is_padded: bool = False


EXPERIMENTS = [
    Experiment("ciresnet22", 120),
    Experiment("ciresnet22", 120, is_padded=True),
    Experiment("ciresnet16", 40),
    Experiment("ciresnet19", 40),
    Experiment("ciresinception22", 40),
    Experiment("ciresnext22", 40),
    Experiment("ciresnet43", 40),
]


@torch.no_grad()
def evaluate_network(network: Network, batches: list[Clips]) -> str:
    """Return the mean loss and peak accuracy on `batches`, as text.

    Batch normalization stays in training mode, so that the convergence of its running statistics
    does not count as learning.
    """
    terms = torch.tensor([list(network.losses(clips).values()) for clips in batches])
    loss, peak_accuracy = terms.mean(dim=0)
    return f"loss {loss:.3f}, peak on the target {peak_accuracy:.2f}"


def main(pack_path: Path, output_directory: Path) -> None:
    corpus, pretrained_weights = read_pack(pack_path)
    sampler = Sampler(corpus, SiamDWNetwork().framing, torch.device("cpu"))
    del corpus
    torch.manual_seed(1000)
    validation_batches = [sampler.sample_clips(4) for _ in range(8)]
    for experiment in EXPERIMENTS:
        torch.manual_seed(0)
        options = {"backbone": experiment.backbone, "padded": experiment.is_padded}
        network = SiamDWNetwork(**options).train()
        network.load_backbone_arrays(pretrained_weights[RESNET])
        name = f"{experiment.backbone}-padded" if experiment.is_padded else experiment.backbone
        initial_result = evaluate_network(network, validation_batches)
        checkpoint_path = output_directory / f"{name}.checkpoint"
        trainer = Trainer(network, sampler, checkpoint_path, experiment.backbone)
        trainer.train(Budget(steps=experiment.step_count), lambda *_: None)
        weights = export_weights(network, "siamdw", options, sampler)
        weights.write(output_directory / f"{name}.safetensors")
        final_result = evaluate_network(network, validation_batches)
        print(
            f"{name}: {initial_result}; after {experiment.step_count} steps, {final_result}",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
