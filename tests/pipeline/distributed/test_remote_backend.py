"""The decoder's side of the split placement."""

from types import SimpleNamespace

from followspot.operators.sources import synthetic
from followspot.pipeline.distributed import remote_backend
from followspot.pipeline.stream.messages import FrameInput, StreamConfig


def test_frames_in_flight_are_bounded(monkeypatch):
    # As with a real actor's handle, each call returns at once, however busy the actor is.
    tracker = SimpleNamespace(
        open_session=SimpleNamespace(remote=lambda settings, config: "session"),
        track_chunk=SimpleNamespace(remote=lambda session_id, index, chunk: [None] * len(chunk)),
        close_session=SimpleNamespace(remote=lambda session_id: None),
    )
    monkeypatch.setattr(remote_backend.ray, "get", lambda reply: reply)
    decoded_count = 0

    def generate_inputs():
        nonlocal decoded_count
        for frame in synthetic.convert_to_frames(synthetic.generate_street()):
            decoded_count += 1
            yield FrameInput(frame)

    backend = remote_backend.create_remote_backend(tracker, None)
    results = backend(StreamConfig(), generate_inputs())
    read_ahead_counts = [decoded_count - message.frame.index for message, _ in results]
    assert len(read_ahead_counts) == 200
    expected_limit = remote_backend.MAX_CHUNK_LENGTH * remote_backend.MAX_CHUNKS_IN_FLIGHT
    assert max(read_ahead_counts) == expected_limit
