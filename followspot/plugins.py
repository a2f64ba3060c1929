"""Lookup of trackers, detectors, operators and sinks by entry point, built-in ones included."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from followspot.errors import InputError

PluginKind = Literal["trackers", "detectors", "operators", "sinks"]


@cache
def list_plugins(kind: PluginKind) -> dict[str, EntryPoint]:
    """Return the installed entry points by name. Built-in ones come first and win conflicts."""
    plugins: dict[str, EntryPoint] = {}
    for entry_point in sorted(entry_points(group=f"followspot.{kind}"), key=_is_third_party):
        plugins.setdefault(entry_point.name, entry_point)
    return plugins


def _is_third_party(entry_point: EntryPoint) -> bool:
    return not entry_point.module.startswith("followspot.")


@cache
def load_plugin(kind: PluginKind, name: str) -> Any:
    """Import and return the object that is registered under `name`."""
    plugins = list_plugins(kind)
    singular_kind = kind.removesuffix("s")
    if name not in plugins:
        raise InputError(f"{singular_kind} is {name!r}; allowed: {', '.join(plugins)}")
    try:
        return plugins[name].load()
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{singular_kind} {name!r} ({plugins[name].value}) cannot load: {error}"
        ) from None
