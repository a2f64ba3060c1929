"""The errors that followspot reports to its users."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The caller's input is invalid. The message names the cause in one line."""


class FieldError(InputError):
    """An invalid value, with its key path, from which a document's parser finds its line."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys

    def __reduce__(self) -> tuple[type, tuple[str | int, ...]]:
        return type(self), (str(self), *self.keys)

    @staticmethod
    @contextmanager
    def prefix_keys(*keys: str | int) -> Iterator[None]:
        """Prefix `keys` to the key path of any InputError that the block raises."""
        try:
            yield
        except InputError as error:
            inner_keys = error.keys if isinstance(error, FieldError) else ()
            raise FieldError(str(error), *keys, *inner_keys) from None


class NotFoundError(FieldError):
    """The input refers to a resource that does not exist."""


class ConflictError(FieldError):
    """The input is valid, but conflicts with the current state."""


class BusyError(FieldError):
    """The request exceeds a limit on concurrent or queued work."""


class RunError(RuntimeError):
    """Valid input could not be processed to completion."""


class IncompleteError(RunError):
    """The outputs were written, but frames or targets are missing from them."""


class StoppedError(RunError):
    """The work was stopped on request, and its partial results should be kept."""


class WorkerLostError(RunError):
    """A worker process died. Another can resume from its checkpoint."""


class DiskFullError(RunError):
    """A write failed because the disk is full or not writable."""


def require_field(
    settings: object, key: str, is_valid: bool, allowed: str, prefix: str = ""
) -> None:
    """Raise FieldError for the field `key` of `settings`, unless `is_valid`."""
    if not is_valid:
        value = getattr(settings, key)
        raise FieldError(f"{prefix} {key} is {value!r:.80}; allowed: {allowed}".lstrip(), key)
