"""The default detector's download, from a mock of the model hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from followspot.dashboards.routes.detector import download_detector, get_detector
from followspot.pipeline.service.model_download import ModelDownload
from tests.helpers.processes import wait_until

CHUNK_BYTES = 1000
HUB_FILES = {
    "config.json": json.dumps({"id2label": {"0": "N/A", "1": "person", "2": "dog"}}).encode(),
    "model.safetensors": bytes(4 * CHUNK_BYTES),
}


class HubHandler(BaseHTTPRequestHandler):
    """Serves the model `owner/model`. It pauses after a chunk, until `server.may_finish` is set."""

    def do_HEAD(self):
        file_name = self.path.rpartition("/")[2]
        is_known = self.path.startswith("/owner/model/")
        self.send_response(200 if is_known else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(HUB_FILES[file_name]).hexdigest())
        self.send_header("Content-Length", str(len(HUB_FILES[file_name])))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        content = HUB_FILES[self.path.rpartition("/")[2]]
        self.wfile.write(content[:CHUNK_BYTES])
        if len(content) > CHUNK_BYTES:
            self.server.may_finish.wait(30)
            self.wfile.write(content[CHUNK_BYTES:])

    def log_message(self, *arguments):
        """Disable the access log."""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    # The library reads this at import.
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants

    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        hub.may_finish = threading.Event()
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        url_template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", CHUNK_BYTES)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield hub
        hub.shutdown()


def test_download_reports_progress_and_then_labels(hub):
    download = ModelDownload("owner/model")
    assert get_detector(download).state == "missing"
    assert download_detector(download).state == "downloading"
    wait_until(lambda: get_detector(download).downloaded_bytes or download.error, 30)
    assert (download.error, download.progress.downloaded_bytes) == (None, CHUNK_BYTES)
    assert download_detector(download).total_bytes == 4 * CHUNK_BYTES
    hub.may_finish.set()
    wait_until(lambda: get_detector(download).state == "ready", 30)
    assert download_detector(download).labels == ["dog", "person"]


def test_failed_download_gives_its_reason(hub):
    download = ModelDownload("owner/unknown")
    download_detector(download)
    wait_until(lambda: get_detector(download).state == "failed", 30)
    assert "cannot download config.json" in get_detector(download).error
