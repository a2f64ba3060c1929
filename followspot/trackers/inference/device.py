"""Chooses between the CPU and a GPU, without importing torch unless there may be a GPU."""

import ctypes
import sys
import threading
from importlib.util import find_spec
from typing import Literal

from followspot.errors import InputError
from followspot.trackers.settings import Device

cuda_engine_loaded = threading.Event()
"""Set once this process tracks on a GPU. The detectors that it loads then follow the tracker."""


def resolve_device(device: Device) -> Literal["cpu", "cuda"]:
    """Return the device to track on. Raise InputError if `device` is "cuda" and is unavailable.

    "auto" is the CPU, because no measurement shows where tracking on a GPU is faster.
    """
    if device != "cuda":
        return "cpu"
    if not is_cuda_available():
        raise InputError("device cuda needs an NVIDIA GPU and a CUDA build of torch; use cpu")
    return "cuda"


def resolve_training_device(device: Device) -> Literal["cpu", "cuda"]:
    """Return the device to train on. "auto" is a GPU if there is one."""
    return "cuda" if device == "auto" and is_cuda_available() else resolve_device(device)


def is_cuda_available() -> bool:
    """Return whether torch can use a GPU."""
    if not (_has_nvidia_driver() and find_spec("torch")):
        return False
    import torch

    return torch.cuda.is_available()


def _has_nvidia_driver() -> bool:
    """Return whether the driver loads. Importing torch takes longer than tracking a short video."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
