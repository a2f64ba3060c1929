"""Runs a network's exported graphs on the CPU, without torch."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from followspot.frame import Floats
from followspot.trackers.crop import crop
from followspot.trackers.inference.engine import Engine, InferenceRequest
from followspot.trackers.inference.weights import Weights, get_graph_name

# ONNX Runtime reads this at import. Without it, it sends telemetry over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

MAX_BATCH_PIXELS_PER_THREAD = 8 * 128 * 128
"""The activations of a larger batch do not fit in the CPU cache."""
_LOG_ERRORS_ONLY = 3


class OnnxEngine(Engine):
    """Has one session for each graph, which it opens on first use."""

    def __init__(self, weights: Weights, thread_count: int) -> None:
        super().__init__(weights)
        self._weights = weights
        self._thread_count = thread_count
        self._sessions: dict[str, onnxruntime.InferenceSession] = {}

    def prepare(self) -> None:
        for graph_name in self._weights.graphs:
            self._get_session(graph_name)

    def run_requests(self, requests: Sequence[InferenceRequest]) -> list[list[Floats]]:
        return [self._run_request(request) for request in requests]

    def run_on_arrays(self, method: str, *inputs: Floats) -> list[Floats]:
        session = self._get_session(get_graph_name(method, inputs[0].shape[-1]))
        named_inputs = {f"input{index}": array for index, array in enumerate(inputs)}
        outputs: list[Floats] = session.run(None, named_inputs)
        return outputs

    def _run_request(self, request: InferenceRequest) -> list[Floats]:
        batch_outputs = []
        for batch in request.split_batches(MAX_BATCH_PIXELS_PER_THREAD * self._thread_count):
            channels_first = crop(batch.windows, batch.crop_size).transpose(0, 3, 1, 2)
            crops = channels_first.astype(np.float32, order="C")
            batch_outputs.append(self.run_on_arrays(batch.method, crops, *batch.inputs))
        if len(batch_outputs) == 1:
            return batch_outputs[0]
        return [np.concatenate(arrays) for arrays in zip(*batch_outputs, strict=True)]

    def _get_session(self, graph_name: str) -> onnxruntime.InferenceSession:
        if graph_name not in self._sessions:
            self._sessions[graph_name] = open_session(
                self._weights.graphs[graph_name], self._weights.tensors, self._thread_count
            )
        return self._sessions[graph_name]


def open_session(
    graph: bytes, tensors: Mapping[str, Floats], threads: int
) -> onnxruntime.InferenceSession:
    """Return a CPU session for a serialized `graph` whose external initializers are `tensors`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _LOG_ERRORS_ONLY
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Each initializer gives its tensor's name as the external file that holds its data.
    buffers = [array.tobytes() for array in tensors.values()]
    options.add_external_initializers_from_files_in_memory(
        list(tensors), buffers, [len(buffer) for buffer in buffers]
    )
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
