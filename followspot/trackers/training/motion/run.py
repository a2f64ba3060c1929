"""`followspot train motion`: trains the network on a CPU, and writes its weights file."""

import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from followspot.errors import InputError
from followspot.io.atomic import write_atomically
from followspot.trackers.inference.weights import Weights
from followspot.trackers.training.export import export_method
from followspot.trackers.training.loop import (
    CHECKPOINT_INTERVAL_SECONDS,
    WARMUP_FRACTION,
    Budget,
    ProgressCallback,
)
from followspot.trackers.training.motion.assets import Assets
from followspot.trackers.training.motion.canvas import SIDE
from followspot.trackers.training.motion.losses import compute_losses
from followspot.trackers.training.motion.network import MotionNetwork
from followspot.trackers.training.motion.optimizer import HybridOptimizer
from followspot.trackers.training.motion.scenes import Sample, generate_sample

NEW_SAMPLES_PER_STEP = 8
ECHO_DELAY_STEPS = 30
"""Each sample is used again, mirrored, this much later: it costs as much to make as to learn."""
DECAY_FRACTION = 0.7
"""The learning rate falls linearly to zero over this last fraction of the budget."""
_RUN_SIGNATURE = "motion"


def train_motion_network(
    assets: Assets, output_path: Path, budget: Budget, report: ProgressCallback
) -> None:
    """Train until `budget` is used. A checkpoint beside `output_path` lets the same call resume."""
    torch.manual_seed(0)
    network = MotionNetwork().to(memory_format=torch.channels_last)
    checkpoint_path = output_path.with_name(output_path.name + ".checkpoint")
    step_count = 0
    elapsed_seconds = 0.0
    if checkpoint_path.exists():
        state = torch.load(checkpoint_path, weights_only=True)
        if state["run"] != _RUN_SIGNATURE:
            raise InputError(
                f"{checkpoint_path}: belongs to another run ({state['run']}); "
                "delete it, or choose another output"
            )
        network.load_state_dict(state["network"])
        step_count = state["steps"]
        elapsed_seconds = state["seconds"]

    def save_checkpoint() -> None:
        state = {
            "run": _RUN_SIGNATURE,
            "steps": step_count,
            "seconds": elapsed_seconds,
            "network": network.state_dict(),
        }
        with write_atomically(checkpoint_path) as path, path.open("wb") as file:
            torch.save(state, file)

    optimizer = HybridOptimizer(network)
    batches = _generate_batches(assets, np.random.default_rng(step_count))
    start_time = time.monotonic() - elapsed_seconds
    checkpoint_seconds = elapsed_seconds
    try:
        while (progress := budget.compute_progress(elapsed_seconds, step_count)) < 1:
            losses = compute_losses(network, next(batches))
            rate_factor = min(0.1 + progress / WARMUP_FRACTION, 1, (1 - progress) / DECAY_FRACTION)
            optimizer.minimize_loss(torch.stack(list(losses.values())).sum(), rate_factor)
            step_count += 1
            elapsed_seconds = time.monotonic() - start_time
            report(progress, step_count, {name: loss.item() for name, loss in losses.items()})
            if elapsed_seconds - checkpoint_seconds > CHECKPOINT_INTERVAL_SECONDS:
                save_checkpoint()
                checkpoint_seconds = elapsed_seconds
    finally:
        save_checkpoint()
    export_motion_weights(network).write(output_path)


def export_motion_weights(network: MotionNetwork) -> Weights:
    """Return the tensors of `network`, and its graph for any image size."""
    network = network.to(memory_format=torch.contiguous_format).eval()
    tensors = {name: value.numpy() for name, value in network.state_dict().items()}
    model = export_method(network, "forward", (torch.zeros(2, 9, SIDE, SIDE),), tensors)
    # No operator in the graph depends on the example's size, so only the declarations change.
    for value in (*model.graph.input, *model.graph.output):
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim[2:]):
            dimension.dim_param = f"{value.name}_side{axis}"
    return Weights("motion", {}, tensors, {"forward": model.SerializeToString()})


def _generate_batches(assets: Assets, rng: Generator) -> Iterator[list[Sample]]:
    recent_batches: deque[list[Sample]] = deque(maxlen=ECHO_DELAY_STEPS)
    while True:
        samples = [generate_sample(assets, rng) for _ in range(NEW_SAMPLES_PER_STEP)]
        recent_batches.append(samples)
        yield [*samples, *map(_mirror_sample, recent_batches[0])]


def _mirror_sample(sample: Sample) -> Sample:
    boxes = sample.boxes.copy()
    boxes[:, [0, 2]] = SIDE - sample.boxes[:, [2, 0]]
    return sample._replace(
        images=sample.images[:, ::-1], boxes=boxes, foreground=sample.foreground[:, ::-1].copy()
    )
