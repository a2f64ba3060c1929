"""The thumbnails of events."""

from followspot.frame import Frame
from followspot.operators.analytics.lifecycle import LifecycleMonitor
from followspot.operators.imaging.jpeg import encode_thumbnail
from followspot.trackers.crop import Window
from followspot.types import Box, Event

THUMBNAIL_CONTEXT_SCALE = 1.5
"""The side of an event's thumbnail, as a multiple of the longer side of its target's box."""


def encode_target_thumbnail(frame: Frame, box: Box) -> bytes:
    """Return a square JPEG of `box` and its surroundings."""
    side = THUMBNAIL_CONTEXT_SCALE * max(box.w, box.h)
    return encode_thumbnail(Window(frame, *box.centre, side))


def attach_thumbnail(event: Event, monitor: LifecycleMonitor, frame: Frame) -> Event:
    """Return `event` with a crop of its target, if it has one. `monitor` keeps the crop too."""
    lifecycle = monitor.targets.get(event.target or "")
    if lifecycle is None:
        return event
    lifecycle.thumbnail = encode_target_thumbnail(frame, lifecycle.last_box)
    return event._replace(picture=lifecycle.thumbnail)
