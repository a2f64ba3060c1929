"""One model for the camera threads of a process, with one batch from their concurrent steps."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import ismethod
from itertools import islice
from typing import Any, cast

from followspot.errors import WorkerLostError
from followspot.frame import Frame
from followspot.pipeline.distributed.activity import ActivityMarker
from followspot.trackers.base import Model, Scene
from followspot.types import Observation

type StepBatch = Sequence[tuple[Scene[Any], Frame]]


class SharedStepError(WorkerLostError):
    """A step of several cameras failed. Any of them may be the cause, and be partly updated."""


@dataclass(eq=False)
class _StepRequest:
    batch: StepBatch
    marker: ActivityMarker
    result: list[list[Observation]] | BaseException | None = None


class ModelBatcher:
    """Gives one thread at a time the model. That thread also runs all the steps that are queued."""

    def __init__(self, model: Model[Any]) -> None:
        self.model = model
        self._condition = threading.Condition()
        self._is_in_use = False
        self._requests: list[_StepRequest] = []

    def create_proxy(self, marker: ActivityMarker) -> Model[Any]:
        """Return the model as the camera with `marker` must use it."""
        return cast(Model[Any], _ModelProxy(self, marker))

    def step_scenes(self, batch: StepBatch, marker: ActivityMarker) -> list[list[Observation]]:
        """Return the result of `Model.step`. It never delays a step to enlarge the batch."""
        request = _StepRequest(batch, marker)
        with self._condition:
            self._requests.append(request)
        with self.acquire_model(marker, lambda: request.result is not None):
            if request.result is None:
                self._run_queued_requests()
        if isinstance(request.result, BaseException):
            raise request.result
        assert request.result is not None
        return request.result

    @contextmanager
    def acquire_model(
        self, marker: ActivityMarker, is_unneeded: Callable[[], bool] = lambda: False
    ) -> Iterator[None]:
        """Exclude other threads during the block, unless `is_unneeded` becomes true first."""
        with marker.exclude_wait(), self._condition:
            self._condition.wait_for(lambda: is_unneeded() or not self._is_in_use)
            is_owner = not is_unneeded()
            self._is_in_use |= is_owner
        try:
            yield
        finally:
            if is_owner:
                with self._condition:
                    self._is_in_use = False
                    self._condition.notify_all()

    def _run_queued_requests(self) -> None:
        with self._condition:
            requests = self._requests
            self._requests = []
        for request in requests:
            request.marker.mark_busy()
        try:
            outputs = iter(self.model.step([item for each in requests for item in each.batch]))
        except BaseException as error:
            is_shared = len(requests) > 1
            for request in requests:
                request.result = SharedStepError("a shared step failed") if is_shared else error
        else:
            for request in requests:
                request.result = list(islice(outputs, len(request.batch)))


class _ModelProxy:
    """Forwards each attribute of a model, which need not be thread-safe, through its batcher."""

    def __init__(self, batcher: ModelBatcher, marker: ActivityMarker) -> None:
        self._batcher = batcher
        self._marker = marker

    def step(self, batch: StepBatch) -> list[list[Observation]]:
        return self._batcher.step_scenes(batch, self._marker)

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._batcher.model, name)
        if not ismethod(attribute):
            return attribute
        return self._batcher.acquire_model(self._marker)(attribute)
