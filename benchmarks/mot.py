"""Write multi-object tracking results, to be scored by TrackEval.

python benchmarks/mot.py SCENES_DIRECTORY OUTPUT_DIRECTORY

For each scene with a `det.txt` it writes `MODE/SCENE.csv` in three modes: from motion, from all
detections, and from those of every fifth frame. It also prints how often the motion targets
cross the frame's vertical center line.
"""

import sys
from collections import Counter
from pathlib import Path

import followspot
from followspot.io.results import open_result_writer
from followspot.operators.analytics.line import Line
from followspot.operators.sources.video_file import VideoFile
from followspot.types import Observation


def subsample_detections(input_path: Path, output_path: Path) -> None:
    """Copy the MOTChallenge detections of every fifth frame. Frame numbers start at 1."""
    lines = input_path.read_text().splitlines(keepends=True)
    output_path.write_text("".join(line for line in lines if int(line.split(",")[0]) % 5 == 1))


def count_crossings(video_path: Path, observations: list[Observation]) -> dict[str, int]:
    """Return the number of crossings of the vertical center line in each direction."""
    width, height = VideoFile(video_path).size
    line = Line(name="center", points=((width / 2, 0), (width / 2, height)))
    return dict(Counter(event.detail for event in line.observe({}, None, observations)))


def main(scenes_directory: Path, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    for detections_path in sorted(scenes_directory.glob("*/det.txt")):
        scene_name = detections_path.parent.name
        video_path = detections_path.with_name("video.mp4")
        subsampled_path = output_directory / f"{scene_name}.txt"
        subsample_detections(detections_path, subsampled_path)
        options_by_mode = {
            "motion": {"auto": "motion"},
            "all": {"detections": detections_path},
            "fifth": {"detections": subsampled_path},
        }
        for mode, options in options_by_mode.items():
            observations = list(followspot.track(video_path, device="cpu", **options))
            (output_directory / mode).mkdir(exist_ok=True)
            with open_result_writer(output_directory / mode / f"{scene_name}.csv") as write_rows:
                write_rows(observations)
            if mode == "motion":
                print(scene_name, count_crossings(video_path, observations))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
