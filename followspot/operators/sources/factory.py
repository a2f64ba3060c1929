"""Creates sources from a URI: a camera URL, a video file, a directory or a glob pattern."""

import glob
import math
import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

from followspot.errors import InputError
from followspot.io.images import DEFAULT_IMAGE_FPS, IMAGE_SUFFIXES, list_images
from followspot.io.paths import get_natural_sort_key
from followspot.io.urls import Address, check_no_credentials, is_url
from followspot.operators.sources.base import Source
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.repeated_hour import AmbiguousRun, find_ambiguous_runs
from followspot.operators.sources.start_time import NamePattern
from followspot.operators.sources.time_bound import TimeBound

VIDEO_SUFFIXES = frozenset({
    ".264", ".265", ".3gp", ".asf", ".avi", ".dav", ".flv", ".h264", ".h265", ".hevc", ".m2ts",
    ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv",
    ".ts", ".vob", ".webm", ".wmv", ".y4m",
})  # fmt: skip
_VIDEO_SIGNATURE = re.compile(
    rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI |DHAV|(G.{187}){3}G", re.DOTALL
)
"""Matches the start of an MP4, Matroska, AVI, Dahua or MPEG-TS file."""

type FileSearch = Callable[[str], tuple[Path, Sequence[Path]]]
"""Returns the root directory of a directory or glob pattern, and the files that it matches."""


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """Options for the created sources. `Camera` and `Recording` document the shared fields."""

    analysis_fps: float | None = None
    hardware_decoder: str | None = None

    # Cameras only.
    timeout_seconds: float | None = None
    tls_trust: Path | bool = True
    duration_seconds: float = math.inf

    # Recordings only.
    image_fps: float | None = None
    start: float | NamePattern | None = None
    time_zone: tzinfo | None = None
    since: TimeBound = TimeBound(0.0)  # noqa: RUF009
    until: TimeBound = TimeBound(math.inf)  # noqa: RUF009
    skip_still: bool = False
    allow_playlists: bool = True
    join: bool = False
    """Whether all matched videos form one recording."""


def create_source(uri: str | os.PathLike[str]) -> Source:
    """Return the source for a camera URL, a video file or a directory of images."""
    (source,) = create_sources(os.fspath(uri), SourceOptions()).values()
    return source


def create_sources(
    uri: str,
    options: SourceOptions,
    base_directory: Path = Path(),
    resolve_path: Callable[[str], Path] = Path,
    search_files: FileSearch | None = None,
) -> dict[Path, Source]:
    """Return the sources for `uri`, keyed by their paths relative to the search root.

    The key is `Path()` if `uri` itself is the source. `resolve_path` resolves `uri` against
    `base_directory`. Without `search_files` there is exactly one source: glob characters are
    literal, and a directory is one image sequence.
    """
    if is_url(uri):
        return {Path(): _create_camera(uri, options)}
    check_no_credentials(uri, base_directory)
    path = resolve_path(uri)
    is_directory = path.is_dir()
    is_pattern = not path.exists() and glob.has_magic(uri)
    if search_files and (is_directory or is_pattern):
        root, files = search_files(uri)
        # A pattern such as `*.bin` selects its files as videos, whatever their suffix.
        has_explicit_suffix = is_pattern and bool(Path(uri).suffix.strip(".*"))
        if recordings := _create_recordings(root, files, has_explicit_suffix, options):
            return recordings
        raise InputError(f"{uri}: holds no videos or images")
    if not is_directory:
        return {Path(): _create_video_recordings([path], options)[path]}
    if images := list_images(path):
        excluded_files = _find_excluded_images(sorted(path.glob("[!.]*")))
        return {
            Path(): replace(_create_image_recording(images, options), excluded_files=excluded_files)
        }
    raise InputError(f"{path}: holds no images; for a directory of videos, use `followspot run`")


