"""The interface through which a model runs its network's exported methods."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from followspot.frame import Floats
from followspot.trackers.crop import Window
from followspot.trackers.inference.weights import Weights, get_graph_name


class InferenceRequest(NamedTuple):
    """A batched call of `method`, whose first argument is the crops of `windows`."""

    method: str
    windows: Sequence[Window]
    crop_size: int
    inputs: Sequence[Floats] = ()
    """The other arguments, each with one row for each window.

    If the first is on the engine's device, as `Engine.array_prototype` is, the outputs stay there.
    """

    def split_batches(self, max_pixels: int) -> Iterator["InferenceRequest"]:
        """Yield consecutive parts that have at most `max_pixels` crop pixels, or a single crop."""
        batch_size = max(1, max_pixels // self.crop_size**2)
        for start in range(0, len(self.windows), batch_size):
            rows = slice(start, start + batch_size)
            inputs = [array[rows] for array in self.inputs]
            yield InferenceRequest(self.method, self.windows[rows], self.crop_size, inputs)


class Engine(ABC):
    """Runs one network. A `method` is the Python name of one that `Network.graphs` lists."""

    array_prototype: Any = None
    """NumPy's `like` argument for an array on the engine's device, or None for host memory."""

    def __init__(self, weights: Weights) -> None:
        self._graph_names = frozenset(weights.graphs)
        self.scorer_parameters = weights.scorer

    def has_graph(self, method: str, crop_size: int) -> bool:
        """Return whether the weights file has a graph of `method` for crops of `crop_size`."""
        return get_graph_name(method, crop_size) in self._graph_names

    @abstractmethod
    def prepare(self) -> None:
        """Do the lazy initialization that would otherwise delay the first frames."""

    @abstractmethod
    def run_requests(self, requests: Sequence[InferenceRequest]) -> list[list[Floats]]:
        """Return the outputs of each request. All of them share one GPU synchronization."""

    @abstractmethod
    def run_on_arrays(self, method: str, *inputs: Floats) -> list[Floats]:
        """Return the outputs of `method` for `inputs`, with no cropping."""

    def run_on_windows(
        self, method: str, windows: Sequence[Window], crop_size: int, *inputs: Floats
    ) -> list[Floats]:
        """Return the outputs of a single `InferenceRequest`."""
        return self.run_requests([InferenceRequest(method, windows, crop_size, inputs)])[0]
