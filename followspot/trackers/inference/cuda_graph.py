"""CUDA graph capture, which launches a forward pass's hundreds of small kernels as one."""

from collections.abc import Callable
from typing import Any

import torch

WARMUP_CALL_COUNT = 3


def capture_cuda_graph[R](
    function: Callable[[], R], before_capture: Callable[[], None] = lambda: None, pool: Any = None
) -> Callable[[], R]:
    """Capture `function`, and return a function that replays it.

    A replay reads the same tensors as `function` did, and overwrites those that it returned.
    `before_capture` runs after the warm-up calls. Graphs with the same `pool` share their memory.
    """
    warmup_stream = torch.cuda.Stream()
    warmup_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warmup_stream):
        for _ in range(WARMUP_CALL_COUNT):
            function()
    torch.cuda.current_stream().wait_stream(warmup_stream)
    graph = torch.cuda.CUDAGraph()
    before_capture()
    with torch.cuda.graph(graph, pool):
        result = function()

    def replay_graph() -> R:
        graph.replay()
        return result

    return replay_graph
