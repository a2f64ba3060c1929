"""followspot as a step in a Ray Data pipeline: `python examples/ray_data.py DIRECTORY`."""

import sys
from pathlib import Path

import followspot
from followspot.pipeline.cluster import ray_session


def generate_rows(video):
    for observation in followspot.track(video["path"], auto="motion", device="cpu"):
        if observation.box:
            row = {"path": video["path"], "target": observation.target, "time": observation.time}
            yield row | observation.box._asdict()


# A private Ray that stays on loopback. On a cluster of your own, `ray.init(address)` will do.
with ray_session(None):
    import ray

    videos = [{"path": str(path.resolve())} for path in Path(sys.argv[1]).glob("*.mp4")]
    rows = ray.data.from_items(videos).flat_map(generate_rows)
    for row in rows.filter(lambda row: row["x"] > 500).select_columns(["path", "time"]).take_all():
        print(Path(row["path"]).name, row["time"])
