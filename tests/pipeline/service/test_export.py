"""Exports the files of a source from a schema-1 fixture."""

import asyncio
import shutil
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import pytest

from followspot.errors import ConflictError
from followspot.io.file_identity import compute_identity
from followspot.operators.base import FileSink
from followspot.operators.sinks.tables import Csv
from followspot.operators.sources.recording import Recording
from followspot.pipeline.config.task import Output, Task
from followspot.pipeline.service.export import write_source_outputs
from followspot.pipeline.store import jobs, sources
from followspot.pipeline.store.database import Store
from tests.helpers.documents import read_csv_rows
from tests.pipeline.stream.release_fixture import JOBS, MEDIA_DIRECTORY, extract_database


@dataclass(frozen=True, kw_only=True)
class FrameEventSink(FileSink):
    """Records the index of each decoded frame with each of its events."""

    needs_frames = True
    pairs: list = field(default_factory=list)

    @contextmanager
    def writer(self, file, source, live):
        file.touch()
        yield lambda step: self.pairs.extend((step.frame.index, event) for event in step.events)


@pytest.mark.parametrize("has_identity", [False, True])
def test_frames_are_exported_only_from_the_tracked_recording(tmp_path, has_identity):
    extract_database("recordings", tmp_path / "followspot.db")
    video_path = shutil.copyfile(MEDIA_DIRECTORY / "blackout.mp4", tmp_path / "video.mp4")
    sink = FrameEventSink(path="frames")
    outputs = (Output(Csv(path="rows"), tmp_path / "rows"), Output(sink, tmp_path / "frames"))
    with closing(Store(tmp_path)) as store:
        job = store.run_query_blocking(jobs.get_job, JOBS["longterm"]["id"])
        source = store.run_query_blocking(sources.get_source, job.number, None)
        task = Task(source.name, Recording((video_path,)), outputs=outputs)
        if has_identity:
            identity = compute_identity([video_path])
            asyncio.run(store.run_update(sources.save_identity, source.id, identity))

        write_source_outputs(store, job.number, task, True, threading.Event())
        assert sink.pairs
        assert all(index == event.frame for index, event in sink.pairs)

        for output in outputs:
            output.path.unlink()
        shutil.copyfile(MEDIA_DIRECTORY / "street.mp4", video_path)
        with pytest.raises(ConflictError, match="has changed since the job tracked it"):
            write_source_outputs(store, job.number, task, True, threading.Event())
    assert read_csv_rows(tmp_path / "rows")
    assert not (tmp_path / "frames").exists()
