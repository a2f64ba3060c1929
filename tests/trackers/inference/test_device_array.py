"""Arrays on a torch device must behave as NumPy's, alone and in the step of `longterm`."""

from copy import deepcopy
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import torch

from followspot.operators.sources import synthetic
from followspot.trackers.base import Scene
from followspot.trackers.inference.device_array import DeviceArray, upload_values
from followspot.trackers.inference.loading import read_weights
from followspot.trackers.inference.torch_engine import TorchEngine
from followspot.trackers.loading import load_model
from followspot.trackers.longterm import batch
from followspot.trackers.longterm.table import TRACK_DTYPE, write_rows
from followspot.trackers.longterm.target import gather_targets
from followspot.trackers.settings import Settings
from followspot.types import Start
from tests.trackers.inference.devices import parametrize_device

EXPRESSIONS = {
    "weak scalars": lambda floats, mask: 1 - 0.5 * floats**2,
    "mask times a scalar": lambda floats, mask: 0.3 * ~mask,
    "host operand": lambda floats, mask: np.maximum(floats, np.arange(4.0)) * mask,
    "comparison of masks": lambda floats, mask: mask > (floats == floats.max(1)[:, None]),
    "where": lambda floats, mask: np.where(mask, floats, -np.inf),
    "where with scalars": lambda floats, mask: np.where(mask, 0.2, 0.15),
    "products": lambda floats, mask: np.vecdot(floats @ floats.mT, floats[:, 0]),
    "indices": lambda floats, mask: floats[np.arange(5), floats.argmax(1), None],
    "empty index": lambda floats, mask: floats[[]],
    "mask index": lambda floats, mask: floats.take([3, 0], 1)[mask.any(1)],
    "concatenation": lambda floats, mask: np.concatenate([floats, np.ones((5, 1))], 1),
}


@parametrize_device
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression_has_the_values_and_dtype_of_numpy(name, device):
    rng = np.random.default_rng(0)
    for dtype in (np.float32, np.float64):
        arguments = [rng.normal(size=(5, 4)).astype(dtype), rng.random((5, 4)) < 0.3]
        expected = EXPRESSIONS[name](*arguments)
        actual = EXPRESSIONS[name](*(upload_values(array, device) for array in arguments))
        assert isinstance(actual, DeviceArray)
        np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-4, strict=True)


@parametrize_device
def test_fields_of_records_are_views(device):
    def modify_records(records):
        selected = records.take([2, 0])
        selected["boxes"][:, 1, 2:] += 1.5
        selected["lost"] = np.array([True, False])
        selected["view_count"] += selected["lost"]
        np.copyto(selected["score"], 0.5, where=selected["lost"])
        write_rows(records, np.array([1, 2]), selected)
        return np.asarray(records)

    records = np.zeros(3, TRACK_DTYPE)
    records["time"] = [1, 2, 3]
    actual = modify_records(upload_values(records, device))
    assert (actual == modify_records(records)).all()
    assert actual["view_count"].tolist() == [0, 1, 0]


def test_unsupported_function_is_an_error_and_not_a_download():
    with pytest.raises(TypeError, match="no implementation found"):
        np.median(DeviceArray(torch.ones(3)))


def copy_scene_to_host(scene):
    """Return a copy of `scene` whose table is on the host, made as a checkpoint makes it."""
    targets = {
        name: type(target)(**{field: deepcopy(getattr(target, field)) for field in target._fields})
        for name, target in scene.targets.items()
    }
    return deepcopy(replace(scene, targets=targets))


@parametrize_device
def test_step_on_the_device_equals_the_step_on_the_host(device, monkeypatch):
    """The van passes behind the parked kiosk, is lost and re-detected, and then there is a gap."""
    model = load_model(Settings(device="cpu"))
    model.engine = TorchEngine(read_weights(Settings()), device)
    starts = [Start("kiosk", synthetic.KIOSK), Start("van", synthetic.get_van_box(0.4), 2)]
    scene = Scene.from_starts(starts)
    van_states = []
    for frame in synthetic.convert_to_frames(synthetic.generate_street(5), 5):
        if frame.index == 36:
            scene.mark_gap(frame)
        host_scene = copy_scene_to_host(scene)
        monkeypatch.setattr(batch, "MIN_DEVICE_TARGET_COUNT", 3)
        (expected,) = model.step([(host_scene, frame)])
        monkeypatch.setattr(batch, "MIN_DEVICE_TARGET_COUNT", 1)
        (actual,) = model.step([(scene, frame)])
        assert [row.state for row in actual] == [row.state for row in expected]
        van_states += [row.state for row in actual[1:]]
        for name, target in scene.targets.items():
            columns = target.columns
            for field, values in host_scene.targets[name].columns.items():
                np.testing.assert_allclose(columns[field], values, atol=1e-3, err_msg=field)
    assert [state for state, _ in groupby(van_states)] == ["tracking", "lost"] * 2 + ["tracking"]
    assert host_scene.targets["van"].table.is_on_host
    assert not scene.targets["van"].table.is_on_host
    assert gather_targets(list(scene.targets.values())).is_on_host
