"""Conversion of a request's pipeline to one that `followspot run` accepts from any directory."""

import copy
import os
from dataclasses import replace
from typing import Any

from followspot.io.urls import Address, is_url
from followspot.pipeline.config.loader import validate_pipeline
from followspot.pipeline.config.paths import PathResolver, get_path_fields

DEFAULT_SINKS = [
    {"type": "csv", "path": "out/{source}.csv"},
    {"type": "events", "path": "out/{source}.events.jsonl"},
]


def build_portable_document(document: Any, resolver: PathResolver) -> dict[str, Any]:
    """Return `document` with absolute paths, and an environment variable for each password."""
    spec = validate_pipeline(document)
    result = copy.deepcopy(document)
    passwords: list[str] = []

    def replace_password(url: str, variable_prefix: str) -> str:
        address = Address.from_url(url, [url.strip().partition(":")[0].lower()])
        if not address.password:
            return url
        if address.password not in passwords:
            passwords.append(address.password)
        number = passwords.index(address.password) + 1
        variable = f"${{{variable_prefix}_PASSWORD{number if number > 1 else ''}}}"
        # A placeholder, since the variable itself would be percent-encoded.
        return replace(address, password="\0").format_url().replace("%00", variable, 1)

    for source in result["sources"]:
        for key in ("uri", "targets_file", "ca_file"):
            if not (text := source.get(key)):
                continue
            if key == "uri" and is_url(text):
                source[key] = replace_password(text, "CAMERA")
            else:
                source[key] = os.fspath(resolver.resolve_input(text))
    sections = [result.get("tracker"), *result.get("operators", ())]
    for settings, section in zip([spec.tracker, *spec.operators], sections, strict=True):
        for key, path in get_path_fields(settings).items():
            section[key] = os.fspath(resolver.resolve_input(path))
    for sink in result.get("sinks", ()):
        if is_url(sink.get("url", "")):
            sink["url"] = replace_password(sink["url"], "RECEIVER")
    return dict(result, sinks=result.get("sinks") or DEFAULT_SINKS)
