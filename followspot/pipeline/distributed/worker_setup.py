"""Process settings and the model cache that all actors share."""

import logging
import os
from contextlib import suppress
from functools import lru_cache
from typing import Any

import cv2

from followspot.trackers.base import Model
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings

MODEL_CACHE_SIZE = 3


def prepare_process(home: str | None) -> None:
    """Set up logging, threads and HOME in a new actor's process.

    Ray starts its workers with a private HOME, but caches belong in the user's real `home`.
    """
    logging.basicConfig(format="warning: %(message)s")
    # A cluster's workers do not inherit the command line's thread limit.
    cv2.setNumThreads(1)
    if home:
        os.environ["HOME"] = home


def get_cached_model(settings: Settings) -> Model[Any]:
    """Return the model for `settings`, reloading it if its weights file has changed."""
    with suppress(OSError):
        modified_time_ns = settings.weights.stat().st_mtime_ns if settings.weights else None
        return _load_cached_model(settings, modified_time_ns)
    # The loader reports an unreadable weights file as an input error.
    return load_model(settings)


@lru_cache(MODEL_CACHE_SIZE)
def _load_cached_model(settings: Settings, modified_time_ns: int | None) -> Model[Any]:
    """Load and prepare a model. `modified_time_ns` is only part of the cache key."""
    model = load_model(settings)
    if hasattr(model, "engine"):
        model.engine.prepare()
    return model
