"""Expansion of one entry under `sources` to the cameras and recordings that it names."""

import math
from datetime import datetime, tzinfo
from pathlib import Path

from followspot.errors import FieldError, InputError
from followspot.io.urls import is_url
from followspot.operators.sources.base import Source
from followspot.operators.sources.factory import SourceOptions, create_sources
from followspot.operators.sources.hardware_decoding import check_device_type
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.start_time import NamePattern, convert_to_posix, load_time_zone
from followspot.operators.sources.time_bound import TimeBound
from followspot.pipeline.config.paths import PathResolver
from followspot.pipeline.config.schema import SourceSpec

_CAMERA_KEYS = ("timeout_seconds", "ca_file", "verify_tls")
_RECORDING_KEYS = ("join", "fps", "start_time", "name_pattern", "since", "skip_still", "backward")


def expand_source(
    spec: SourceSpec, resolver: PathResolver, output_directories: set[Path]
) -> dict[str, Source]:
    """Return the entry's sources by name, skipping files under `output_directories`.

    The files of a directory or glob are named NAME/PATH, so that no two share an output.
    """

    def find_input_files(text: str) -> tuple[Path, list[Path]]:
        root, files = resolver.find_files(text)
        if root in output_directories:
            return root, files
        return root, [file for file in files if output_directories.isdisjoint(file.parents)]

    with FieldError.prefix_keys("uri"):
        uri = resolver.expand_variables(spec.uri)
    if spec.hardware_decoder:
        with FieldError.prefix_keys("hardware_decoder"):
            check_device_type(spec.hardware_decoder)
    build_options = _build_camera_options if is_url(uri) else _build_recording_options
    options = build_options(spec, resolver)
    with FieldError.prefix_keys("uri"):
        sources = create_sources(
            uri, options, resolver.base_directory, resolver.resolve_input, find_input_files
        )
    video_count = sum(
        isinstance(source, Recording) and source.image_fps is None for source in sources.values()
    )
    if spec.start_time and video_count > 1:
        raise FieldError("is one file's start; use name_pattern, or join", "start_time")
    return {_format_source_name(spec.name, path): source for path, source in sources.items()}


def _format_source_name(entry_name: str, relative_path: Path) -> str:
    return Path(entry_name, relative_path).as_posix().encode(errors="backslashreplace").decode()


def _reject_keys(spec: SourceSpec, keys: tuple[str, ...], source_kind: str) -> None:
    for key in keys:
        if getattr(spec, key) != SourceSpec.model_fields[key].default:
            raise FieldError(f"applies only to a {source_kind}", key)


def _build_camera_options(spec: SourceSpec, resolver: PathResolver) -> SourceOptions:
    _reject_keys(spec, _RECORDING_KEYS, "recording")
    if spec.time_zone:
        with FieldError.prefix_keys("time_zone"):
            load_time_zone(spec.time_zone)
    tls_trust: Path | bool = spec.verify_tls
    if spec.ca_file and spec.verify_tls:
        with FieldError.prefix_keys("ca_file"):
            tls_trust = resolver.resolve_input(spec.ca_file)
            if not tls_trust.is_file():
                raise InputError(f"{tls_trust}: no such file")
    if isinstance(spec.until, datetime):
        raise FieldError("for a camera, give the seconds to run for", "until")
    return SourceOptions(
        analysis_fps=spec.analysis_fps,
        hardware_decoder=spec.hardware_decoder,
        timeout_seconds=spec.timeout_seconds,
        tls_trust=tls_trust,
        duration_seconds=spec.until or math.inf,
    )


def _build_recording_options(spec: SourceSpec, resolver: PathResolver) -> SourceOptions:
    _reject_keys(spec, _CAMERA_KEYS, "camera")
    with FieldError.prefix_keys("time_zone"):
        zone = load_time_zone(spec.time_zone) if spec.time_zone else None
    with FieldError.prefix_keys("start_time"):
        start = convert_to_posix(spec.start_time, zone) if spec.start_time else None
    since = _parse_time_bound(spec, "since", zone, default=0)
    until = _parse_time_bound(spec, "until", zone, default=math.inf)
    if since.is_utc == until.is_utc and since.seconds >= until.seconds:
        raise FieldError("must be later than since", "until")
    return SourceOptions(
        analysis_fps=spec.analysis_fps,
        hardware_decoder=spec.hardware_decoder,
        image_fps=spec.fps,
        start=NamePattern(spec.name_pattern, zone) if spec.name_pattern else start,
        since=since,
        until=until,
        skip_still=spec.skip_still,
        time_zone=zone,
        allow_playlists=not resolver.is_sandboxed,
        join=spec.join,
    )


def _parse_time_bound(spec: SourceSpec, key: str, zone: tzinfo | None, default: float) -> TimeBound:
    value = getattr(spec, key)
    with FieldError.prefix_keys(key):
        return TimeBound.from_value(default if value is None else value, zone)
