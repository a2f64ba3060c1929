"""Loopback receivers of events, and an outbox that delivers to them in this process."""

import asyncio
import getpass
import json
import shutil
import ssl
import subprocess
import threading
from contextlib import asynccontextmanager, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from followspot import Event
from followspot.pipeline.delivery.publisher import EventPublisher
from followspot.pipeline.store import deliveries
from followspot.pipeline.store.database import Store
from tests.helpers.processes import find_free_port

MOSQUITTO = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
OPENSSL = shutil.which("openssl")
EVENTS = [Event("crossed", index, index / 10, target="a") for index in range(5)]
DROP_CONNECTION = 0
"""A status for which WebhookReceiver closes the connection without a response."""


class WebhookReceiver:
    """An HTTP/1.1 server, as a context manager. It responds with `statuses`, and then `status`."""

    def __init__(self, statuses=(), status=200, headers=None, certificate=None):
        self.status = status
        self.requests = []
        """The body of every request."""
        self.accepted = []
        """The bodies that got a 2xx status."""
        self.client_ports = set()
        self.authorization = None
        self._statuses = iter(statuses)
        self._headers = headers or {}
        self._certificate = certificate

    def __enter__(self):
        receiver = self

        class RequestHandler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                receiver._send_response(self)

            def log_message(self, *arguments):
                """Disable the access log."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler)
        self._server.handle_error = lambda *_: None  # A killed client resets its connection.
        scheme = "http"
        if self._certificate:
            scheme = "https"
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._certificate, self._certificate.with_suffix(".key"))
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{scheme}://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception_info):
        self._server.shutdown()
        self._server.server_close()

    def list_distinct_events(self):
        """Return the accepted bodies in the order of first arrival, one for each `key`."""
        return list({body["key"]: body for body in list(self.accepted)}.values())

    def _send_response(self, request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        status = next(self._statuses, self.status)
        self.requests.append(body)
        self.client_ports.add(request.client_address[1])
        self.authorization = request.headers["Authorization"]
        if status == DROP_CONNECTION:
            request.close_connection = True
            return
        if status < 300:
            self.accepted.append(body)
        request.send_response(status)
        for name, value in {"Content-Length": "2", **self._headers}.items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(b"ok")


def create_certificate(directory):
    """Create a private CA and a certificate for 127.0.0.1, and return their paths.

    Each key is in the file of the same name with the suffix .key.
    """
    command = f"{OPENSSL} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for arguments in (
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=receiver -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(
            f"{command} {arguments}".split(), cwd=directory, check=True, capture_output=True
        )
    return directory / "ca.pem", directory / "server.pem"


@contextmanager
def run_mosquitto(directory, *settings, acl="topic readwrite #"):
    """Yield the port and the process of a broker. SIGHUP makes it read `directory`/acl again."""
    port = find_free_port()
    (directory / "acl").write_text(f"{acl}\n")
    lines = [
        f"user {getpass.getuser()}",
        f"listener {port} 127.0.0.1",
        "allow_anonymous true",
        f"acl_file {directory / 'acl'}",
        *settings,
    ]
    (directory / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    command = [MOSQUITTO, "-c", directory / "mosquitto.conf"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as broker:
        try:
            next(line for line in broker.stderr if b"running" in line)
            yield port, broker
        finally:
            broker.terminate()


class OutboxClient:
    """Commits events to a store, and reads the state of its receivers."""

    def __init__(self, store, publisher):
        self.store = store
        self.publisher = publisher

    async def add_events(self, events, source_name="gate"):
        messages = self.publisher.create_message_builder(source_name, "").build_messages(events)
        await self.store.run_update(deliveries.add_messages, messages)
        self.publisher.notify_new_messages()

    def get_receiver(self, index=0):
        return self.store.run_query_blocking(deliveries.list_receivers, 1)[index]

    async def wait_for_receiver(self, condition, index=0):
        """Return the receiver's record once `condition(record)` holds."""
        async with asyncio.timeout(30):
            while not condition(record := self.get_receiver(index)):
                await asyncio.sleep(0.01)
        return record


@asynccontextmanager
async def start_outbox(directory, *messengers):
    """Yield an OutboxClient for the store in `directory`, while it delivers to `messengers`."""
    with closing(Store(directory, reserves_space=False)) as store:
        publisher = EventPublisher(store, 1, "job", messengers)
        await publisher.start_delivery()
        try:
            yield OutboxClient(store, publisher)
        finally:
            await publisher.close()


def deliver_events(directory, messenger, events=EVENTS, source_name="gate"):
    """Commit `events`, wait until none is pending, and return the receiver's record."""

    async def run_dispatcher():
        async with start_outbox(directory, messenger) as outbox:
            await outbox.add_events(events, source_name)
            await asyncio.wait_for(outbox.publisher.wait_until_delivered(), 30)
            return outbox.get_receiver()

    return asyncio.run(run_dispatcher())
