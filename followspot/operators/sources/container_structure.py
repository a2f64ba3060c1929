"""Checks the sizes that a container declares against its file.

FFmpeg's demuxers end at a truncation, and resynchronize after damage, without returning an error.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from followspot.operators.sources.transport_stream import PACKET_SIZE, SYNC_BYTE

_SEARCH_CHUNK_BYTES = 2**20
_MATROSKA_SEGMENT = 0x18538067
_MATROSKA_CLUSTER = 0x1F43B675
_MATROSKA_LEAF_IDS = frozenset({
    0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367,
    0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF, 0xEC, 0xBF,
})  # fmt: skip
"""The EBML header, and the other children of a segment and of a cluster."""
_FLV_TAG_TYPES = (8, 9, 18)
_ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TRANSPORT_PACKET_STRIDES = (188, 192, 204)


class StructureDefect(NamedTuple):
    """The first element of a file that is invalid, or that extends past the file's end."""

    offset: int
    is_truncation: bool


def find_structure_defect(path: Path, format_name: str) -> StructureDefect | None:
    """Return the file's first defect. None if it has none, or if its format is not checked."""
    if not (find_defect := _FINDERS_BY_FORMAT.get(format_name)):
        return None
    with path.open("rb") as file:
        return find_defect(file, os.fstat(file.fileno()).st_size)


def has_lost_transport_sync(path: Path, start: int, end: int) -> bool:
    """Return whether the bytes from the MPEG-TS packet at `start` to `end` are not all packets."""
    with path.open("rb") as file:
        data = _read_at(file, start, min(max(end - start, 0), _SEARCH_CHUNK_BYTES))
    # A packet of 192 bytes has its sync byte after a prefix of 4.
    return not any(
        set(data[offset::stride]) <= {SYNC_BYTE}
        for stride in _TRANSPORT_PACKET_STRIDES
        for offset in (0, 4)
    )


def _read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _find_fragmented_mp4_defect(file: BinaryIO, file_size: int) -> StructureDefect | None:
    """Return a defect among the fragments. An unfragmented MP4 is checked by its index instead."""
    offset = 0
    is_fragmented = False
    while offset < file_size:
        header = _read_at(file, offset, 16)
        size = int.from_bytes(header[:4])
        box_type = header[4:8]
        if size == 1:
            size = int.from_bytes(header[8:])
        is_fragmented = is_fragmented or box_type == b"moof"
        is_overrun = offset + size > file_size
        if len(header) < 8 or (is_overrun and box_type in (b"moof", b"mdat")):
            return StructureDefect(offset, is_truncation=True) if is_fragmented else None
        if size < 8 or is_overrun:
            # Padding or a vendor's trailer may follow the last fragment.
            if is_fragmented and _contains_after(file, offset, b"moof"):
                return StructureDefect(offset, is_truncation=False)
            return None
        offset += size
    return None


def _contains_after(file: BinaryIO, offset: int, marker: bytes) -> bool:
    while chunk := _read_at(file, offset, _SEARCH_CHUNK_BYTES + len(marker)):
        if marker in chunk:
            return True
        offset += _SEARCH_CHUNK_BYTES
    return False


def _find_matroska_defect(file: BinaryIO, file_size: int) -> StructureDefect | None:
    offset = 0
    segment_end = None
    cluster_end = 0
    while offset < (segment_end or max(file_size, cluster_end)):
        header = _read_at(file, offset, 12)
        # The count of leading zero bits gives the length of an EBML integer.
        id_length = 9 - int.from_bytes(header[:1]).bit_length()
        size_length = 9 - int.from_bytes(header[id_length : id_length + 1]).bit_length()
        header_length = id_length + size_length
        if header_length > len(header):
            return StructureDefect(offset, is_truncation=len(header) < 12)
        element_id = int.from_bytes(header[:id_length])
        unknown_size = 2 ** (7 * size_length) - 1
        size = int.from_bytes(header[id_length:header_length]) & unknown_size
        end = None if size == unknown_size else offset + header_length + size
        if element_id == _MATROSKA_SEGMENT:
            segment_end = end if size else None
            offset += header_length
        elif element_id == _MATROSKA_CLUSTER:
            cluster_end = end or 0
            offset += header_length
        elif element_id not in _MATROSKA_LEAF_IDS or end is None:
            return StructureDefect(offset, is_truncation=False)
        elif end > file_size:
            return StructureDefect(offset, is_truncation=True)
        else:
            offset = end
    return None


def _find_flv_defect(file: BinaryIO, file_size: int) -> StructureDefect | None:
    offset = int.from_bytes(_read_at(file, 5, 4)) + 4
    while offset < file_size:
        header = _read_at(file, offset, 4)
        if header[0] not in _FLV_TAG_TYPES:
            return StructureDefect(offset, is_truncation=False)
        end = offset + 11 + int.from_bytes(header[1:])
        if end > file_size:
            return StructureDefect(offset, is_truncation=True)
        offset = end + 4
    return None


def _find_avi_defect(file: BinaryIO, file_size: int) -> StructureDefect | None:
    offset = 0
    riff_end = 0
    while (header := _read_at(file, offset, 8)).startswith(b"RIFF") or offset + 8 <= riff_end:
        size = int.from_bytes(header[4:], "little")
        # A file that was written to a pipe has this placeholder.
        if size == 0xFFFFFFFF:
            return None
        if not header[:4].replace(b" ", b"").isalnum():
            return StructureDefect(offset, is_truncation=False)
        if offset + 8 + size > file_size:
            return StructureDefect(offset, is_truncation=True)
        if header.startswith(b"RIFF"):
            riff_end = offset + 8 + size
            offset += 12
        else:
            offset += 8 + size + size % 2
    return None


def _find_asf_defect(file: BinaryIO, file_size: int) -> StructureDefect | None:
    _, _, properties = file.read(_SEARCH_CHUNK_BYTES).partition(_ASF_FILE_PROPERTIES_GUID)
    declared_size = int.from_bytes(properties[24:32], "little")
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    if declared_size > file_size and not is_broadcast:
        return StructureDefect(0, is_truncation=True)
    return None


def _find_transport_stream_defect(file: BinaryIO, file_size: int) -> StructureDefect | None:
    """Return a defect if the file ends within a packet."""
    tail = _read_at(file, max(file_size - 1024, 0), 1024)
    for stride in _TRANSPORT_PACKET_STRIDES:
        # The shortest distance comes last, because payloads can repeat the sync byte.
        for distance in range(stride, 0, -1):
            if tail[-distance::-stride][:4] == bytes([SYNC_BYTE] * 4):
                is_partial = distance < PACKET_SIZE
                return StructureDefect(file_size - distance, True) if is_partial else None
    return None


_FINDERS_BY_FORMAT: dict[str, Callable[[BinaryIO, int], StructureDefect | None]] = {
    "mov": _find_fragmented_mp4_defect,
    "matroska": _find_matroska_defect,
    "flv": _find_flv_defect,
    "avi": _find_avi_defect,
    "asf": _find_asf_defect,
    "mpegts": _find_transport_stream_defect,
}
