"""Exact serialization of plain state to MessagePack, without pickle.

A record is stored with its tag, its fields and its version. Stored checkpoints must open in every
later release, so a class keeps its tag, a new field needs a default, and any other change to its
fields needs an upgrade function.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from followspot.errors import RunError
from followspot.types import Box, Observation, Start

type Fields = dict[str, Any]
type Upgrade = Callable[[Fields], Fields]
"""Converts a record's fields to the next version. Nested records are already decoded."""

# MessagePack extension codes.
_TUPLE = 0
_ARRAY = 1
_SCALAR = 2
_RECORD = 3


@dataclass
class RawRecord:
    """A stored record whose class has not been looked up, and so need not be imported."""

    tag: str
    fields: Fields
    version: int = 1


class _RecordType(NamedTuple):
    tag: str
    record_class: type
    upgrades: tuple[Upgrade, ...]

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)


_TYPES_BY_TAG: dict[str, _RecordType] = {}
_TYPES_BY_CLASS: dict[type, _RecordType] = {}


def saved[C: type](name: str, *upgrades: Upgrade) -> Callable[[C], C]:
    """Register a dataclass or named tuple under the tag `name`. Shared objects are copied.

    `upgrades[0]` converts version 1 to version 2, and so on. Never edit a released upgrade.
    """

    def register_class(record_class: C) -> C:
        record_type = _RecordType(name, record_class, upgrades)
        _TYPES_BY_TAG[name] = _TYPES_BY_CLASS[record_class] = record_type
        return record_class

    return register_class


def rename_fields(**new_names: str) -> Upgrade:
    """Return an upgrade that renames fields, given as `old_name="new_name"`."""
    return lambda stored: {new_names.get(name, name): value for name, value in stored.items()}


def drop_fields(*names: str) -> Upgrade:
    """Return an upgrade that removes the fields with these `names`."""
    return lambda stored: {name: value for name, value in stored.items() if name not in names}


# Registered here, so that the command line can import these classes without NumPy.
saved("box")(Box)
saved("start")(Start)
saved("observation")(Observation)


def dumps(value: Any) -> bytes:
    """Serialize None, numbers, text, bytes, lists, tuples, dicts, arrays and `saved` classes."""
    import msgpack

    data: bytes = msgpack.packb(value, default=_encode_extension, strict_types=True)
    return data


def loads(data: bytes) -> Any:
    """Deserialize `data`, upgrading each record to its current version."""
    return _unpack_records(data, _build_record)


def loads_raw(data: bytes) -> Any:
    """Deserialize `data` with each record as a `RawRecord`, which `dumps` writes back unchanged."""
    return _unpack_records(data, RawRecord)


def check_version(tag: str, version: int, max_version: int) -> None:
    """Raise `RunError` if a record's `version` is newer than this release's `max_version`."""
    if version > max_version:
        raise RunError(
            f"checkpoint record {tag!r} has version {version}, from a newer release; "
            f"this release reads up to version {max_version}"
        )


def _encode_extension(value: Any) -> Any:
    import msgpack

    if type(value) is tuple:
        return msgpack.ExtType(_TUPLE, dumps(list(value)))
    if isinstance(value, np.ndarray | np.generic):
        code = _ARRAY if isinstance(value, np.ndarray) else _SCALAR
        return msgpack.ExtType(code, dumps([value.dtype.str, list(value.shape), value.tobytes()]))
    if type(value) is RawRecord:
        return msgpack.ExtType(_RECORD, dumps([value.tag, value.fields, value.version]))
    if not (record_type := _TYPES_BY_CLASS.get(type(value))):
        raise TypeError(f"a checkpoint cannot hold {type(value).__name__}; mark it with @saved")
    names = getattr(value, "_fields", None) or [field.name for field in fields(value)]
    values = {name: getattr(value, name) for name in names}
    return msgpack.ExtType(_RECORD, dumps([record_type.tag, values, record_type.version]))


def _unpack_records(data: bytes, record_factory: Callable[..., Any]) -> Any:
    import msgpack

    decode_extension = partial(_decode_extension, record_factory)
    return msgpack.unpackb(data, ext_hook=decode_extension, strict_map_key=False)


def _decode_extension(record_factory: Callable[..., Any], code: int, data: bytes) -> Any:
    items = _unpack_records(data, record_factory)
    if code == _TUPLE:
        return tuple(items)
    if code == _RECORD:
        # Release 0.2.1 stored only the tag and the fields, which means version 1.
        return record_factory(*items)
    dtype, shape, buffer = items
    array = np.frombuffer(buffer, dtype).reshape(shape).copy()
    return array if code == _ARRAY else array[()]


def _build_record(tag: str, values: Fields, version: int = 1) -> Any:
    if not (record_type := _TYPES_BY_TAG.get(tag)):
        raise RunError(f"checkpoint record {tag!r} is unknown; is its plugin installed?")
    check_version(tag, version, record_type.version)
    for upgrade in record_type.upgrades[version - 1 :]:
        values = upgrade(values)
    return record_type.record_class(**values)
