"""Opens the ONNX Runtime sessions of detectors, on a GPU only if the tracker is on one."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from followspot.trackers.inference.device import cuda_engine_loaded

# ONNX Runtime reads this at import. Without it, it sends telemetry over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

MAX_DEFAULT_THREADS = 4
_CUDA_PROVIDER = "CUDAExecutionProvider"
_LOG_FATAL_ONLY = 4

type Session = onnxruntime.InferenceSession


def _has_cuda_provider() -> bool:
    """Return whether ONNX Runtime's GPU build is installed, and GPUs are not hidden."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and _CUDA_PROVIDER in onnxruntime.get_available_providers()


def open_detector_session(
    model: bytes | Path, tensors: Mapping[str, NDArray[Any]] | None = None
) -> Session:
    """Return a session for a serialized graph or a file. `tensors` are external initializers."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _get_thread_count()
    # Errors also arrive as exceptions, which the caller reports in one line.
    options.log_severity_level = _LOG_FATAL_ONLY
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    buffers = [array.tobytes() for array in (tensors or {}).values()]
    if tensors:
        options.add_external_initializers_from_files_in_memory(
            list(tensors), buffers, [len(buffer) for buffer in buffers]
        )
    # Never the whole list of available providers, which includes a remote one.
    providers = [_CUDA_PROVIDER] if cuda_engine_loaded.is_set() and _has_cuda_provider() else []
    return onnxruntime.InferenceSession(model, options, [*providers, "CPUExecutionProvider"])


def _get_thread_count() -> int:
    """Return `OMP_NUM_THREADS`, which Ray sets to an actor's CPUs, or else a default."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting):
        return int(setting)
    return min(os.process_cpu_count() or 1, MAX_DEFAULT_THREADS)
