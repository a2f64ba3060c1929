"""Downloads the default detector ahead of a job, so that a client can show the progress."""

import json
import threading
from typing import NamedTuple

from followspot.errors import RunError
from followspot.operators.detection.model_files import fetch_model_file, find_cached_file

CONFIG_FILE_NAME = "config.json"
WEIGHTS_FILE_NAME = "model.safetensors"


class DownloadProgress(NamedTuple):
    """How much of the weights file has arrived."""

    downloaded_bytes: int = 0
    total_bytes: int | None = None


class ModelDownload:
    """The download of one model on the hub into this user's cache."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.progress = DownloadProgress()
        self.error: str | None = None
        """Why the latest attempt failed."""
        self._thread: threading.Thread | None = None
        self._start_lock = threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def is_complete(self) -> bool:
        """Return whether the cache has the model's files. This uses no network."""
        file_names = (CONFIG_FILE_NAME, WEIGHTS_FILE_NAME)
        return all(find_cached_file(self.model, file_name) for file_name in file_names)

    def read_labels(self) -> list[str]:
        """Return the model's class labels, sorted. There are none before the download."""
        config_path = find_cached_file(self.model, CONFIG_FILE_NAME)
        config = json.loads(config_path.read_bytes()) if config_path else {}
        # COCO's numbering has gaps, which DETR fills with "N/A".
        return sorted(set(config.get("id2label", {}).values()) - {"N/A"})

    def start_download(self) -> None:
        """Start the download in a thread, unless it is running or complete."""
        with self._start_lock:
            if self.is_running or self.is_complete():
                return
            self.progress = DownloadProgress()
            self.error = None
            # A daemon does not delay the server's exit. The cache ignores a partial file.
            self._thread = threading.Thread(target=self._fetch_files, daemon=True)
            self._thread.start()

    def _fetch_files(self) -> None:
        try:
            fetch_model_file(self.model, CONFIG_FILE_NAME)
            fetch_model_file(self.model, WEIGHTS_FILE_NAME, self._record_progress)
        except RunError as error:
            self.error = str(error)

    def _record_progress(self, downloaded_bytes: int, total_bytes: int | None) -> None:
        # The hub's client can report two counters for one file: bytes received and bytes written.
        self.progress = DownloadProgress(
            max(downloaded_bytes, self.progress.downloaded_bytes),
            self.progress.total_bytes or total_bytes,
        )
