"""Finds a model's files in a directory, or on the Hugging Face hub."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from followspot.errors import InputError, RunError

_HUB_MODEL_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")

type ProgressCallback = Callable[[int, int | None], None]
"""Receives the number of bytes downloaded, and the file's size if that is known."""


def fetch_model_file(
    model: str | Path, file_name: str, report_progress: ProgressCallback | None = None
) -> Path:
    """Return the path of a file of `model`: a name on the hub (`str`) or a directory (`Path`).

    A file from the hub is downloaded once, with a progress bar. Later calls use no network.
    """
    if isinstance(model, Path):
        if not (model / file_name).is_file():
            raise InputError(f"{model}: has no {file_name}")
        return model / file_name
    if not _HUB_MODEL_NAME.fullmatch(model) or os.path.exists(model):
        raise InputError(f"model is {model!r:.80}; allowed: OWNER/NAME on the hub")
    try:
        return find_cached_file(model, file_name) or _download_file(
            model, file_name, report_progress
        )
    except Exception as error:
        # The library's errors, and those of its transports, have no common base class.
        reason = str(error).strip().partition("\n")[0]
        raise RunError(
            f"cannot download {file_name} of {model}; without network access, give a directory "
            f"that has the model's files ({reason})"
        ) from None


def find_cached_file(model: str, file_name: str) -> Path | None:
    """Return the path of a downloaded file of `model`, if there is one. This uses no network."""
    cached_path = _import_hub().try_to_load_from_cache(model, file_name)
    return Path(cached_path) if isinstance(cached_path, str) else None


def _download_file(model: str, file_name: str, report_progress: ProgressCallback | None) -> Path:
    hub = _import_hub()
    options = {"tqdm_class": _create_progress_class(report_progress)} if report_progress else {}
    return Path(hub.hf_hub_download(model, file_name, **options))


def _create_progress_class(report_progress: ProgressCallback) -> type:
    """Return a progress bar class that also reports each update, even when it is not displayed."""
    from huggingface_hub.utils.tqdm import tqdm

    class ReportingProgressBar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options)  # type: ignore[no-untyped-call]
            self._downloaded_bytes = options.get("initial", 0)
            self._total_bytes = options.get("total")

        def update(self, n: float | None = 1) -> Any:
            self._downloaded_bytes += int(n or 0)
            report_progress(self._downloaded_bytes, self._total_bytes)
            return super().update(n)

    return ReportingProgressBar


def _import_hub() -> Any:
    # The library reads this at import.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub

    return huggingface_hub
