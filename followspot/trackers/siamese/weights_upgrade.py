"""Upgrades older SiamFC weights files, which match exemplars against search-size crops only.

The scale search matches crops of the exemplar's size, whose response is a single cell. That value
is also the center cell of the response to the surrounding search crop. The missing graph is
emulated in this way, since rewriting a graph would make `onnx` a run-time dependency.
"""

from collections.abc import Sequence

from followspot.frame import Floats
from followspot.trackers.inference.engine import Engine, InferenceRequest
from followspot.trackers.siamese.geometry import EXEMPLAR_SIZE, SEARCH_SIZE

_EMULATED_GRAPH = ("match_exemplars", EXEMPLAR_SIZE)


def upgrade_engine(engine: Engine) -> Engine:
    """Return an engine that has every graph of a current SiamFC weights file."""
    return engine if engine.has_graph(*_EMULATED_GRAPH) else _UpgradedEngine(engine)


class _UpgradedEngine(Engine):
    """Emulates `_EMULATED_GRAPH`, and delegates everything else to another engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def has_graph(self, method: str, crop_size: int) -> bool:
        return (method, crop_size) == _EMULATED_GRAPH or self._engine.has_graph(method, crop_size)

    def prepare(self) -> None:
        self._engine.prepare()

    def run_on_arrays(self, method: str, *inputs: Floats) -> list[Floats]:
        return self._engine.run_on_arrays(method, *inputs)

    def run_requests(self, requests: Sequence[InferenceRequest]) -> list[list[Floats]]:
        return [self._run_request(request) for request in requests]

    def _run_request(self, request: InferenceRequest) -> list[Floats]:
        if (request.method, request.crop_size) != _EMULATED_GRAPH:
            return self._engine.run_requests([request])[0]
        search_windows = [
            window._replace(side=window.side * SEARCH_SIZE / EXEMPLAR_SIZE)
            for window in request.windows
        ]
        responses = self._engine.run_on_windows(
            request.method, search_windows, SEARCH_SIZE, *request.inputs
        )
        center = responses[0].shape[-1] // 2
        return [response[:, center, center, None, None] for response in responses]
