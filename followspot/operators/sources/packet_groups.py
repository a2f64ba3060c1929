"""Splits a file's video packets into groups of pictures (GOPs), which can be skipped undecoded."""

from collections.abc import Iterable, Iterator

import av

from followspot.operators.sources.ffmpeg import Packet

MAX_GROUP_PACKETS = 600
MAX_GROUP_BYTES = 32 * 2**20
_FORMATS_WITHOUT_PTS = ("avi", "asf", "mxf")

type PacketGroup = list[Packet]
"""The packets from one keyframe to the next, in decoding order."""


def group_packets(packets: Iterable[Packet], stream: av.VideoStream) -> Iterator[PacketGroup]:
    """Yield the groups of `packets`. One that exceeds the limits is split, without a keyframe."""
    format_name = stream.container.format.name
    codec = stream.codec_context
    # These formats may store only decoding times. FFmpeg derives correct presentation times for
    # MPEG-4 part 2, but for H.264 it gives each image the time of the next packet.
    has_unreliable_pts = format_name in _FORMATS_WITHOUT_PTS and codec.name != "mpeg4"
    has_b_frames = codec.has_b_frames
    group: PacketGroup = []
    byte_count = 0
    for packet in packets:
        if has_unreliable_pts:
            packet.pts = None if has_b_frames else packet.dts
        is_full = len(group) == MAX_GROUP_PACKETS or byte_count > MAX_GROUP_BYTES
        if group and (packet.is_keyframe or is_full):
            yield group
            group = []
            byte_count = 0
        group.append(packet)
        byte_count += packet.size
    if group:
        yield group


def is_skippable(group: PacketGroup, next_group: PacketGroup) -> bool:
    """Return whether `group` can be timed without decoding, and decoding can restart after it."""
    return (
        bool(next_group)
        and group[0].is_keyframe
        and next_group[0].is_keyframe
        and all(packet.pts is not None for packet in (*group, *next_group))
    )


def get_displayed_packets(group: PacketGroup) -> list[Packet]:
    """Return the packets that produce a frame."""
    return [packet for packet in group if not packet.is_discard]


def get_leading_packets(group: PacketGroup) -> list[Packet]:
    """Return the packets of an open GOP that are displayed before its keyframe."""
    keyframe_pts = group[0].pts
    if keyframe_pts is None:
        return []
    return [
        packet
        for packet in get_displayed_packets(group)
        if packet.pts is not None and packet.pts < keyframe_pts
    ]
