"""`followspot trackers`: the installed trackers."""

from followspot import plugins
from followspot.trackers import registry
from followspot.trackers.settings import Settings


def list_trackers() -> None:
    """List the trackers."""
    for name in plugins.list_plugins("trackers"):
        suffix = " (default)" if name == Settings.type else ""
        print(f"{name:15}{registry.get_entry(name).summary}{suffix}")
