"""Video tracking: `track` reads a source, and `Tracker` takes images from your own frame loop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from followspot._version import __version__ as __version__
from followspot.errors import InputError, RunError
from followspot.io.keyframes import Keyframe
from followspot.types import Box, Event, Observation, Start

if TYPE_CHECKING:
    from followspot.api.detections import Detections
    from followspot.api.result_warnings import IncompleteResultWarning
    from followspot.api.results import Events, Observations
    from followspot.api.tracker import Tracker
    from followspot.api.video import track
    from followspot.operators.analytics.line import Line
    from followspot.operators.analytics.zone import Zone

__all__ = [
    "Box",
    "Detections",
    "Event",
    "Events",
    "IncompleteResultWarning",
    "InputError",
    "Keyframe",
    "Line",
    "Observation",
    "Observations",
    "RunError",
    "Start",
    "Tracker",
    "Zone",
    "track",
]

# Imported on first use, so that the command line starts without OpenCV and NumPy.
_MODULES_BY_NAME = {
    "Detections": "api.detections",
    "Events": "api.results",
    "IncompleteResultWarning": "api.result_warnings",
    "Line": "operators.analytics.line",
    "Observations": "api.results",
    "Tracker": "api.tracker",
    "Zone": "operators.analytics.zone",
    "track": "api.video",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES_BY_NAME:
        return getattr(import_module(f"followspot.{_MODULES_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'followspot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
