"""A weights file: fp16 tensors, and the ONNX graphs that refer to them by name, in safetensors."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from followspot.errors import InputError
from followspot.io.atomic import write_atomically
from followspot.trackers.inference.graph_names import STORED_METHOD_NAMES

FORMAT_VERSION = "1"
_GRAPH_KEY_PREFIX = "onnx:"
_SCORER_KEY_PREFIX = "scorer:"


def get_graph_name(method: str, crop_size: int) -> str:
    """Return the key in `Weights.graphs` of the Python `method`, for crops of `crop_size`."""
    return f"{STORED_METHOD_NAMES.get(method, method)}@{crop_size}"


@dataclass(frozen=True)
class Weights:
    """The contents of a weights file."""

    tracker: str
    options: dict[str, Any]
    """The keyword arguments of the network's constructor."""
    tensors: dict[str, NDArray[Any]]
    """The network's state dict."""
    graphs: dict[str, bytes]
    """Serialized ONNX models, by `get_graph_name`."""
    scorer: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The parameters of `longterm`'s candidate scorer, if one was trained for this network."""

    @classmethod
    def read(cls, path: Path, *allowed_trackers: str) -> "Weights":
        """Read `path`, with floats as float32. Raise InputError if it is for another tracker."""
        try:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                arrays = {key: file.get_tensor(key) for key in list(file.keys())}
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path}: cannot be read as weights: {error}") from None
        if metadata.get("followspot") != FORMAT_VERSION:
            raise InputError(f"{path}: is not a followspot weights file of format {FORMAT_VERSION}")
        tracker = metadata["tracker"]
        if tracker not in allowed_trackers:
            expected = " or ".join(allowed_trackers)
            raise InputError(f"{path}: holds weights for {tracker}, not {expected}")
        tensors = {}
        graphs = {}
        scorer = {}
        for key, array in arrays.items():
            if key.startswith(_GRAPH_KEY_PREFIX):
                graphs[key.removeprefix(_GRAPH_KEY_PREFIX)] = array.tobytes()
            elif key.startswith(_SCORER_KEY_PREFIX):
                scorer[key.removeprefix(_SCORER_KEY_PREFIX)] = array
            else:
                tensors[key] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return cls(tracker, json.loads(metadata["options"]), tensors, graphs, scorer)

    def write(self, path: Path) -> None:
        """Write the file atomically."""
        # Vectors stay fp32: they are small, and a batch norm's variance can exceed fp16's range.
        arrays = {
            key: array.astype(np.float16, order="C") if array.ndim > 1 else array
            for key, array in self.tensors.items()
        }
        for name, graph in self.graphs.items():
            arrays[_GRAPH_KEY_PREFIX + name] = np.frombuffer(graph, np.uint8)
        for name, array in self.scorer.items():
            arrays[_SCORER_KEY_PREFIX + name] = array
        metadata = {
            "followspot": FORMAT_VERSION,
            "tracker": self.tracker,
            "options": json.dumps(self.options),
        }
        with write_atomically(path) as partial_path:
            partial_path.write_bytes(save(arrays, metadata))
