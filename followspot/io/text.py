"""Decoding of user-edited text files."""

from pathlib import Path

from followspot.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def read_text(path: Path, max_bytes: int) -> str:
    """Return the decoded contents of `path`, which must not exceed `max_bytes`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: is over the limit of {max_bytes // 2**20} MiB")
    return decode_text(data, str(path))


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252. `name` identifies `data` in the error message."""
    import chardet

    detection = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    try:
        return data.decode(detection["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{name}: is not text in UTF-8, UTF-16 or Windows-1252") from None
