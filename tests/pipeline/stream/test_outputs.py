"""Which names a task's files get, when its result is complete, incomplete or interrupted."""

from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pytest

from followspot.io.completion_cache import stat_files
from followspot.operators.base import FileSink
from followspot.operators.sinks.report import Report, write_report
from followspot.operators.source_warnings import SourceWarning
from followspot.operators.sources.factory import create_source
from followspot.pipeline.config.task import Output, Task
from followspot.pipeline.stream.outputs import OutputResult, open_outputs


@dataclass(frozen=True, kw_only=True)
class TextSink(FileSink):
    text: str

    @contextmanager
    def writer(self, file, source, live):
        file.write_text(self.text)
        yield lambda step: None
        if self.text == "unwritable":
            raise OSError("the disk is full")


@pytest.fixture
def create_task(clip, tmp_path):
    def create_task(*texts):
        paths = (tmp_path / f"{name}.csv" for name in "ab")
        outputs = (
            Output(TextSink(path=str(path), text=text), path)
            for path, text in zip(paths, texts, strict=False)
        )
        return Task("video", create_source(str(clip)), (), (), tuple(outputs))

    return create_task


def write_outputs(task, is_incomplete=False):
    result = OutputResult()
    with open_outputs(task, result=result):
        result.is_incomplete = is_incomplete
    return result


def interrupt_outputs(task, reserve_final_names):
    with suppress(KeyboardInterrupt), open_outputs(task, reserve_final_names):
        raise KeyboardInterrupt


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.mark.parametrize("reserve_final_names", [True, False])
def test_an_interruption_keeps_the_complete_result(create_task, tmp_path, reserve_final_names):
    write_outputs(create_task("complete"))
    interrupt_outputs(create_task("partial"), reserve_final_names)
    assert read_files(tmp_path) == {"a.csv": "complete", "a.incomplete.csv": "partial"}
    write_outputs(create_task("new"))
    assert read_files(tmp_path) == {"a.csv": "new"}


def test_an_interruption_takes_unused_final_names_only_on_request(create_task, tmp_path):
    interrupt_outputs(create_task("first"), reserve_final_names=True)
    assert read_files(tmp_path) == {"a.incomplete.csv": "first"}
    for text in ("second", "third"):
        interrupt_outputs(create_task(text), reserve_final_names=False)
        assert read_files(tmp_path) == {"a.csv": text, "a.incomplete.csv": text}


def test_an_incomplete_result_replaces_only_an_incomplete_one(create_task, tmp_path):
    for text in ("first", "second"):
        assert write_outputs(create_task(text), is_incomplete=True).paths == [tmp_path / "a.csv"]
        assert read_files(tmp_path) == {"a.csv": text}
    (tmp_path / "a.csv").write_text("corrected by hand")
    result = write_outputs(create_task("third", "third"), is_incomplete=True)
    assert [path.name for path in result.paths] == ["a.incomplete.csv", "b.incomplete.csv"]
    assert read_files(tmp_path).keys() == {"a.csv", "a.incomplete.csv", "b.incomplete.csv"}
    assert read_files(tmp_path)["a.csv"] == "corrected by hand"


def test_a_sink_that_fails_at_the_end_keeps_all_earlier_files(create_task, tmp_path):
    write_outputs(create_task("old", "old"))
    with pytest.raises(OSError, match="full"):
        write_outputs(create_task("unwritable", "new"))
    assert read_files(tmp_path) == {"a.csv": "old", "b.csv": "old"}


def test_the_last_of_two_concurrent_runs_wins(create_task, tmp_path):
    last_result = OutputResult()
    with open_outputs(create_task("last", "last"), result=last_result):
        first_result = write_outputs(create_task("first", "first"))
    assert read_files(tmp_path) == {"a.csv": "last", "b.csv": "last"}
    assert last_result.file_statuses == stat_files(last_result.paths) != first_result.file_statuses


def test_a_report_that_would_omit_earlier_results_gets_the_incomplete_name(tmp_path):
    report_path = tmp_path / "report.html"
    digest_paths = {name: tmp_path / f"{name}.json" for name in ("old", "new")}
    with Report(path=str(report_path)).writer(digest_paths["old"], "old", live=False):
        pass
    write_report(report_path, "First title", digest_paths, {})
    write_report(report_path, "Second title", digest_paths, {"old": "cannot be read"})
    assert "First title" in report_path.read_text()
    assert "Second title" in (tmp_path / "report.incomplete.html").read_text()
    write_report(report_path, "Third title", digest_paths, {"new": "cannot be read"})
    assert "Third title" in report_path.read_text()
    assert not (tmp_path / "report.incomplete.html").exists()
    (tmp_path / "old.incomplete.json").write_text(digest_paths["old"].read_text())
    warnings = {"old": (SourceWarning("truncated", "is truncated", is_incomplete=True),)}
    write_report(report_path, "Fourth title", digest_paths, {}, warnings)
    assert "Fourth title" in (tmp_path / "report.incomplete.html").read_text()
