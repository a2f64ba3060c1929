"""The training loop, with every tracker's network."""

import numpy as np
import pytest
import torch

from followspot import plugins
from followspot.trackers import registry
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.settings import Settings
from followspot.trackers.training.loop import Budget, Trainer
from followspot.trackers.training.sampler import Sampler


@pytest.mark.parametrize("tracker", plugins.list_plugins("trackers"))
def test_training_reduces_the_loss_on_a_fixed_batch(corpus, tmp_path, tracker):
    torch.manual_seed(0)
    network = registry.get_entry(tracker).import_network_class()().train()
    sampler = Sampler(corpus, network.framing, torch.device("cpu"))
    batch = sampler.sample_clips(1 if tracker.startswith("siam") else 3)
    sampler.sample_clips = lambda _: batch

    def compute_loss():
        torch.manual_seed(1)
        with torch.no_grad():
            terms = network.losses(batch)
        return sum(term for name, term in terms.items() if not name.startswith("_"))

    initial_loss = compute_loss()
    budget = Budget(steps=15 if network.backbone_tracker else 3)
    Trainer(network, sampler, tmp_path / "checkpoint", "").train(budget, lambda *_: None)
    assert compute_loss() < 0.9 * initial_loss


@pytest.mark.parametrize("tracker", ["siamdw", "mdnet"])
def test_only_trainable_batch_norms_update_their_statistics(tracker):
    network = registry.get_entry(tracker).import_network_class()().train()
    modes = {
        (module.weight.requires_grad, module.training)
        for module in network.modules()
        if isinstance(module, torch.nn.BatchNorm2d)
    }
    assert modes == {(True, True), (False, False)}


@pytest.mark.parametrize("tracker", ["longterm", "siamfc-memory", "siamdw"])
def test_fine_tuning_keeps_the_first_layer_and_all_statistics(corpus, tmp_path, tracker):
    torch.manual_seed(0)
    weights = read_weights(Settings(tracker))
    network = registry.get_entry(tracker).import_network_class()(**weights.options)
    network.load_arrays(weights.tensors)
    network.prepare_fine_tuning()
    sampler = Sampler(corpus, network.framing, torch.device("cpu"))
    batch = sampler.sample_clips(2 if tracker == "longterm" else 1)
    sampler.sample_clips = lambda _: batch

    Trainer(network, sampler, tmp_path / "checkpoint", "").train(Budget(steps=1), lambda *_: None)

    changed_names = {
        name
        for name, tensor in network.state_dict().items()
        if not np.array_equal(tensor, weights.tensors[name])
    }
    parameter_names = [name for name, _ in network.named_parameters()]
    assert changed_names < set(parameter_names)
    first_name, *other_names = (name for name in parameter_names if name.startswith("backbone."))
    assert first_name not in changed_names
    assert changed_names.intersection(other_names)
