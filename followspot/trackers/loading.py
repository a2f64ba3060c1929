"""Creates the model that a `Settings` selects."""

from pkgutil import resolve_name
from typing import Any

from followspot.trackers import registry
from followspot.trackers.base import Model
from followspot.trackers.settings import Settings


def load_model(settings: Settings) -> Model[Any]:
    """Import the tracker `settings.type`, and return an instance with its weights loaded."""
    model_class: type[Model[Any]] = resolve_name(registry.get_entry(settings.type).model)
    return model_class(settings)
