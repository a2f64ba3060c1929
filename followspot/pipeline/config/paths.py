"""Resolution of the paths, globs and environment variables in a pipeline."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from urllib.parse import quote

from followspot.errors import InputError
from followspot.io.paths import get_natural_sort_key

MAX_MATCH_COUNT = 2_000_000
"""The number of files that one directory or glob may match."""
MAX_PATH_BYTES = 3000
MAX_NAME_BYTES = 200
UPLOAD_PREFIX = "upload:"
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def get_path_fields(settings: Any) -> dict[str, Path]:
    """Return the fields of a tracker's or an operator's settings that name an input file."""
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    return {key: value for key, value in values.items() if isinstance(value, Path)}


@dataclass(frozen=True)
class PathResolver:
    """Resolves a pipeline file's paths against `base_directory`, with no restriction."""

    base_directory: Path
    is_sandboxed = False

    def resolve_input(self, text: str | Path) -> Path:
        """Return the path of a file or directory to read."""
        return self.base_directory / text

    def resolve_output(self, text: str) -> Path:
        """Return the path of a file to write."""
        return self.base_directory / text

    def is_readable(self, path: Path) -> bool:
        """Return whether the pipeline is permitted to read `path`."""
        return True

    def expand_variables(self, url: str) -> str:
        """Substitute each `${NAME}` from the environment, percent-encoded within credentials."""

        def get_value(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                raise InputError(f"the environment variable {match[1]} is not set")
            is_credential = "://" in url[: match.start()] and "@" in url[match.end() :]
            return quote(os.environ[match[1]], safe="") if is_credential else os.environ[match[1]]

        return _VARIABLE.sub(get_value, url)

    def find_files(self, text: str) -> tuple[Path, list[Path]]:
        """Return the root of a directory or glob, and the matching files in natural order.

        A directory that cannot be listed is returned in place of its files.
        """
        parts = Path(text).parts
        literal_count = len(parts)
        if not self.resolve_input(text).is_dir():
            wildcard_indices = (index for index, part in enumerate(parts) if glob.has_magic(part))
            literal_count = next(wildcard_indices, len(parts))
        root = self.resolve_input(Path(*parts[:literal_count]))
        pattern = parts[literal_count:] or ("**",)
        if ".." in pattern:
            raise InputError("a glob cannot have .. after a wildcard")
        matches: list[Path] = []
        for path in self._match_pattern(root, pattern, {root.resolve()}):
            if len(matches) > MAX_MATCH_COUNT:
                raise InputError(f"{text}: matches over {MAX_MATCH_COUNT} files")
            matches.append(path)
        return root, sorted(set(matches), key=get_natural_sort_key)

    def _match_pattern(
        self, directory: Path, pattern: tuple[str, ...], ancestors: set[Path]
    ) -> Iterator[Path]:
        """Match like `glob`, but follow no symbolic link into a cycle or an unreadable path."""
        if directory.is_dir() and not os.access(directory, os.R_OK | os.X_OK):
            yield directory
            return
        head = pattern[0]
        tail = pattern[1:]
        child_pattern = pattern if head == "**" else tail
        if head == "**" and tail:
            yield from self._match_pattern(directory, tail, ancestors)
        for name in glob.glob("*" if head == "**" else head, root_dir=directory):
            path = directory / name
            if path.is_symlink() and not self.is_readable(path):
                continue
            if not path.is_dir():
                if not tail:
                    yield path
            elif child_pattern and path.resolve() not in ancestors and self.is_readable(path):
                yield from self._match_pattern(path, child_pattern, ancestors | {path.resolve()})


@dataclass(frozen=True)
class SandboxedPathResolver(PathResolver):
    """Confines a request's pipeline.

    It reads under `base_directory` or from the uploads, and writes under `output_directory`.
    """

    data_directory: Path
    output_directory: Path
    is_sandboxed = True

    @property
    def _upload_directory(self) -> Path:
        return self.data_directory / "uploads"

    def resolve_input(self, text: str | Path) -> Path:
        name = os.fspath(text)
        root = self._upload_directory if name.startswith(UPLOAD_PREFIX) else self.base_directory
        real_path = _get_real_path(root / name.removeprefix(UPLOAD_PREFIX))
        if not real_path.is_relative_to(root) or not self.is_readable(real_path):
            raise InputError(f"{name!r:.200} is outside the server's media root")
        return real_path

    def resolve_output(self, text: str) -> Path:
        real_path = _get_real_path(self.output_directory / text)
        if self.output_directory not in real_path.parents:
            raise InputError(f"{text!r:.200} is outside the job's directory; give a relative path")
        return real_path

    def list_output_files(self) -> list[Path]:
        """Return the files under `output_directory`, in natural order."""
        if not self.output_directory.is_dir():
            return []
        _, files = PathResolver(self.output_directory).find_files(".")
        return files

    def is_readable(self, path: Path) -> bool:
        real_path = Path(os.path.realpath(path))
        if real_path.is_relative_to(self._upload_directory):
            return True
        is_media_in_data = self.data_directory in self.base_directory.parents
        if real_path.is_relative_to(self.data_directory) and not is_media_in_data:
            return False
        return real_path.is_relative_to(self.base_directory)

    def expand_variables(self, url: str) -> str:
        if _VARIABLE.search(url):
            raise InputError("a request cannot use ${...}; send the value itself")
        return url


def _get_real_path(path: Path) -> Path:
    try:
        encoded = str(path).encode()
        if len(encoded) > MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > MAX_NAME_BYTES:
            raise InputError(
                f"this path is too long; allowed: {MAX_NAME_BYTES} bytes for each name"
            )
        return Path(os.path.realpath(path))
    except (UnicodeError, ValueError) as error:
        raise InputError(f"this is not a valid path: {error}") from None