def _create_recordings(
    root: Path, files: Sequence[Path], has_explicit_suffix: bool, options: SourceOptions
) -> dict[Path, Source]:
    """Return a recording for each video or, if there is none, for each directory of images."""
    videos = []
    images_by_directory = defaultdict(list)
    other_files = []
    unreadable_directories = []
    for file in files:
        suffix = file.suffix.lower()
        if file.is_dir():
            unreadable_directories.append(file)
        elif suffix in IMAGE_SUFFIXES:
            images_by_directory[file.parent].append(file)
        elif suffix in VIDEO_SUFFIXES or has_explicit_suffix:
            videos.append(file)
        else:
            other_files.append(file)
    if not videos:
        recordings = {
            directory: _create_image_recording(images, options)
            for directory, images in images_by_directory.items()
        }
    elif options.join:
        recordings = {root: _join_videos(videos, options)}
    else:
        recordings = _create_video_recordings(videos, options)
    excluded_files = tuple(filter(_is_video, other_files))
    if not videos:
        excluded_files += _find_excluded_images(other_files)
    # One warning is enough for the whole directory.
    if first_path := next(iter(recordings), None):
        recordings[first_path] = replace(
            recordings[first_path],
            excluded_files=excluded_files,
            unreadable_directories=tuple(unreadable_directories),
        )
    return {path.relative_to(root): recording for path, recording in recordings.items()}


def _get_media_type(path: Path) -> str:
    """Return the top-level MIME type of the path's extension, or an empty string."""
    mime_type, _ = mimetypes.guess_file_type(path)
    return (mime_type or "").partition("/")[0]


def _is_video(path: Path) -> bool:
    """Return whether the extension or the first bytes of `path` are those of a video."""
    media_type = _get_media_type(path)
    if media_type in ("video", "audio", "image", "text"):
        return media_type == "video"
    if not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return bool(_VIDEO_SIGNATURE.match(file.read(1024)))
    return False


def _find_excluded_images(paths: Iterable[Path]) -> tuple[Path, ...]:
    """Return the images among `paths` whose format is not read."""
    return tuple(
        path
        for path in paths
        if path.suffix.lower() not in IMAGE_SUFFIXES and _get_media_type(path) == "image"
    )


def _join_videos(videos: Sequence[Path], options: SourceOptions) -> Recording:
    """Return one recording of `videos`. Its reader orders the files with ambiguous names."""
    pattern = options.start
    if not isinstance(pattern, NamePattern):
        return _create_recording(sorted(videos, key=get_natural_sort_key), options)
    recording = _create_recording(sorted(videos, key=pattern.parse_candidates), options)
    return replace(recording, ambiguous_runs=tuple(find_ambiguous_runs(videos, pattern)))


def _create_video_recordings(
    videos: Sequence[Path], options: SourceOptions
) -> dict[Path, Recording]:
    """Return a recording for each video, by path."""
    recordings = {video: _create_recording([video], options) for video in videos}
    pattern = options.start
    if isinstance(pattern, NamePattern):
        for run in _find_runs_by_camera(videos, pattern):
            for video in run:
                if len(pattern.parse_candidates(video)) > 1:
                    recordings[video] = replace(recordings[video], ambiguous_runs=(run,))
    return recordings


def _find_runs_by_camera(videos: Sequence[Path], pattern: NamePattern) -> Iterator[AmbiguousRun]:
    videos_by_camera = defaultdict(list)
    for video in videos:
        # A name that does not match fails only its own source.
        with suppress(InputError):
            videos_by_camera[pattern.get_series_key(video)].append(video)
    for camera_videos in videos_by_camera.values():
        yield from find_ambiguous_runs(camera_videos, pattern)


def _create_image_recording(images: Sequence[Path], options: SourceOptions) -> Recording:
    return _create_recording(images, options, options.image_fps or DEFAULT_IMAGE_FPS)


def _create_recording(
    files: Sequence[Path], options: SourceOptions, image_fps: float | None = None
) -> Recording:
    return Recording(
        tuple(files),
        image_fps=image_fps,
        start=options.start,
        time_zone=options.time_zone,
        since=options.since,
        until=options.until,
        analysis_fps=options.analysis_fps,
        hardware_decoder=options.hardware_decoder,
        skip_still=options.skip_still,
        allow_playlists=options.allow_playlists,
    )


def _create_camera(url: str, options: SourceOptions) -> Source:
    # Imported here, so that tracking a file does not load the networking modules.
    from followspot.operators.sources.camera import Camera
    from followspot.operators.sources.packet_receiver import CAMERA_SCHEMES

    return Camera(
        Address.from_url(url, CAMERA_SCHEMES),
        timeout_seconds=options.timeout_seconds or Camera.timeout_seconds,
        tls_trust=options.tls_trust,
        duration_seconds=options.duration_seconds,
        analysis_fps=options.analysis_fps,
        hardware_decoder=options.hardware_decoder,
    )
