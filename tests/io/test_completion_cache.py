"""The scheduling order and the records that `run` and `eval` both use."""

from typing import NamedTuple

import pytest

from followspot.io.completion_cache import CompletionRecord, schedule_pending_work


class FakeWorkItem(NamedTuple):
    size: int
    has_record: bool = False

    def is_complete(self):
        return self.has_record


def test_pending_work_is_scheduled_largest_first():
    items = [FakeWorkItem(1), FakeWorkItem(3, has_record=True), FakeWorkItem(2)]
    assert [item.size for item in schedule_pending_work(items)] == [2, 1]
    assert [item.size for item in schedule_pending_work(items, redo=True)] == [3, 2, 1]


def test_a_record_matches_only_its_fingerprint(tmp_path):
    record = CompletionRecord(tmp_path / "records/item.json")
    assert not record.has_fingerprint("first")
    record.write_fields("first", seconds=1.5)
    assert record.has_fingerprint("first")
    assert not record.has_fingerprint("second")
    assert record.read_fields()["seconds"] == 1.5
    record.path.unlink()
    assert not record.has_fingerprint("first")


@pytest.mark.parametrize("content", [b"", b"0123abcd", b"1234", b"{}", b"\xff"])
def test_a_corrupt_record_does_not_match(tmp_path, content):
    record = CompletionRecord(tmp_path / "item.json")
    record.path.write_bytes(content)
    assert not record.has_fingerprint("0123abcd")
