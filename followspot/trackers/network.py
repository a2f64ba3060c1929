"""The base class of trainable networks, which lets one training loop and one exporter serve all."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from followspot.trackers.nn.clips import Clips, Framing
from followspot.trackers.nn.imagenet import NamedArrays


class Network(nn.Module, ABC):
    """A tracker's torch module. Its weights file records its constructor's keyword arguments."""

    learning_rate: float
    backbone_rate: float
    """The learning rate of `backbone`."""
    clips_per_step: ClassVar[dict[str, int]]
    """The batch size for each device type."""

    backbone: nn.Module
    framing: Framing
    imagenet: str | None
    """The Hugging Face repository whose weights initialize `backbone`, if any."""
    backbone_tracker: str | None = None
    """The tracker whose trained layers initialize `backbone` instead, if any."""
    stage_ends: tuple[float, ...] = (1.0,)
    """The fraction of the training budget at which each stage ends."""
    stage = 0
    """The index of the current training stage."""
    quantized_modules: Mapping[str, str] = MappingProxyType({})
    """Maps an exported method to the submodule that its graph runs in int8."""
    _has_frozen_statistics = False

    @abstractmethod
    def losses(self, clips: Clips) -> dict[str, Tensor]:
        """Return the loss terms to sum. A name with a leading underscore is only logged."""

    @abstractmethod
    def graphs(self) -> list[tuple[str, tuple[Tensor, ...]]]:
        """Return the name and example inputs of each method to export, once for each crop size.

        An exported method takes batched tensors, with any RGB crops in 0..255 first, and returns
        a tuple of tensors.
        """

    def prepare_fine_tuning(self) -> None:
        """Adapt the network, which holds trained weights, to further training. Optional."""

    def freeze_for_fine_tuning(self, modules: Iterable[nn.Module]) -> None:
        """Freeze the parameters of `modules`, and the statistics of every batch norm.

        A CPU's batch is too small to estimate those statistics.
        """
        self._has_frozen_statistics = True
        for module in modules:
            module.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Set the training mode, except on frozen batch norms, whose statistics must not change."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and (
                self._has_frozen_statistics
                or any(not parameter.requires_grad for parameter in module.parameters())
            ):
                module.eval()
        return self

    def load_backbone_arrays(self, tensors: NamedArrays) -> None:
        """Initialize each tensor of `backbone` whose name and shape occur in `tensors`."""
        for name, tensor in self.backbone.state_dict().items():
            if name in tensors and tensors[name].shape == tensor.shape:
                tensor.copy_(torch.tensor(tensors[name]))

    def load_arrays(self, arrays: NamedArrays) -> None:
        """Load a complete state dict of NumPy arrays."""
        self.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
