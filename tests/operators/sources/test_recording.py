"""Recordings: resuming, start times, joined files, time ranges and skipped frames."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from followspot import Event, InputError, RunError
from followspot.operators.sources.frame_access import FrameAccess
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.start_time import NamePattern
from followspot.pipeline.config.loader import load_pipeline
from followspot.pipeline.stream.local_run import LocalRun
from followspot.types import format_utc
from tests.helpers import video_factory
from tests.helpers.documents import write_pipeline
from tests.operators.sources.helpers import fingerprint_frames, read_positions, read_warnings

IMAGES = list(video_factory.generate_lap_images((320, 180)))
ENCODER_OPTIONS = {
    "plain.mp4": {"bf": "0"},
    "reordered.mkv": {"bf": "3"},
    "open.ts": {"bf": "3", "x264-params": "open-gop=1:b-adapt=0"},
    "refresh.mp4": {"x264-params": "intra-refresh=1"},
    "raw.h264": {},
    "plain.avi": {"bf": "0"},
    "reordered.avi": {"bf": "3"},
    "mpeg4.avi": {"codec": "mpeg4", "bf": "2"},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
}


def write_video(path, images=IMAGES[:40], creation_time="", **options):
    """Encode `images` at 10 fps, with a keyframe every 10 frames."""
    path.parent.mkdir(exist_ok=True)
    metadata = {"creation_time": creation_time} if creation_time else {}
    if options.get("codec") != "mjpeg":
        options["sc_threshold"] = 0
    return video_factory.encode_video(path, images, fps=10, metadata=metadata, g=10, **options)


def load_plan(directory, operators=({"type": "motion"},), **source_keys):
    pipeline_path = write_pipeline(
        directory,
        sources=[{"name": "cam", **source_keys}],
        operators=operators,
        sinks=[{"type": "csv", "path": "out/{source}.csv"}],
    )
    return load_pipeline(pipeline_path)


def load_source(directory, **source_keys):
    (task,) = load_plan(directory, **source_keys).tasks.values()
    return task.source


def read_source(directory, **source_keys):
    """Return the frames and events of the one source that `source_keys` describe."""
    return [item for item in load_source(directory, **source_keys).open().read_items() if item]


@pytest.mark.parametrize("name", [*ENCODER_OPTIONS, "damaged.mp4", "doubled.ts"])
def test_resuming_after_any_frame_gives_the_same_frames(tmp_path, name):
    path = write_video(tmp_path / name, **ENCODER_OPTIONS.get(name, {}))
    content = bytearray(path.read_bytes())
    if name == "damaged.mp4":
        with av.open(str(path)) as container:
            offset = [packet.pos for packet in container.demux()][5]
        content[offset : offset + 8] = b"\xff" * 8
    path.write_bytes(content * 2 if name == "doubled.ts" else content)
    recording = Recording((path,))
    positions = read_positions(recording)
    expected = fingerprint_frames(recording.open().read_items())
    assert len(expected) >= 39
    for index in range(0, len(positions), 3):
        resumed_items = recording.open(after=positions[index]).read_items()
        assert fingerprint_frames(resumed_items) == expected[index + 1 :]


def test_a_modified_recording_is_not_resumed(tmp_path):
    recording = Recording((write_video(tmp_path / "v.mp4"),))
    position = read_positions(recording)[15]
    write_video(tmp_path / "v.mp4", IMAGES[5:45])
    with pytest.raises(RunError, match="has changed"):
        list(recording.open(after=position).read_items())


@pytest.mark.parametrize("name", ["plain.mp4", "open.ts", "raw.h264"])
def test_a_time_range_preserves_frame_indices(tmp_path, name):
    write_video(tmp_path / name, **ENCODER_OPTIONS[name])
    all_frames = read_source(tmp_path, uri=name)
    since = all_frames[23].time - 0.001
    until = all_frames[31].time - 0.001
    frames = read_source(tmp_path, uri=name, since=since, until=until)
    assert fingerprint_frames(frames) == fingerprint_frames(all_frames[23:31])
    assert read_warnings(load_source(tmp_path, uri=name, since=since, until=until)) == ()


def test_analysis_fps_keeps_the_frames_that_targets_start_in(tmp_path):
    write_video(tmp_path / "v.mp4")
    targets = [{"box": [1, 1, 9, 9], "frame": 7}]
    task = load_plan(tmp_path, uri="v.mp4", analysis_fps=2, targets=targets).tasks["cam"]
    indices = [frame.index for frame in task.open_source().read_items() if frame]
    assert indices == [0, 5, 7, 10, 15, 20, 25, 30, 35]


def test_only_keyframes_are_read_while_the_scene_is_static(tmp_path):
    write_video(tmp_path / "v.mp4", [IMAGES[0]] * 45 + IMAGES[:10] + [IMAGES[10]] * 55)
    dense = fingerprint_frames(read_source(tmp_path, uri="v.mp4", skip_still=False))
    sparse = fingerprint_frames(read_source(tmp_path, uri="v.mp4", skip_still=True))
    assert sparse == [*dense[:40:10], *dense[40:70], *dense[70:100:10], *dense[100:]]


@pytest.mark.parametrize("degrees", [0, 90])
def test_a_masked_clock_does_not_defeat_skip_still(tmp_path, degrees):
    def draw_clock(index):
        image = cv2.rectangle(IMAGES[0].copy(), (0, 0), (100, 30), (0, 0, 0), cv2.FILLED)
        cv2.putText(
            image, f"12:0{index // 10}", (4, 24), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,) * 3, 2
        )
        return np.rot90(image, -degrees // 90)

    write_video(tmp_path / "v.mp4", map(draw_clock, range(40)), rotation=degrees)
    motion = {"type": "motion", "masks": [[[0, 0], [100, 0], [100, 30], [0, 30]]]}
    masked = load_source(tmp_path, operators=[motion], uri="v.mp4", skip_still=True)
    assert [position.frame for position in read_positions(masked)] == [0, 10, 20, *range(30, 40)]

    # A checkpoint from a release that ignored the masks can be at a frame that is now skipped.
    unmasked_positions = read_positions(replace(masked, motion_masks=()))
    assert len(unmasked_positions) == 40
    assert fingerprint_frames(masked.open(after=unmasked_positions[15]).read_items())[0][0] == 16


@pytest.mark.parametrize(
    ("name", "metadata", "expected_hour"),
    [
        ("v.mp4", {"creation_time": "2026-07-01T12:00:00Z"}, 10),
        ("v.nut", {"creation_time": "2026-07-01T12:00:00Z", "com.android.version": "14"}, 12),
    ],
)
def test_time_zone_applies_to_creation_time(tmp_path, name, metadata, expected_hour):
    video_factory.encode_video(tmp_path / name, IMAGES[:3], metadata=metadata)
    source = load_source(tmp_path, uri=name, time_zone="Europe/Paris")
    assert format_utc(source.open().origin) == f"2026-07-01T{expected_hour}:00:00.000Z"

    # A checkpoint from a release that ignored the zone keeps its origin.
    old_position = read_positions(replace(source, time_zone=None))[0]
    frames = [item for item in source.open(after=old_position).read_items() if item]
    assert format_utc(frames[0].utc) == "2026-07-01T12:00:00.040Z"


def test_the_start_time_comes_from_the_metadata_or_the_file_name(tmp_path):
    def read_start_time(**source_keys):
        return format_utc(read_source(tmp_path, **source_keys)[0].utc)

    write_video(tmp_path / "a.mp4", creation_time="2026-07-01T12:00:00Z")
    write_video(tmp_path / "unset.mp4", creation_time="1970-01-01T00:00:05Z")
    write_video(tmp_path / "2026-07-01/Cam2_14.30.05.MP4", creation_time="2026-07-01T12:00:00Z")
    assert read_start_time(uri="a.mp4") == "2026-07-01T12:00:00.000Z"
    assert read_start_time(uri="unset.mp4") is None
    pattern_keys = {"uri": "2026-07-01", "name_pattern": "%Y-%m-%d/*_%H.%M.%S"}
    start_time = read_start_time(**pattern_keys, time_zone="America/New_York")
    assert start_time == "2026-07-01T18:30:05.000Z"
    with pytest.raises(InputError, match="needs a time_zone"):
        read_start_time(**pattern_keys)
    with pytest.raises(InputError, match="ambiguous in Europe/Paris"):
        read_start_time(uri="a.mp4", start_time="2026-10-25 02:30", time_zone="Europe/Paris")
    with pytest.raises(InputError, match="needs the recording's start"):
        read_start_time(uri="unset.mp4", since="2026-07-01T12:00:00Z")


@pytest.fixture
def archive_keys(tmp_path):
    """The source keys of three joined 2 s files, with a 58 s gap before the last."""
    write_video(tmp_path / "cam/20260501-095958.mp4", IMAGES[:20])
    write_video(tmp_path / "cam/20260501-100000.mp4", IMAGES[20:40])
    write_video(tmp_path / "cam/20260501-100100.mp4", IMAGES[40:60])
    return {"uri": "cam", "join": True, "name_pattern": "%Y%m%d-%H%M%S", "time_zone": "UTC"}


def test_joined_files_have_one_timeline_and_report_gaps(tmp_path, archive_keys):
    frames = read_source(tmp_path, **archive_keys)
    gap_event = frames.pop(40)
    assert gap_event == Event("gap", 40, 62, frames[40].utc, seconds=pytest.approx(58))
    assert [frame.index for frame in frames] == list(range(60))
    intervals = [later.time - earlier.time for earlier, later in pairwise(frames[:40])]
    assert intervals == pytest.approx([0.1] * 39)
    assert format_utc(frames[40].utc) == "2026-05-01T10:01:00.000Z"

    range_items = read_source(
        tmp_path, **archive_keys, since="2026-05-01 10:01:01", until="2026-05-01T10:01:01.25Z"
    )
    assert fingerprint_frames(range_items) == fingerprint_frames(frames[50:53])

    source = load_plan(tmp_path, **archive_keys).tasks["cam"].source
    resumed_items = source.open(after=read_positions(source)[25]).read_items()
    assert fingerprint_frames(resumed_items) == fingerprint_frames(frames[26:])


@pytest.mark.parametrize(
    ("start_seconds", "skipped_seconds"),
    [
        pytest.param([0, 56, 112], [0, 4, 4], id="overlaps"),
        pytest.param(range(0, 590, 59), [0, 0, 0, 3, 0, 0, 3, 0, 0, 3], id="drift"),
        pytest.param([0, 59], [0, 0], id="rounded seconds"),
    ],
)
def test_overlap_of_joined_files_is_read_once(tmp_path, start_seconds, skipped_seconds):
    (tmp_path / "cam").mkdir()
    for start in start_seconds:
        path = tmp_path / f"cam/260501-10{start // 60:02}{start % 60:02}.mkv"
        images = (np.full((16, 16, 3), 4 * index, np.uint8) for index in range(60))
        video_factory.encode_video(path, images, "mpeg4", fps=1)
    keys = {"uri": "cam", "join": True, "name_pattern": "%y%m%d-%H%M%S", "time_zone": "UTC"}
    source = load_source(tmp_path, **keys)
    frames = read_source(tmp_path, **keys)
    expected = fingerprint_frames(frames)
    assert [frame.index for frame in frames] == [
        60 * file_index + index
        for file_index, seconds in enumerate(skipped_seconds)
        for index in range(seconds, 60)
    ]
    assert [frame.time for frame in frames] == pytest.approx(range(len(frames)))
    assert len(read_warnings(source)) == any(skipped_seconds)
    positions = read_positions(source)
    for index in (59, 60, len(frames) - 2):
        resumed_items = source.open(after=positions[index]).read_items()
        assert fingerprint_frames(resumed_items) == expected[index + 1 :]
    assert fingerprint_frames(FrameAccess(source).read_backward(frames[-1].index)) == expected[::-1]


def test_names_without_seconds_do_not_prove_an_overlap(tmp_path):
    (tmp_path / "cam").mkdir()
    for name in ("260501-1000", "260501-1010"):
        images = [IMAGES[0][:16, :16]] * 63
        video_factory.encode_video(
            tmp_path / f"cam/{name}.mkv", images, "mpeg4", fps=Fraction(1, 10)
        )
    source = load_source(tmp_path, **REPEATED_HOUR_KEYS, join=True)
    assert len(read_positions(source)) == 126


def test_only_files_that_differ_in_their_time_alone_are_one_cameras():
    def get_key(name, pattern="%y%m%d-%H%M%S"):
        return Recording((Path(name),), start=NamePattern(pattern, UTC)).get_camera_key()

    assert get_key("a_260501-100000.mp4") == get_key("a_260502-110000.mp4")
    assert get_key("a_260501-100000.mp4") != get_key("b_260501-100000.mp4")
    assert get_key("260501-100000_a.mp4") != get_key("260501-100000_b.mp4")
    assert get_key("260501-1000.mp4", "%y%m%d-%H%M") is None


def test_damaged_first_files_are_skipped_and_reported(tmp_path, archive_keys):
    (tmp_path / "cam/20260501-095956.mp4").touch()
    os.truncate(tmp_path / "cam/20260501-095958.mp4", 500)
    source = load_source(tmp_path, **archive_keys)
    reader = source.open()
    items = [item for item in reader.read_items() if item]
    assert (items[0].index, format_utc(items[0].utc)) == (0, "2026-05-01T10:00:00.000Z")
    assert [warning.is_incomplete for warning in reader.warnings.items] == [True, True]
    assert "095958.mp4" in reader.warnings.items[1].message
    assert reader.health.progress == 0.5
    resumed_items = source.open(after=read_positions(source)[5]).read_items()
    assert fingerprint_frames(resumed_items) == fingerprint_frames(items[6:])
    assert read_warnings(load_source(tmp_path, **archive_keys, since="2026-05-01 10:00:01")) == ()


def test_utc_is_empty_after_a_skipped_file_of_unknown_duration(tmp_path, archive_keys):
    os.truncate(tmp_path / "cam/20260501-100000.mp4", 500)
    source = load_source(tmp_path, uri="cam", join=True, start_time="2026-05-01T09:59:58Z")
    items = [item for item in source.open().read_items() if item]
    assert items.pop(20) == Event("gap", 20, pytest.approx(2))
    assert [frame.utc is None for frame in items] == [False] * 20 + [True] * 20
    assert "later frames have no utc" in read_warnings(source)[0].message
    resumed_items = source.open(after=read_positions(source)[25]).read_items()
    assert [item.utc for item in resumed_items if item] == [None] * 14


def test_excluded_videos_are_reported(tmp_path):
    write_video(tmp_path / "cam/a.mp4", IMAGES[:3])
    write_video(tmp_path / "cam/b.part", IMAGES[:3], format="matroska")
    (tmp_path / "cam/notes.dat").write_text("not a video")
    (excluded,) = read_warnings(load_source(tmp_path, uri="cam"))
    assert "b.part: not read" in excluded.message


@pytest.mark.parametrize("uri", ["cam", "cam/**/*.mp4"])
def test_an_unreadable_directory_is_reported(tmp_path, monkeypatch, uri):
    write_video(tmp_path / "cam/a.mp4", IMAGES[:3])
    (private_directory := tmp_path / "cam/private").mkdir()
    # Permission bits do not restrict root, which may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, mode: path != private_directory)
    (warning,) = read_warnings(load_source(tmp_path, uri=uri))
    assert "private: not searched" in warning.message


def write_repeated_hour(directory, files):
    """Write a 10 min video for each (name, UTC start, source of evidence) on 25 October 2026."""
    for name, utc_start, evidence in files:
        start = datetime.fromisoformat(f"2026-10-25T{utc_start}Z")
        path = video_factory.encode_video(
            directory / f"{name}.mkv",
            [IMAGES[0][:16, :16]] * 60,
            "mpeg4",
            fps=Fraction(1, 10),
            metadata={"creation_time": start.isoformat()} if evidence == "metadata" else {},
        )
        modification_time = start.timestamp() + 600 if evidence == "mtime" else 1
        os.utime(path, (modification_time, modification_time))


REPEATED_HOUR_KEYS = {"uri": "cam", "name_pattern": "%y%m%d-%H%M", "time_zone": "Europe/Paris"}
REPEATED_HOUR_ARCHIVES = {
    "metadata": {"261025-0240": "00:40", "261025-0210": "01:10"},
    "mtime": {"261025-0220": "00:20", "261025-0240": "01:40"},
    "contiguity": {
        "261025-0150": "23:50",
        "261025-0200": "00:00",
        "261025-0240": "01:40",
        "261025-0250": "01:50",
        "261025-0300": "02:00",
    },
    "name order": {"1_261025-0240": "00:40", "2_261025-0210": "01:10"},
    "equal names": {
        "261025-0210": "00:10",
        "261025-0230": "00:30",
        "261025-0210 (1)": "01:10",
        "261025-0230 (1)": "01:30",
    },
}


@pytest.mark.parametrize("evidence", REPEATED_HOUR_ARCHIVES)
def test_names_in_the_repeated_hour_are_resolved(tmp_path, evidence):
    archive = REPEATED_HOUR_ARCHIVES[evidence]
    (tmp_path / "cam").mkdir()
    write_repeated_hour(tmp_path / "cam", [(*item, evidence) for item in archive.items()])
    joined = load_source(tmp_path, **REPEATED_HOUR_KEYS, join=True)
    positions = read_positions(joined)[::60]
    starts = [format_utc(position.origin + position.time)[11:16] for position in positions]
    assert starts == list(archive.values())
    assert read_warnings(joined) == ()
    # Unjoined files with different prefixes count as different cameras.
    if evidence == "name order":
        return
    tasks = load_plan(tmp_path, **REPEATED_HOUR_KEYS).tasks
    for name, expected_start in archive.items():
        assert format_utc(tasks[f"cam/{name}.mkv"].source.open().origin)[11:16] == expected_start


def test_a_repeated_creation_time_is_resolved(tmp_path):
    paths = [
        write_video(tmp_path / f"cam/{index}.mp4", IMAGES[:20], f"2026-10-25T{local_time}Z")
        for index, local_time in enumerate(["02:59:58", "02:00:00"])
    ]
    first_end = datetime.fromisoformat("2026-10-25T01:00:00Z").timestamp()
    os.utime(paths[0], (first_end, first_end))
    source = load_source(tmp_path, uri="cam", join=True, time_zone="Europe/Paris")
    position = read_positions(source)[20]
    assert position.origin + position.time == pytest.approx(first_end)
    assert read_warnings(source) == ()


def test_a_name_that_stays_ambiguous_is_reported(tmp_path):
    (tmp_path / "cam").mkdir()
    files = [("261025-0230", "00:30", None), ("261025-0400", "03:00", None)]
    write_repeated_hour(tmp_path / "cam", files)
    (warning,) = read_warnings(load_source(tmp_path, **REPEATED_HOUR_KEYS, join=True))
    assert "assumed 2026-10-25T00:30:00Z" in warning.message
    with pytest.raises(InputError, match="ambiguous in Europe/Paris"):
        load_plan(tmp_path, **REPEATED_HOUR_KEYS).tasks["cam/261025-0230.mkv"].source.open()


def test_identity_and_dwell_time_continue_across_files(tmp_path, archive_keys):
    zone = {
        "type": "zone",
        "name": "all",
        "points": [[0, 0], [999, 0], [0, 999]],
        "dwell_seconds": 3,
    }
    targets = [{"box": [value / 2 for value in video_factory.get_lap_box(0)]}]
    plan = load_plan(tmp_path, [zone], **archive_keys, targets=targets, until=4)
    steps = LocalRun(plan.tasks["cam"], plan.settings).steps
    events = [(event.type, event.frame) for step in steps for event in step.events]
    assert events == [("started", 0), ("enter", 0), ("dwell", 30), ("exit", 39), ("ended", 39)]


def test_images_are_read_in_natural_order(tmp_path):
    (tmp_path / "images").mkdir()
    for index in range(12):
        image = np.full((48, 64, 3), 20 * index, np.uint8)
        cv2.imwrite(str(tmp_path / f"images/f{index}.PNG"), image)
    frames = read_source(tmp_path, uri="images", fps=4)
    assert [frame.time for frame in frames] == [index / 4 for index in range(12)]
    mean_lumas = [frame.planes[0].mean() for frame in frames]
    assert all(earlier < later for earlier, later in pairwise(mean_lumas))
