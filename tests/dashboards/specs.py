"""Source and operator specifications for the videos in the `server` fixture's media root."""

from followspot.operators.sources import synthetic
from tests.helpers import video_factory

GATE = {"name": "gate", "uri": "street.mp4", "targets": [{"box": list(synthetic.get_van_box(0))}]}
LAPS = {"name": "laps", "uri": "laps.mp4", "targets": [{"box": list(video_factory.get_lap_box(0))}]}
LINE = {"type": "line", "name": "=door", "points": [[480, 0], [480, 360]]}
"""Its name needs escaping in CSV."""
