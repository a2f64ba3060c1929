"""Translation of pydantic's errors to one line that names the key, the value and the constraint."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from followspot.errors import FieldError
from followspot.io.urls import redact_urls

KeyPath = tuple[str | int, ...]
_UNKNOWN_KEY_ERRORS = ("extra_forbidden", "unexpected_keyword_argument")


def format_key_path(keys: KeyPath) -> str:
    """Format `keys` as in `sources[0].uri`."""
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key:.80}" for key in keys)
    return redact_urls(path.removeprefix("."))


def translate_validation_errors(
    errors: Sequence[ErrorDetails], model: type[BaseModel] | None = None
) -> FieldError:
    """Return the most relevant of `errors`. With `model`, its message lists the allowed keys."""
    # A misspelled key also makes the correct one missing; the misspelling is the cause.
    error = min(errors, key=lambda error: error["type"] == "missing")
    keys, allowed_keys = _resolve_location(error, model) if model else (error["loc"], [])
    error_type = error["type"]
    context = error.get("ctx", {})
    value = error["input"]
    cause = context.get("error")
    if isinstance(cause, FieldError):
        return FieldError(str(cause), *keys, *cause.keys)
    if error_type == "missing":
        return FieldError("this key is required", *keys)
    if error_type == "union_tag_not_found":
        return FieldError("this key is required", *keys, "type")
    if error_type in _UNKNOWN_KEY_ERRORS:
        unknown_key = redact_urls(f"{keys[-1]!r:.80}")
        return FieldError(f"unknown key {unknown_key}; allowed: {', '.join(allowed_keys)}", *keys)
    if error_type == "union_tag_invalid":
        keys = (*keys, "type")
        value = context["tag"]
        cause = context["expected_tags"]
    elif error_type in ("model_type", "dataclass_type") and allowed_keys:
        cause = f"a mapping with the keys {', '.join(allowed_keys)}"
    allowed = str(cause or error["msg"]).removeprefix("Input should be ")
    may_hold_password = keys[-1:] in (("uri",), ("url",))
    description = "a URL or path" if may_hold_password else _format_value(value)
    return FieldError(f"got {description}; allowed: {allowed}", *keys)


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return redact_urls(f"[{', '.join(map(_abbreviate_item, value[:9]))}]")[:80]
    return redact_urls("{…}" if isinstance(value, dict) else repr(value))[:80]


def _abbreviate_item(item: Any) -> str:
    if isinstance(item, dict):
        return "{…}"
    return "[…]" if isinstance(item, list) else str(item)


def _resolve_location(error: ErrorDetails, model: type[BaseModel]) -> tuple[KeyPath, list[str]]:
    """Return the error's key path without pydantic's union tags, and the keys allowed there."""
    schema = node = model.model_json_schema()
    keys: list[str | int] = []

    def resolve_reference(reference: str) -> Any:
        return schema["$defs"][reference.rpartition("/")[2]]

    for key in error["loc"]:
        if "discriminator" in node:
            node = resolve_reference(node["discriminator"]["mapping"][key])
        elif isinstance(key, int):
            node = node.get("items", {})
            keys.append(key)
        elif "properties" in node:
            node = node["properties"].get(key, node)
            keys.append(key)
        if "$ref" in node:
            node = resolve_reference(node["$ref"])
    return tuple(keys), list(node.get("properties", ()))
