"""Measures how far a recording can be sought."""

from contextlib import suppress

from followspot.errors import InputError
from followspot.operators.sources.recording import Recording
from followspot.operators.sources.video_file import VideoFile


def measure_duration(recording: Recording) -> float:
    """Return the seconds from the first frame to the last, without gaps between joined files."""
    if recording.image_fps:
        return (len(recording.files) - 1) / recording.image_fps
    # This raises if no file can be read. Like a reader, the loop skips the other unreadable ones.
    recording.open()
    last_frame_time = 0.0
    next_start_time = 0.0
    for path in recording.files:
        with suppress(InputError):
            file = VideoFile(path, recording.allow_playlists)
            last_frame_time = next_start_time + file.measure_last_frame_time()
            next_start_time = last_frame_time + float(1 / file.fps)
    return last_frame_time
