"""The edits that delete, split and merge stored tracks. They need no tracking."""

from collections.abc import Sequence
from itertools import dropwhile

from followspot.errors import FieldError
from followspot.io.keyframes import Keyframe
from followspot.pipeline.service.corrections.stored_track import StoredTrack
from followspot.pipeline.store.edits import TrackEdit
from followspot.pipeline.stream.results import FrameStamp
from followspot.types import Observation


def delete_track(track: StoredTrack) -> TrackEdit:
    """Return the edit that removes all of a target's rows and keyframes."""
    since = track.first_row.time if track.first_row else 0.0
    until = track.last_row.time if track.last_row else 0.0
    return TrackEdit(track.name, since, until, (), ())


def split_track(
    track: StoredTrack, keyframes: Sequence[Keyframe], frame_index: int, new_name: str
) -> list[TrackEdit]:
    """Return the edits that give the rows from `frame_index` on to a new target."""
    first_row = track.find_row_from(frame_index)
    later_rows = list(track.iterate_rows(first_row.time)) if first_row else []
    moved_rows = list(dropwhile(lambda row: row.box is None, later_rows))
    if not moved_rows or first_row == track.first_row:
        raise FieldError(
            f"target {track.name!r} needs a box both before frame {frame_index} and from it on",
            "frame",
        )
    until = later_rows[-1].time
    kept_keyframes = [keyframe for keyframe in keyframes if keyframe.frame < frame_index]
    moved_keyframes = [keyframe for keyframe in keyframes if keyframe.frame >= moved_rows[0].frame]
    return [
        TrackEdit(track.name, later_rows[0].time, until, (), kept_keyframes),
        TrackEdit(
            new_name,
            moved_rows[0].time,
            until,
            [row._replace(target=new_name) for row in moved_rows],
            [keyframe._replace(target=new_name) for keyframe in moved_keyframes],
        ),
    ]


def merge_tracks(
    track: StoredTrack,
    keyframes: Sequence[Keyframe],
    other: StoredTrack,
    other_keyframes: Sequence[Keyframe],
) -> list[TrackEdit]:
    """Return the edits that give the rows of `other` to `track`, except where that has a box."""
    removal = delete_track(other)
    track_rows = {row.frame: row for row in track.iterate_rows(removal.since, removal.until)}
    moved_rows = {
        row.frame: row._replace(target=track.name)
        for row in other.iterate_rows()
        if row.frame not in track_rows or (row.box and not track_rows[row.frame].box)
    }
    gap_rows = {row.frame: row._replace(target=track.name) for row in _fill_gap(track, other)}
    rows = [row for _, row in sorted((track_rows | moved_rows | gap_rows).items())]
    merged_keyframes = {keyframe.frame: keyframe for keyframe in keyframes} | {
        keyframe.frame: keyframe._replace(target=track.name)
        for keyframe in other_keyframes
        if keyframe.box and keyframe.frame in moved_rows
    }
    first_moved_row = next((row for row in moved_rows.values() if row.box), None)
    if first_moved_row and _is_absent_at(keyframes, first_moved_row.frame):
        frame_index = first_moved_row.frame
        merged_keyframes[frame_index] = Keyframe(track.name, first_moved_row.box, frame_index)
    since = rows[0].time if rows else removal.since
    until = rows[-1].time if rows else removal.until
    return [removal, TrackEdit(track.name, since, until, rows, list(merged_keyframes.values()))]


def _is_absent_at(keyframes: Sequence[Keyframe], frame_index: int) -> bool:
    earlier_keyframes = [keyframe for keyframe in keyframes if keyframe.frame <= frame_index]
    return bool(earlier_keyframes) and earlier_keyframes[-1].box is None


def _fill_gap(track: StoredTrack, other: StoredTrack) -> list[Observation]:
    """Return lost rows for the frames between the end of one track and the start of the other."""
    for earlier, later in ((track, other), (other, track)):
        end = earlier.last_row
        start = later.first_row
        if end and start and start.frame > end.frame + 1:
            # Frames without any row are not stored. One suffices to report the target as lost.
            period = (start.time - end.time) / (start.frame - end.frame)
            next_frame = FrameStamp(end.frame + 1, round(end.time + period, 6))
            frames = track.list_frames_between(end.time, start.time)
            if not frames or frames[0].time > next_frame.time + period:
                frames.insert(0, next_frame)
            return [
                Observation(
                    frame,
                    time,
                    track.name,
                    None,
                    0.0,
                    end.utc and end.utc + time - end.time,
                    end.label,
                )
                for frame, time in frames
            ]
    return []
