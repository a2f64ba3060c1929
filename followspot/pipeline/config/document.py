"""Parsing of a pipeline's YAML or JSON, keeping the line of each key for error messages."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from followspot.errors import FieldError, InputError
from followspot.pipeline.config.validation_errors import KeyPath, format_key_path

MAX_VALUE_COUNT = 500_000
"""Counted with aliases expanded."""
MAX_DEPTH = 20


class YamlDocument:
    """Parsed YAML whose scalars stay strings until the schema types them.

    That keeps names such as `007` and `no` intact. ruamel.yaml's round-trip loader also gives line
    numbers, but it converts such scalars, and takes 1.9 times as long on 2,000 sources.
    """

    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._line_numbers: dict[KeyPath, int] = {(): 1}
        self._value_count = 0
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line_number = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(f"{name}:{line_number}: is not valid YAML: {error.problem}") from None
        except yaml.YAMLError:
            raise InputError(f"{name}: is not valid YAML: it contains control characters") from None
        except RecursionError:
            raise self._create_error((), f"is nested over {MAX_DEPTH} deep") from None
        if root is None:
            raise InputError(f"{name}: is empty; a pipeline needs sources and sinks")
        self.data = self._convert_node(root, (), 0)

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Prefix the line number and key path to any FieldError that the block raises."""
        try:
            yield
        except FieldError as error:
            raise type(error)(self._format_message(error.keys, str(error)), *error.keys) from None

    def _create_error(self, keys: KeyPath, message: str) -> FieldError:
        return FieldError(self._format_message(keys, message), *keys)

    def _format_message(self, keys: KeyPath, message: str) -> str:
        known_keys = keys
        while known_keys not in self._line_numbers:
            known_keys = known_keys[:-1]
        key_prefix = f"{format_key_path(keys)}: " if keys else ""
        return f"{self._name}:{self._line_numbers[known_keys]}: {key_prefix}{message}"

    def _convert_node(self, node: yaml.Node, keys: KeyPath, depth: int) -> Any:
        self._value_count += 1
        if self._value_count > MAX_VALUE_COUNT:
            raise self._create_error(
                (), f"has over {MAX_VALUE_COUNT} values, with its aliases expanded"
            )
        if depth > MAX_DEPTH:
            raise self._create_error(keys[:1], f"is nested over {MAX_DEPTH} deep")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            items = []
            for index, item in enumerate(node.value):
                self._line_numbers[*keys, index] = item.start_mark.line + 1
                items.append(self._convert_node(item, (*keys, index), depth + 1))
            return items
        return self._convert_mapping(node, keys, depth)

    def _convert_mapping(self, node: yaml.Node, keys: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        explicit: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._create_error(
                    keys, "has a key that is not plain text; quote text with braces"
                )
            if key.tag.endswith(":merge") and isinstance(value, yaml.MappingNode):
                merged |= self._convert_node(value, keys, depth + 1)
                continue
            child_keys = (*keys, key.value)
            self._line_numbers[child_keys] = key.start_mark.line + 1
            if key.value in explicit:
                raise self._create_error(child_keys, "this key is repeated")
            explicit[key.value] = self._convert_node(value, child_keys, depth + 1)
        return merged | explicit


def parse_json(body: str | bytes) -> Any:
    """Parse a request's JSON body, rejecting repeated keys as `YamlDocument` does."""
    try:
        return json.loads(body, object_pairs_hook=_build_unique_mapping)
    except RecursionError:
        raise InputError(f"the body is nested over {MAX_DEPTH} deep") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None


def _build_unique_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {key!r:.60} is repeated")
        mapping[key] = value
    return mapping
