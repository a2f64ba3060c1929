"""A real `followspot serve` process, and an HTTP client for it."""

import csv
import io
import json
import os
import re
import signal
import subprocess
from contextlib import suppress

import httpx
import psutil

from tests.helpers.commands import CLI_COMMAND
from tests.helpers.processes import find_actor_processes, kill_processes, wait_until

TERMINAL_STATES = ("succeeded", "failed", "stopped")


def is_job_finished(job):
    """Return whether the API's `job` object is in a terminal state."""
    return job["state"] in TERMINAL_STATES


class ServerProcess:
    """A server on a free loopback port. As a context manager, it starts and terminates it."""

    def __init__(self, directory, *options, prefix=(), environment=None, command=None):
        """Keep the server's data directory, media root and log under `directory`.

        `prefix` and `options` go before and after `followspot serve`. `command` replaces the
        whole command line, and must use `directory`/data as its data directory.
        """
        self.data_directory = directory / "data"
        self.media_directory = directory / "media"
        self.log_path = directory / "server.log"
        self.media_directory.mkdir(parents=True, exist_ok=True)
        path_options = [f"--data-dir={self.data_directory}", f"--media-root={self.media_directory}"]
        self._command = command or [
            *prefix,
            *CLI_COMMAND,
            "serve",
            "--port=0",
            *options,
            *path_options,
        ]
        self._environment = os.environ | (environment or {})

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception_info):
        if self.process.poll() is None:
            self.terminate(signal.SIGTERM)

    def start(self):
        """Start or restart the process, wait until it listens, and return `self`."""
        with self.log_path.open("a") as log_file:
            log_offset = log_file.tell()
            self.process = subprocess.Popen(
                self._command,
                stderr=log_file,
                stdout=log_file,
                env=self._environment,
                start_new_session=True,
            )

        def find_url_in_log():
            assert self.process.poll() is None, self.log_path.read_text()
            return re.search(rb"Serving at (\S+)/", self.log_path.read_bytes()[log_offset:])

        self.url = wait_until(find_url_in_log, 120).group(1).decode()
        token = (
            self._environment.get("FOLLOWSPOT_TOKEN") or (self.data_directory / "token").read_text()
        )
        self.token = token.strip()
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        return self

    def terminate(self, signal_number):
        """Signal the server and return its exit status.

        Except after SIGKILL, asserts that its descendants exit by themselves.
        """
        self.http.close()
        descendants = self.list_descendants()
        self.process.send_signal(signal_number)
        exit_status = self.process.wait(60)

        def is_running(process):
            with suppress(psutil.NoSuchProcess):
                # Ray's agents, and workers that were starting, are slow to detect a dead parent.
                if signal_number == signal.SIGKILL:
                    process.kill()
                return process.status() != psutil.STATUS_ZOMBIE

        wait_until(lambda: not any(map(is_running, descendants)), 30)
        return exit_status

    def list_descendants(self):
        """Return all processes that descend from the server."""
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill_actors(self, actor_class="SourceWorker"):
        """Kill the server's Ray actors of `actor_class`."""
        kill_processes(find_actor_processes(self.process, actor_class))

    def request(self, method, path, status=200, **options):
        """Send a request and assert its `status`. Return the JSON body, or else the response."""
        response = self.http.request(method, path, **options)
        assert response.status_code == status, response.text
        is_json = response.content and response.headers.get("content-type") == "application/json"
        return response.json() if is_json else response

    def get(self, path, **parameters):
        """Send a GET request with query `parameters`, as `request` does."""
        return self.request("GET", path, params=parameters)

    def assert_rejected(self, method, path, status=422, **options):
        """Assert that a request fails with `status`, and return the body's error object."""
        error = self.request(method, path, status, **options)["error"]
        assert set(error) == {"code", "message", "field"}
        return error

    def create_job(self, *sources, **spec):
        """Create a job from `sources` and the other pipeline keys in `spec`. Return its id."""
        return self.request("POST", "/v1/jobs", 201, json={"sources": list(sources), **spec})["id"]

    def wait_for_job(self, job_id, condition=is_job_finished, timeout_seconds=60):
        """Return the job once `condition(job)` holds. Fail if the job finishes before that."""

        def poll_job():
            job = self.get(f"/v1/jobs/{job_id}")
            if condition(job):
                return job
            assert not is_job_finished(job), job
            return None

        return wait_until(poll_job, timeout_seconds)

    def stop_job(self, job_id):
        """Stop the job and return it."""
        return self.request("POST", f"/v1/jobs/{job_id}/stop")

    def get_rows(self, job_id, **filters):
        """Return the rows of the job's CSV export as dictionaries of strings."""
        text = self.get(f"/v1/jobs/{job_id}/trajectories", format="csv", **filters).text
        return list(csv.DictReader(io.StringIO(text)))

    def get_events(self, job_id, **filters):
        """Return the job's first 10,000 events."""
        return self.get(f"/v1/jobs/{job_id}/events", limit=10_000, **filters)["items"]

    def stream_messages(self, job_id, headers=None, **parameters):
        """Yield (event type, event id, parsed data) for each of the job's server-sent events."""
        path = f"/v1/jobs/{job_id}/stream"
        with self.http.stream("GET", path, headers=headers, params=parameters) as response:
            assert response.status_code == 200
            fields = {}
            for line in response.iter_lines():
                if line:
                    name, _, value = line.partition(": ")
                    fields[name] = value
                elif "data" in fields:
                    yield fields["event"], fields["id"], json.loads(fields.pop("data"))
