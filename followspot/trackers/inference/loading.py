"""Reads the weights that a `Settings` selects, and creates the engine for its device."""

from pathlib import Path

from followspot.trackers.inference.device import cuda_engine_loaded, resolve_device
from followspot.trackers.inference.engine import Engine
from followspot.trackers.inference.weights import Weights
from followspot.trackers.settings import Settings

TRAINED_DIRECTORY = Path(__file__).parents[1] / "trained"


def read_weights(settings: Settings) -> Weights:
    """Return the contents of `settings.weights`, or else of the tracker's shipped file."""
    path = settings.weights or TRAINED_DIRECTORY / f"{settings.type}.safetensors"
    return Weights.read(path, settings.type)


def load_engine(settings: Settings) -> Engine:
    """Return an engine for `settings.device`. Only that engine's runtime is imported."""
    weights = read_weights(settings)
    if resolve_device(settings.device) == "cuda":
        from followspot.trackers.inference.torch_engine import TorchEngine

        cuda_engine_loaded.set()
        return TorchEngine(weights, "cuda", half=True)
    from followspot.trackers.inference.onnx_engine import OnnxEngine

    return OnnxEngine(weights, settings.threads)
