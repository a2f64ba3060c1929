"""The connection between a source's loop and its processor."""

from collections.abc import Callable, Generator, Iterable
from typing import Any

from followspot.pipeline.stream.messages import StreamConfig, StreamInput, StreamOutput
from followspot.pipeline.stream.processor import StreamProcessor
from followspot.trackers.base import Model

type TrackedSteps = Generator[tuple[StreamInput, StreamOutput], None, None]
type TrackingBackend = Callable[[StreamConfig, Iterable[StreamInput]], TrackedSteps]
"""Yields each input with its output, in order, and may read ahead. Placements differ only here."""


def create_local_backend(model: Model[Any]) -> TrackingBackend:
    """Return a backend that tracks with `model` in the calling process."""

    def track_stream(config: StreamConfig, messages: Iterable[StreamInput]) -> TrackedSteps:
        processor = StreamProcessor(model, config)
        for message in messages:
            model_input = processor.prepare_model_input(message)
            observations = model.step([model_input])[0] if model_input else []
            yield message, processor.process_input(message, observations)

    return track_stream
