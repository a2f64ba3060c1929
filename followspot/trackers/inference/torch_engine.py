"""Runs a network's torch module, with its crops sampled on the same device."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from followspot.frame import Floats
from followspot.trackers import registry
from followspot.trackers.inference.cuda_graph import capture_cuda_graph
from followspot.trackers.inference.device_array import DeviceArray
from followspot.trackers.inference.device_crop import (
    allocate_host_buffer,
    crop_on_device,
    upload_array,
)
from followspot.trackers.inference.engine import Engine, InferenceRequest
from followspot.trackers.inference.weights import Weights

MAX_BATCH_PIXELS = 256 * 128 * 128

Outputs = tuple[Tensor, ...]


class _CapturedGraph(NamedTuple):
    input_buffers: list[Tensor]
    replay: Callable[[], Outputs]


class TorchEngine(Engine):
    """On a GPU, it replays each request as a CUDA graph."""

    def __init__(self, weights: Weights, device: str, half: bool = False) -> None:
        """With `half`, the backbone runs in half precision. Boxes and scores never do."""
        super().__init__(weights)
        self.device = torch.device(device)
        self.array_prototype = DeviceArray(torch.empty(0, device=self.device))
        self.capture_graph = None
        if self.device.type == "cuda":
            # Outputs are copied out before the next replay, so the graphs can share their memory.
            self.capture_graph = partial(capture_cuda_graph, pool=torch.cuda.graph_pool_handle())
        self.network = registry.get_entry(weights.tracker).import_network_class()(**weights.options)
        self.network.load_arrays(weights.tensors)
        self.network.eval()
        if half:
            self.network.backbone = _HalfPrecisionBackbone(self.network.backbone)
        self.network.to(self.device)
        self._captured_graphs: dict[tuple[str, int, int], _CapturedGraph] = {}
        """By method, crop size and padded batch size."""

    def prepare(self) -> None:
        """Do nothing: the constructor has loaded everything."""

    @torch.inference_mode()
    def run_requests(self, requests: Sequence[InferenceRequest]) -> list[list[Any]]:
        request_outputs = [self._launch_request(request) for request in requests]
        return self._collect_outputs(request_outputs)

    @torch.inference_mode()
    def run_on_arrays(self, method: str, *inputs: Floats) -> list[Floats]:
        tensors = [upload_array(array, self.device) for array in inputs]
        outputs = self._run_eagerly(method, *tensors)
        return self._collect_outputs([list(map(self._start_download, outputs))])[0]

    def _launch_request(self, request: InferenceRequest) -> list[Tensor] | list[DeviceArray]:
        """Queue `request`, and return its outputs, or the host buffers that will receive them."""
        batches = map(self._launch_batch, request.split_batches(MAX_BATCH_PIXELS))
        outputs = [torch.cat(tensors) for tensors in zip(*batches, strict=True)]
        if request.inputs and isinstance(request.inputs[0], DeviceArray):
            return list(map(DeviceArray, outputs))
        return list(map(self._start_download, outputs))

    def _launch_batch(self, batch: InferenceRequest) -> Outputs:
        """Queue `batch` on the device, without waiting for its outputs."""
        tensors = [
            array.tensor if isinstance(array, DeviceArray) else upload_array(array, self.device)
            for array in batch.inputs
        ]
        crops = crop_on_device(batch.windows, batch.crop_size, self.device)
        return self._run_method(batch.method, crops, *tensors)

    def _run_method(self, method: str, *inputs: Tensor) -> Outputs:
        """Run `method` as a captured graph if the device has them, and otherwise eagerly."""
        if self.capture_graph is None:
            return self._run_eagerly(method, *inputs)
        row_count = len(inputs[0])
        # Padding to a power of two lets a few graphs serve every batch size.
        padded_row_count = 1 << (row_count - 1).bit_length()
        key = (method, inputs[0].shape[-1], padded_row_count)
        if key not in self._captured_graphs:
            buffers = [tensor[:1].repeat_interleave(padded_row_count, 0) for tensor in inputs]
            replay = self.capture_graph(partial(self._run_eagerly, method, *buffers))
            self._captured_graphs[key] = _CapturedGraph(buffers, replay)
        graph = self._captured_graphs[key]
        for buffer, tensor in zip(graph.input_buffers, inputs, strict=True):
            buffer[:row_count] = tensor
        return tuple(output[:row_count].clone() for output in graph.replay())

    def _run_eagerly(self, method: str, *inputs: Tensor) -> Outputs:
        # With TF32 convolutions, the default, boxes would differ from the CPU's.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            outputs: Outputs = getattr(self.network, method)(*inputs)
        return outputs

    def _collect_outputs(
        self, request_outputs: Sequence[Sequence[Tensor | DeviceArray]]
    ) -> list[list[Any]]:
        """Wait for the device, and return the outputs with each host buffer as a NumPy array.

        This is the engine's only synchronization with the device.
        """
        if self.device.type == "cuda":
            # Any other synchronization busy-waits, on a core that a decoder could use.
            torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=True)).synchronize()
        # Copied, because targets keep slices of the outputs, and pinned memory is scarce.
        return [
            [np.array(item.numpy()) if isinstance(item, Tensor) else item for item in outputs]
            for outputs in request_outputs
        ]

    def _start_download(self, tensor: Tensor) -> Tensor:
        host_buffer = allocate_host_buffer(tensor.shape, tensor.dtype, self.device)
        return host_buffer.copy_(tensor, non_blocking=True)


class _HalfPrecisionBackbone(nn.Module):
    """Runs a backbone in float16. Each batch norm must directly follow its convolution."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        for parent in list(backbone.modules()):
            for (conv_name, conv), (norm_name, norm) in list(pairwise(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())
        self.backbone = backbone.half()

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        features = self.backbone(images.half())
        if isinstance(features, Tensor):
            return features.float()
        return [feature_map.float() for feature_map in features]
