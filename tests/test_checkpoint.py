"""Serialization of state, and the versions of single records."""

import pickle
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from followspot import Box, Start, checkpoint, plugins
from followspot.checkpoint import RawRecord, rename_fields, saved
from followspot.errors import RunError
from followspot.operators.sources import synthetic
from followspot.trackers.base import Scene
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings

pytestmark = pytest.mark.usefixtures("shared_engines")

LEAF_VALUES = (
    st.none()
    | st.integers(-(2**63), 2**63)
    | st.floats()
    | st.text()
    | st.binary()
    | st.floats(width=32).map(np.float32)
    | st.builds(Box, *[st.floats()] * 4)
    | arrays(st.sampled_from(["uint8", "float32"]), st.sampled_from([(0, 0), (3,), (2, 2)]))
)
NESTED_VALUES = st.recursive(
    LEAF_VALUES,
    lambda items: st.lists(items) | st.lists(items).map(tuple) | st.dictionaries(st.text(), items),
)


@saved("test.counter", rename_fields(n="count"), rename_fields(count="total"))
@dataclass
class VersionedCounter:
    total: int


@given(NESTED_VALUES)
def test_values_round_trip_exactly(value):
    data = checkpoint.dumps(value)
    assert repr(checkpoint.loads(data)) == repr(value)
    assert checkpoint.dumps(checkpoint.loads(data)) == data
    assert checkpoint.dumps(checkpoint.loads_raw(data)) == data


def test_unregistered_class_is_rejected():
    with pytest.raises(TypeError, match="@saved"):
        checkpoint.dumps(pickle.Pickler)


@pytest.mark.parametrize(("version", "field_name"), [(1, "n"), (2, "count"), (3, "total")])
def test_record_is_upgraded_from_each_version(version, field_name):
    data = checkpoint.dumps(RawRecord("test.counter", {field_name: 7}, version))
    assert checkpoint.loads(data) == VersionedCounter(7)


def test_record_from_newer_release_is_rejected():
    data = checkpoint.dumps(RawRecord("test.counter", {"total": 7}, 4))
    with pytest.raises(RunError, match=r"'test.counter' has version 4, from a newer .* version 3"):
        checkpoint.loads(data)


def test_unknown_tag_is_rejected_unless_loaded_raw():
    record = RawRecord("test.missing", {"total": 7})
    data = checkpoint.dumps(record)
    assert checkpoint.loads_raw(data) == record
    with pytest.raises(RunError, match=r"'test.missing' is unknown; is its plugin installed"):
        checkpoint.loads(data)


@pytest.mark.parametrize("tracker_name", plugins.list_plugins("trackers"))
def test_tracker_resumes_exactly_from_any_frame(tracker_name):
    model = load_model(Settings(tracker_name, "cpu", redetect=True))
    frame_count = 200 if tracker_name == "longterm" else 4
    frames = islice(synthetic.convert_to_frames(synthetic.generate_street()), frame_count)
    starts = [Start("van", synthetic.get_van_box(0))]
    uninterrupted_scene = Scene.from_starts(starts)
    restored_scene = Scene.from_starts(starts)
    for frame in frames:
        restored_scene = checkpoint.loads(checkpoint.dumps(restored_scene))
        assert model.step([(uninterrupted_scene, frame)]) == model.step([(restored_scene, frame)])
