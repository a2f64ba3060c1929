"""Creates the finders for the `auto` and `detections` options of `followspot track`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from followspot.errors import InputError
from followspot.operators.base import Finder


def create_finders(
    auto: str | None,
    detections: str | os.PathLike[str] | None,
    classes: str | Iterable[str] | None = None,
    model: str | os.PathLike[str] | None = None,
) -> tuple[Finder, ...]:
    """Return a finder for each option that is given.

    `classes` may be one comma-separated string. `model` is an ONNX file, a DETR model's directory
    or its name on the hub.
    """
    from followspot.operators.detection.detect import Detect
    from followspot.operators.detection.detections import Detections
    from followspot.operators.detection.motion import Motion

    if auto not in (None, "detect", "motion"):
        raise InputError(f"auto is {auto!r}; allowed: detect, motion")
    if auto != "detect" and (classes is not None or model is not None):
        raise InputError("classes and model apply only when auto is detect")
    finders: list[Finder] = []
    if auto == "detect":
        finders.append(Detect(classes=_parse_classes(classes), **_get_model_setting(model)))
    if auto == "motion":
        finders.append(Motion())
    if detections:
        finders.append(Detections(path=Path(detections)))
    return tuple(finders)


def _parse_classes(classes: str | Iterable[str] | None) -> tuple[str, ...] | None:
    if classes is None:
        return None
    names = classes.split(",") if isinstance(classes, str) else map(str, classes)
    return tuple(filter(None, map(str.strip, names)))


def _get_model_setting(model: str | os.PathLike[str] | None) -> dict[str, Any]:
    """Return the field of `Detect` that suits `model`, with its value."""
    if model is None:
        return {}
    path = Path(model)
    if path.is_dir():
        return {"model_folder": path}
    if path.exists() or path.suffix == ".onnx" or not isinstance(model, str):
        return {"model_file": path}
    return {"model": model}
