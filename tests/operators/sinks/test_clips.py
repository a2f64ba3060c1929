import json
import os
import shutil
from contextlib import closing

import pytest

from followspot.errors import FieldError
from followspot.operators.clips import files
from followspot.operators.clips.settings import ClipSettings
from followspot.operators.sinks.clips import INDEX_FILE_NAME, Clips
from followspot.operators.sources.camera import Camera
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.video_file import VideoFile
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.paths import PathResolver, SandboxedPathResolver
from followspot.pipeline.config.plan_builder import build_plan
from followspot.pipeline.config.task import Output, Task
from followspot.pipeline.stream.local_run import LocalRun
from followspot.pipeline.stream.outputs import open_outputs
from followspot.trackers.settings import Settings
from followspot.types import Box, Observation
from tests.helpers.cameras import run_http_server, send_mjpeg
from tests.helpers.video_factory import FPS, encode_video
from tests.operators.clips.helpers import (
    SIZE,
    SimulatedCamera,
    assert_shows_frames,
    encode_indexed_video,
    generate_indexed_images,
    read_frame_indices,
)

EVENT_FRAMES = (45, 70, 175)


def run_sink(
    directory, is_live, encoding_name="h264 B-frames", event_frames=EVENT_FRAMES, **options
):
    """Return the sink's index, after a target that fills the image has caused three events."""
    sink = Clips(**{"before_seconds": 2, "after_seconds": 1} | options)
    camera = SimulatedCamera()
    source = Camera(None)
    if not is_live:
        path = directory.with_suffix(".mp4")
        source = Recording((encode_video(path, generate_indexed_images(), fps=FPS, g=10),))
    task = Task("gate", source, outputs=(Output(sink, directory / INDEX_FILE_NAME),))
    with open_outputs(task, reader=camera.reader) as write_step:
        for step in camera.play_connection(encode_indexed_video(encoding_name), event_frames):
            row = Observation(step.frame.index, step.frame.time, "van", Box(0, 0, *SIZE), 1)
            events = [event._replace(target="van") for event in step.events]
            write_step(step._replace(observations=[row], events=events))
    lines = (directory / INDEX_FILE_NAME).read_text().splitlines()
    return list(map(json.loads, lines)), camera.reader.warnings.items


@pytest.mark.parametrize("style", ["original", "blurred"])
@pytest.mark.parametrize("is_live", [False, True], ids=["recording", "camera"])
def test_each_event_is_listed_with_its_merged_clip(tmp_path, is_live, style):
    directory = tmp_path / "clips"
    entries, warnings = run_sink(directory, is_live, style=style)
    assert warnings == ()
    assert [entry["frame"] for entry in entries] == list(EVENT_FRAMES)
    file_names = [entry["clip"] for entry in entries]
    assert file_names[0] == file_names[1] != file_names[2]
    assert {path.name for path in directory.iterdir()} == {*file_names, INDEX_FILE_NAME}
    for entry in entries:
        start_time = entry["time"] - entry["clip_seconds"]
        indices = read_frame_indices(directory / entry["clip"], start_time)
        assert_shows_frames(indices, entry["frame"] - 20, entry["frame"] + 10)
    # The edge in the middle of the image is inside the target's box.
    luma = list(VideoFile(directory / file_names[0]))[9].planes[0].astype(int)
    assert abs(luma[20, 33] - luma[20, 30]) >= abs(luma[20, 60] - luma[20, 3]) - 6


def test_a_camera_directory_is_bounded_by_age_and_size_and_other_files_stay(tmp_path):
    expired_path = tmp_path / "20200101T000000.000Z.mp4"
    oldest_path = tmp_path / "20200102T000000.000Z.mp4"
    newer_path = tmp_path / "20200103T000000.000Z.mp4"
    unrelated_path = tmp_path / "holiday.mp4"
    for path, size in ((expired_path, 1), (unrelated_path, 10**6)):
        path.write_bytes(bytes(size))
        os.utime(path, (0, 0))
    run_sink(tmp_path, True, event_frames=())
    assert not expired_path.exists()

    oldest_path.write_bytes(bytes(490_000))
    newer_path.write_bytes(bytes(490_000))
    run_sink(tmp_path, True, "mjpeg", max_gigabytes=0.001)
    assert not oldest_path.exists()
    assert newer_path.exists()
    assert unrelated_path.exists()


def test_a_nearly_full_disk_stops_a_camera_clips_with_a_warning(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(total=10**12, free=10**9)
    monkeypatch.setattr(files.shutil, "disk_usage", lambda path: usage)
    entries, warnings = run_sink(tmp_path, True)
    assert entries == list(tmp_path.glob("*.mp4")) == []
    assert [warning.message for warning in warnings] == [files.DISK_FULL_MESSAGE]


def test_a_pipeline_records_a_real_mjpeg_camera(tmp_path):
    source = {"name": "gate", "targets": [{"box": [8, 8, 32, 32]}]}
    sinks = [{"type": "clips", "events": ["started"], "after_seconds": 0.3}]
    with run_http_server(lambda request: send_mjpeg(request, generate_indexed_images(), 30)) as url:
        spec = validate_pipeline({"sources": [source | {"uri": url}], "sinks": sinks})
        task = build_plan(spec, PathResolver(tmp_path)).tasks["gate"]
        with closing(LocalRun(task, Settings()).steps) as steps:
            next(step for step in steps if step.frame and step.frame.time > 0.5)
    entry = json.loads((tmp_path / "clips/gate" / INDEX_FILE_NAME).read_text())
    indices = list(read_frame_indices(tmp_path / "clips/gate" / entry["clip"]).values())
    assert indices == list(range(max(len(indices), 1)))


def test_a_camera_of_the_service_records_into_the_store(tmp_path):
    def build_task(**options):
        source = {"name": "gate", "uri": "rtsp://127.0.0.1:1/"}
        spec = validate_pipeline({"sources": [source], "sinks": [{"type": "clips", **options}]})
        return build_plan(spec, SandboxedPathResolver(tmp_path, tmp_path, tmp_path)).tasks["gate"]

    task = build_task(keep_days=3)
    assert (task.clips, task.outputs) == (ClipSettings(keep_days=3), ())
    with pytest.raises(FieldError, match="without style"):
        build_task(style="blurred")


def test_the_path_must_be_a_directory():
    with pytest.raises(FieldError, match="allowed: a directory"):
        Clips(path="out/{source}.mp4")
