"""The batching of concurrent steps, and the markers that name a crash's suspects."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from followspot.pipeline.distributed import activity
from followspot.pipeline.distributed.activity import ActivityMarker, pop_suspects
from followspot.pipeline.distributed.shared_model import ModelBatcher, SharedStepError
from tests.helpers.processes import wait_until


class BlockingModel:
    """Doubles each item of a batch once `is_released` is set, and fails on a negative item."""

    def __init__(self):
        self.batches = []
        self.is_released = threading.Event()

    def step(self, batch):
        self.batches.append(batch)
        self.is_released.wait()
        if min(batch) < 0:
            raise ValueError("negative")
        return [2 * item for item in batch]


def step_concurrently(directory, first_batch, *queued_batches):
    """Step `queued_batches` while `first_batch` holds the model. Return the futures and batches."""
    model = BlockingModel()
    batcher = ModelBatcher(model)
    futures = []
    with ThreadPoolExecutor(1 + len(queued_batches)) as executor:
        for index, batch in enumerate([first_batch, *queued_batches]):
            proxy = batcher.create_proxy(ActivityMarker(directory, index))
            futures.append(executor.submit(proxy.step, batch))
            wait_until(lambda count=index: model.batches and len(batcher._requests) == count)
        model.is_released.set()
    return futures, model.batches


def test_steps_that_wait_for_the_model_become_one_batch(tmp_path):
    futures, batches = step_concurrently(tmp_path, [1], [2, 3], [4])
    assert batches == [[1], [2, 3, 4]]
    assert [future.result() for future in futures] == [[2], [4, 6], [8]]


def test_an_error_fails_only_the_cameras_of_its_batch(tmp_path):
    futures, _ = step_concurrently(tmp_path, [-1], [2])
    with pytest.raises(ValueError, match="negative"):
        futures[0].result()
    assert futures[1].result() == [4]

    futures, _ = step_concurrently(tmp_path, [1], [-2], [3])
    assert futures[0].result() == [2]
    assert all(isinstance(future.exception(), SharedStepError) for future in futures[1:])


def test_suspects_are_the_hung_cameras_or_else_the_busy_ones(tmp_path, monkeypatch):
    def create_markers():
        markers = [ActivityMarker(tmp_path / "host", index) for index in range(3)]
        markers[1].mark_busy()
        return markers

    create_markers()[2].mark_busy()
    assert sorted(pop_suspects(tmp_path / "host")) == [1, 2]
    assert not (tmp_path / "host").exists()

    markers = create_markers()
    later_time = activity.time.monotonic() + activity.HANG_SECONDS + 1
    monkeypatch.setattr(activity.time, "monotonic", lambda: later_time)
    markers[2].mark_busy()
    assert [marker.is_hung for marker in markers] == [False, True, False]
    assert pop_suspects(tmp_path / "host") == [1]
