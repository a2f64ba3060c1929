"""Masking the secrets in a camera's settings, and restoring those that an edit echoes."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from followspot import plugins
from followspot.errors import FieldError, InputError
from followspot.io.urls import Address, is_url

MASK = "***"
"""Later sinks of one type have `***2`, `***3` and so on, so that each mask names one secret."""
_MASK_PATTERN = re.compile(r"\*\*\*\d*")
_PUBLIC_SINK_KEYS = ("type", "events")


def mask_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return valid `settings` with a mask for each password, and for each URL's path and query."""
    sinks_by_mask = _index_sinks(settings)
    masked_sinks = [_mask_sink(sink, mask) for (_, mask), sink in sinks_by_mask.items()]
    return dict(settings, uri=_mask_url(settings["uri"], MASK), sinks=masked_sinks)


def restore_secrets(edit: Mapping[str, Any], stored_settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the unvalidated `edit` with each mask replaced by its secret in `stored_settings`.

    Raise FieldError for a mask that has no secret, or whose secret would go to another host.
    """
    restored = dict(edit)
    if isinstance(uri := edit.get("uri"), str):
        with FieldError.prefix_keys("uri"):
            restored["uri"] = _restore_url(uri, {MASK: stored_settings.get("uri")})
    if isinstance(sinks := edit.get("sinks"), list):
        restored["sinks"] = []
        for index, sink in enumerate(sinks):
            with FieldError.prefix_keys("sinks", index):
                restored["sinks"].append(_restore_sink(sink, stored_settings))
    return restored


def _index_sinks(settings: Mapping[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    """Return the sinks in order, by their type and their mask."""
    counts: Counter[str] = Counter()
    sinks_by_mask = {}
    for sink in settings.get("sinks", ()):
        sink_type = sink["type"]
        counts[sink_type] += 1
        mask = MASK if counts[sink_type] == 1 else f"{MASK}{counts[sink_type]}"
        sinks_by_mask[sink_type, mask] = sink
    return sinks_by_mask


def _mask_sink(sink: Mapping[str, Any], mask: str) -> dict[str, Any]:
    """Mask a built-in sink's URL, or else every text, list and mapping, which may be secret."""
    if _is_built_in_sink(sink["type"]):
        return dict(sink, url=_mask_url(sink["url"], mask))
    return {
        key: mask
        if key not in _PUBLIC_SINK_KEYS and isinstance(value, str | list | dict)
        else value
        for key, value in sink.items()
    }


def _is_built_in_sink(sink_type: str) -> bool:
    if sink_type not in plugins.list_plugins("sinks"):
        return False
    return bool(plugins.load_plugin("sinks", sink_type).__module__.startswith("followspot."))


def _restore_sink(sink: Any, stored_settings: Mapping[str, Any]) -> Any:
    if not isinstance(sink, dict):
        return sink
    stored_sinks = {
        mask: stored_sink
        for (sink_type, mask), stored_sink in _index_sinks(stored_settings).items()
        if sink_type == sink.get("type")
    }
    restored = dict(sink)
    for key, value in sink.items():
        if not isinstance(value, str):
            continue
        secrets = {mask: stored_sink.get(key) for mask, stored_sink in stored_sinks.items()}
        with FieldError.prefix_keys(str(key)):
            is_mask = _MASK_PATTERN.fullmatch(value)
            restored[key] = _get_secret(value, secrets) if is_mask else _restore_url(value, secrets)
    return restored


def _mask_url(url: str, mask: str) -> str:
    address = _parse_url(url)
    if address.password:
        address = replace(address, password=mask)
    elif address.user:
        # A user name without a password is usually a token.
        address = replace(address, user=mask)
    if address.path_and_query not in ("", "/"):
        address = replace(address, path_and_query=f"/{mask}")
    return address.format_url().replace("%2A%2A%2A", MASK).replace(":@", "@")


def _restore_url(url: str, secret_urls: Mapping[str, Any]) -> str:
    """Return `url` with each masked part taken from the URL in `secret_urls`, which is by mask."""
    if MASK not in url or not is_url(url):
        return url
    if not url.isprintable():
        raise InputError("the URL holds characters that are not printable")
    address = _parse_url(url)
    masks = {
        "user": address.user or "",
        "password": address.password,
        "path_and_query": address.path_and_query.removeprefix("/"),
    }
    for part_name, mask in masks.items():
        if not _MASK_PATTERN.fullmatch(mask):
            continue
        stored_address = _parse_url(_get_secret(mask, secret_urls))
        if str(stored_address) != str(address):
            raise InputError(
                f"{mask} stands for a secret of {stored_address}; give the whole URL for {address}"
            )
        address = replace(address, **{part_name: getattr(stored_address, part_name)})
    return address.format_url()


def _get_secret(mask: str, secrets: Mapping[str, Any]) -> Any:
    if secrets.get(mask) is None:
        raise InputError(
            f"{mask:.20} stands for a stored secret, but there is none; give the value"
        )
    return secrets[mask]


def _parse_url(url: str) -> Address:
    """Parse a URL of any protocol. Raise InputError if it is invalid."""
    return Address.from_url(url, [url.strip().partition(":")[0].lower()] if is_url(url) else [])
