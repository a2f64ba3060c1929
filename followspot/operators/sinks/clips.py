"""Writes the video around events as MP4 files in a directory, with an index of the events."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, fields
from datetime import tzinfo
from pathlib import Path

from followspot.errors import require_field
from followspot.io.results import build_event_record
from followspot.operators.base import FileSink, Operator, Write
from followspot.operators.clips.camera_output import CameraClipOutput
from followspot.operators.clips.effects import list_shapes
from followspot.operators.clips.output import ClipOutput, IndexEntry, OutputOptions
from followspot.operators.clips.recording_output import RecordingClipOutput
from followspot.operators.clips.settings import ClipSettings, ClipStyle
from followspot.operators.sources.base import Source, SourceReader
from followspot.operators.sources.camera import CameraReader
from followspot.operators.sources.recording import Recording

INDEX_FILE_NAME = "clips.jsonl"


@dataclass(frozen=True, kw_only=True)
class Clips(ClipSettings, FileSink):
    """A directory of MP4 clips around events, copied without re-encoding. Overlapping ones merge.

    `clips.jsonl` in it lists each event with its file. The service keeps a camera's clips in its
    own store instead, where `/v1/events/{id}/clip` reads them.
    """

    path: str = "clips/{source}"
    style: ClipStyle = "original"
    """`plain` plays in browsers, `annotated` has boxes, and `blurred` hides all but the targets."""

    def __post_init__(self) -> None:
        super().__post_init__()
        is_directory = not self.path.lower().endswith(".mp4")
        require_field(self, "path", is_directory, "a directory, such as clips/{source}")

    @property
    def needs_frames(self) -> bool:  # type: ignore[override]
        """The service then replays rows and events together, which these styles depend on."""
        return self.style in ("annotated", "blurred")

    def get_settings(self) -> ClipSettings:
        """Return the fields that a camera of the service uses."""
        return ClipSettings(
            **{item.name: getattr(self, item.name) for item in fields(ClipSettings)}
        )

    def bind_source(
        self,
        source: Source,
        reader: SourceReader | None,
        operators: Sequence[Operator],
        time_zone: tzinfo,
    ) -> FileSink:
        """Return the sink for one source. A camera's needs its `reader`, which has the packets."""
        video = source if isinstance(source, Recording) else reader
        assert isinstance(video, Recording | CameraReader)
        options = OutputOptions(self.get_settings(), self.style, list_shapes(operators), time_zone)
        return _BoundClips(path=self.path, video=video, options=options)

    def writer(self, file: Path, source: str, live: bool) -> AbstractContextManager[Write]:
        raise TypeError("the clips sink needs its source's video; call bind_source first")


@dataclass(frozen=True, kw_only=True)
class _BoundClips(FileSink):
    """The sink of one source. Its file is the index, and the clips go beside that."""

    video: Recording | CameraReader
    options: OutputOptions

    @contextmanager
    def writer(self, file: Path, source: str, live: bool) -> Iterator[Write]:
        def write_entry(entry: IndexEntry) -> None:
            position = {"clip": entry.file_name, "clip_seconds": round(entry.offset_seconds, 3)}
            print(json.dumps(build_event_record(source, entry.event) | position), file=index_file)

        with file.open("w", buffering=1, encoding="utf-8") as index_file:
            output: ClipOutput
            if isinstance(self.video, Recording):
                output = RecordingClipOutput(self.options, file.parent, write_entry, self.video)
                yield output.write_step
                # After an error or an interruption, the clips that are still open are not cut.
                output.close()
            else:
                output = CameraClipOutput(self.options, file.parent, write_entry, self.video)
                with closing(output):
                    yield output.write_step
