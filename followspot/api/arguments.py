"""Validation of the Python interface's arguments. A wrong type raises `InputError`."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from reprlib import repr as abbreviate
from typing import Any, TypedDict

import numpy as np

from followspot.errors import InputError
from followspot.frame import Pixels
from followspot.io.keyframes import Keyframe
from followspot.operators.base import Operator
from followspot.trackers.settings import Device, Settings
from followspot.types import Box, Start

PathArgument = str | os.PathLike[str]


class TrackerOptions(TypedDict, total=False):
    """The keyword arguments that are passed on to `Settings`."""

    device: Device
    threads: int
    weights: PathArgument | None
    redetect: bool | None
    max_lost_seconds: float | None


def create_type_error(name: str, value: object, expected: str) -> InputError:
    """Return the error for the argument `name`, whose `value` is not of the `expected` type."""
    description = " ".join(abbreviate(value).split())
    return InputError(f"{name} must be {expected}; got {type(value).__name__} {description}")


def require_type(name: str, value: object, allowed_types: Any, expected: str) -> None:
    """Raise `InputError` unless `value` is an instance of `allowed_types`."""
    if not isinstance(value, allowed_types):
        raise create_type_error(name, value, expected)


def parse_number(name: str, value: Any) -> float:
    """Return a Python or NumPy number as a float."""
    require_type(name, value, Real, "a number")
    return float(value)


def parse_integer(name: str, value: Any) -> int:
    """Return a Python or NumPy integer as an int."""
    require_type(name, value, Integral, "an integer")
    return int(value)


def parse_path(name: str, value: Any) -> Path:
    require_type(name, value, str | os.PathLike, "a path")
    return Path(os.fsdecode(value))


def parse_list(name: str, values: Any, expected: str) -> list[Any]:
    """Return the items of any iterable but a string or a mapping."""
    if isinstance(values, str | bytes | Mapping):
        raise create_type_error(name, values, expected)
    try:
        iterator = iter(values)
    except TypeError:
        raise create_type_error(name, values, expected) from None
    return list(iterator)


def parse_target_name(name: Any) -> str:
    """Return `name` as a string. An integer, such as a `tracker_id`, stands for its digits."""
    require_type("a target's name", name, str | Integral, "a string or an integer")
    return str(name)


def parse_keyframes(targets: Iterable[Keyframe | Start]) -> list[Keyframe]:
    """Return `targets` as keyframes, with a string, a `Box` or None, and an int in their fields."""
    keyframes = []
    expected = "a followspot.Start or followspot.Keyframe"
    for item in parse_list("targets", targets, "a path or a list of followspot.Keyframe"):
        require_type("each of targets", item, Keyframe | Start, expected)
        frame = parse_integer("a target's frame", item.frame)
        is_absent = isinstance(item, Keyframe) and item.box is None
        box = None if is_absent else Box.of(item.box)
        keyframes.append(Keyframe(parse_target_name(item.target), box, frame))
    return keyframes


def parse_operators(operators: Iterable[Operator]) -> tuple[Operator, ...]:
    parsed_operators = parse_list("operators", operators, "a list of operators")
    for operator in parsed_operators:
        require_type("each of operators", operator, Operator, "an operator, such as a Line or Zone")
    return tuple(parsed_operators)


def parse_image(image: Any) -> Pixels:
    """Return a BGR or grayscale `image` as a contiguous (height, width, 3) array."""
    try:
        pixels = np.asarray(image)
    except (TypeError, ValueError):
        raise create_type_error("an image", image, "a uint8 array") from None
    if pixels.ndim == 2:
        pixels = np.dstack([pixels] * 3)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        actual = "None" if image is None else f"{pixels.dtype} of shape {pixels.shape}"
        raise InputError(f"an image must be uint8, height x width x 3 (BGR) or gray; got {actual}")
    return np.ascontiguousarray(pixels)


def create_settings(tracker: str, options: TrackerOptions) -> Settings:
    """Return the settings of the tracker named `tracker`."""
    require_type("tracker", tracker, str, "a tracker's name")
    allowed_names = TrackerOptions.__annotations__
    if unknown_names := options.keys() - allowed_names.keys():
        raise InputError(
            f"there is no option {min(unknown_names)!r}; allowed: {', '.join(allowed_names)}"
        )
    weights = options.get("weights")
    redetect = options.get("redetect")
    require_type("redetect", redetect, bool | None, "True, False or None")
    timeout = options.get("max_lost_seconds")
    return Settings(
        tracker,
        device=options.get("device", Settings.device),
        threads=parse_integer("threads", options.get("threads", Settings.threads)),
        weights=None if weights is None else parse_path("weights", weights),
        redetect=redetect,
        max_lost_seconds=None if timeout is None else parse_number("max_lost_seconds", timeout),
    )
