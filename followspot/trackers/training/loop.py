"""The training loop: a budget of time or steps, a cosine schedule, and checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from followspot.errors import InputError, RunError
from followspot.io.atomic import write_atomically
from followspot.trackers.inference.cuda_graph import capture_cuda_graph
from followspot.trackers.network import Network
from followspot.trackers.training.sampler import Sampler

WARMUP_FRACTION = 0.02
WEIGHT_DECAY = 0.03
MAX_GRADIENT_NORM = 5.0
CHECKPOINT_INTERVAL_SECONDS = 30
REPORT_INTERVAL_SECONDS = 1

ProgressCallback = Callable[[float, int, dict[str, float]], None]
"""Receives the fraction of the budget used, the step count and the recent mean of each loss."""


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit is reached first."""

    minutes: float = math.inf
    steps: float = math.inf

    def compute_progress(self, elapsed_seconds: float, step_count: int) -> float:
        """Return the fraction of the budget that has been used."""
        return max(elapsed_seconds / 60 / self.minutes, step_count / self.steps)


class Trainer:
    """Optimizes a network, resuming from `checkpoint_path` if that file exists.

    `run_signature` describes the settings that must be unchanged for a checkpoint to be resumed.
    """

    def __init__(
        self, network: Network, sampler: Sampler, checkpoint_path: Path, run_signature: str
    ) -> None:
        self._device = sampler.device
        self._is_cuda = self._device.type == "cuda"
        self._network = network.to(self._device).to(memory_format=torch.channels_last).train()
        self._sampler = sampler
        self._checkpoint_path = checkpoint_path
        self._run_signature = run_signature
        self._step_count = 0
        self._elapsed_seconds = 0.0
        self._optimizer = _build_optimizer(network)
        if checkpoint_path.exists():
            self._load_checkpoint()
        # A captured CUDA graph can follow the schedule only if the learning rate is a tensor.
        for group in self._optimizer.param_groups:
            group.update(lr=torch.zeros((), device=self._device), capturable=self._is_cuda)

    def train(self, budget: Budget, report: ProgressCallback) -> None:
        """Run the remaining stages. Write a checkpoint at the end, and on KeyboardInterrupt."""
        try:
            for stage, (start, end) in enumerate(pairwise((0, *self._network.stage_ends))):
                self._network.stage = stage
                if self._compute_progress(budget) < end:
                    self._train_stage(budget, start, end, report)
        except KeyboardInterrupt:
            self._save_checkpoint()
            raise
        self._save_checkpoint()

    def _compute_progress(self, budget: Budget) -> float:
        return budget.compute_progress(self._elapsed_seconds, self._step_count)

    def _train_stage(
        self, budget: Budget, start: float, end: float, report: ProgressCallback
    ) -> None:
        """Train with one cosine schedule between the budget fractions `start` and `end`."""
        torch.manual_seed(self._step_count)
        # Capturing a graph runs steps, which must not change the parameters.
        self._scale_learning_rates(0)
        run_step: Callable[[], dict[str, Tensor]] = self._run_step
        if self._is_cuda:
            run_step = capture_cuda_graph(self._run_step, self._optimizer.zero_grad)
        start_time = time.monotonic() - self._elapsed_seconds
        last_checkpoint_seconds = self._elapsed_seconds
        last_report_seconds = self._elapsed_seconds
        recent_losses = []
        while (progress := self._compute_progress(budget)) < end:
            self._scale_learning_rates(_compute_rate_factor((progress - start) / (end - start)))
            losses = run_step()
            recent_losses.append(torch.stack(list(losses.values())).tolist())
            if not math.isfinite(sum(recent_losses[-1])):
                raise RunError(f"training diverged at step {self._step_count}")
            self._step_count += 1
            self._elapsed_seconds = time.monotonic() - start_time
            if self._elapsed_seconds - last_report_seconds > REPORT_INTERVAL_SECONDS:
                means = torch.tensor(recent_losses).mean(0).tolist()
                report(progress, self._step_count, dict(zip(losses, means, strict=True)))
                last_report_seconds = self._elapsed_seconds
                recent_losses = []
            if self._elapsed_seconds - last_checkpoint_seconds > CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint()
                last_checkpoint_seconds = self._elapsed_seconds

    def _scale_learning_rates(self, factor: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"].fill_(group["peak"] * factor)

    def _run_step(self) -> dict[str, Tensor]:
        """Update the parameters on one batch, and return its losses and metrics."""
        device_type = self._device.type
        with torch.no_grad():
            clips = self._sampler.sample_clips(self._network.clips_per_step[device_type])
        with torch.autocast(
            device_type, torch.bfloat16, enabled=self._is_cuda, cache_enabled=False
        ):
            terms = self._network.losses(clips)
        # A name with a leading underscore marks a metric, which is only reported.
        loss = torch.stack([term for name, term in terms.items() if not name.startswith("_")]).sum()
        self._optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        self._optimizer.step()
        return {name.lstrip("_"): term.detach() for name, term in terms.items()}

    def _save_checkpoint(self) -> None:
        # These keys, and "peak" in the parameter groups, are stored names.
        state = {
            "run": self._run_signature,
            "steps": self._step_count,
            "seconds": self._elapsed_seconds,
            "network": self._network.state_dict(),
            "optimiser": self._optimizer.state_dict(),
        }
        with write_atomically(self._checkpoint_path) as path, path.open("wb") as file:
            torch.save(state, file)

    def _load_checkpoint(self) -> None:
        state: dict[str, Any] = torch.load(self._checkpoint_path, self._device, weights_only=True)
        if state["run"] != self._run_signature:
            raise InputError(
                f"{self._checkpoint_path}: belongs to another run ({state['run']}); "
                "delete it, or choose another output"
            )
        self._step_count = state["steps"]
        self._elapsed_seconds = state["seconds"]
        self._network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimiser"])


def _build_optimizer(network: Network) -> torch.optim.AdamW:
    """Return AdamW with a parameter group for each peak learning rate and weight decay."""
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        peak_rate = network.backbone_rate if name.startswith("backbone.") else network.learning_rate
        weight_decay = WEIGHT_DECAY if parameter.ndim > 1 else 0.0
        groups.setdefault((peak_rate, weight_decay), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "peak": peak_rate, "weight_decay": weight_decay}
            for (peak_rate, weight_decay), parameters in groups.items()
        ],
        betas=(0.9, 0.99),
        fused=True,
    )


def _compute_rate_factor(stage_progress: float) -> float:
    """Return the fraction of the peak learning rate: a linear warmup, times a cosine decay."""
    warmup = min(1, 0.01 + stage_progress / WARMUP_FRACTION)
    return warmup * (1 + math.cos(math.pi * stage_progress)) / 2
