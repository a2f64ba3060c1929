"""Simulated cameras on loopback: an RTSP server and its publisher, and scriptable HTTP servers."""

import io
import json
import os
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import numpy as np

from tests.helpers.processes import find_free_port, wait_until
from tests.helpers.video_factory import FPS, loop_packets

TOOLS_DIRECTORY = Path(__file__).parents[2] / ".tools/bin"
MEDIAMTX_PATH = shutil.which("mediamtx", path=f"{os.environ['PATH']}:{TOOLS_DIRECTORY}")
PASSWORD = "p@ss^w0rd!"
AUDIO_SAMPLE_RATE = 8000
AUDIO_SAMPLES_PER_FRAME = AUDIO_SAMPLE_RATE // FPS
START_TIME_SECONDS = 1
"""The first timestamp of a published stream, which keeps decoding timestamps positive."""


class VideoPublisher:
    """Streams an encoded video in a loop, in real time.

    Set `self.is_video_enabled` to False to send only the audio track, if there is one.
    `self.is_audio_enabled` does the same for audio. `self.sent_packet_count` counts the video
    packets sent. The first `self.backlog_frame_count` frames are sent at once.
    """

    def __init__(self, video_bytes, has_audio=False, timestamp_jumps=None):
        """`timestamp_jumps` maps a frame index to the seconds added to timestamps from there on."""
        self.is_video_enabled = True
        self.is_audio_enabled = True
        self.backlog_frame_count = 0
        self.sent_packet_count = 0
        self._video_bytes = video_bytes
        self._has_audio = has_audio
        self._timestamp_jumps = timestamp_jumps or {}
        self._stop_event = threading.Event()

    def stream_video(self, destination, container_format, **muxer_options):
        """Stream to `destination`, a URL or a writable file, until `stop_stream` is called."""
        with (
            av.open(io.BytesIO(self._video_bytes)) as source,
            av.open(destination, "w", container_format, container_options=muxer_options) as output,
        ):
            video_stream = output.add_stream_from_template(source.streams.video[0])
            audio_stream = None
            if self._has_audio:
                audio_stream = output.add_stream("pcm_mulaw", AUDIO_SAMPLE_RATE, layout="mono")
            start_time = time.monotonic() - self.backlog_frame_count / FPS
            offset_seconds = START_TIME_SECONDS
            for index, packet in enumerate(loop_packets(source, video_stream)):
                if self._stop_event.wait(start_time + index / FPS - time.monotonic()):
                    return
                offset_seconds += self._timestamp_jumps.get(index, 0)
                if self.is_video_enabled:
                    offset_ticks = round(offset_seconds / packet.time_base)
                    packet.pts += offset_ticks
                    packet.dts += offset_ticks
                    output.mux(packet)
                    self.sent_packet_count += 1
                if audio_stream and self.is_audio_enabled:
                    output.mux(audio_stream.encode(_create_silent_frame(index)))

    def stop_stream(self):
        """End the stream. Any thread may call this."""
        self._stop_event.set()


def _create_silent_frame(frame_index):
    """Return the audio frame that accompanies the video frame at `frame_index`."""
    samples = np.zeros((1, AUDIO_SAMPLES_PER_FRAME), np.int16)
    frame = av.AudioFrame.from_ndarray(samples, layout="mono")
    frame.sample_rate = AUDIO_SAMPLE_RATE
    frame.pts = START_TIME_SECONDS * AUDIO_SAMPLE_RATE + frame_index * AUDIO_SAMPLES_PER_FRAME
    return frame


class Mediamtx:
    """A MediaMTX process that serves RTSP and RTSPS on loopback, with a self-signed certificate."""

    def __init__(self, directory, auth="basic", transport="tcp"):
        """Start the server in `directory`. `auth` is the RTSP method: "basic" or "digest".

        `transport` is the only one that it accepts: "tcp", or "udp", which disables RTSPS.
        """
        self._transport = transport
        rtp_port = find_free_port() // 2 * 2
        self.port = find_free_port()
        self.secure_port = find_free_port()
        self.certificate_path = directory / "cert"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=camera -keyout key -out cert -addext"
        command = ["openssl", *request.split(), "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        disabled_listeners = ("rtmp", "hls", "webrtc", "srt", "api", "playback")
        settings = dict.fromkeys(disabled_listeners, False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspsAddress": f"127.0.0.1:{self.secure_port}",
            "rtspTransports": [transport],
            "rtpAddress": f"127.0.0.1:{rtp_port}",
            "rtcpAddress": f"127.0.0.1:{rtp_port + 1}",
            "rtspEncryption": "optional" if transport == "tcp" else "no",
            "rtspServerKey": str(directory / "key"),
            "rtspServerCert": str(self.certificate_path),
            "rtspAuthMethods": [auth],
            "readTimeout": "60s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        (directory / "mediamtx.yml").write_text(json.dumps(settings))
        self._log_path = directory / "mediamtx.log"
        with self._log_path.open("w") as log_file:
            self._process = subprocess.Popen(
                [MEDIAMTX_PATH, "mediamtx.yml"], cwd=directory, stdout=log_file
            )
        last_listener = "RTSPS" if transport == "tcp" else "RTSP"
        wait_until(lambda: f"[{last_listener}] listener opened" in self._log_path.read_text())

    def close(self):
        """Terminate the server and wait for it to exit."""
        self._process.terminate()
        self._process.wait()

    def build_url(self, path, password=PASSWORD, secure=False):
        """Return the URL, with credentials, from which a client reads the stream at `path`."""
        scheme = "rtsps" if secure else "rtsp"
        port = self.secure_port if secure else self.port
        return f"{scheme}://admin:{password}@127.0.0.1:{port}/{path}"

    @contextmanager
    def publish_stream(self, path, publisher):
        """Run `publisher` on `path` in a thread, and yield it once the server accepts it."""

        def run_publisher():
            with suppress(av.FFmpegError):
                url = f"rtsp://127.0.0.1:{self.port}/{path}"
                options = {"rtsp_transport": self._transport, "max_interleave_delta": "1"}
                publisher.stream_video(url, "rtsp", **options)

        def count_sessions():
            return self._log_path.read_text().count(f"is publishing to path '{path}'")

        previous_count = count_sessions()
        thread = threading.Thread(target=run_publisher, daemon=True)
        thread.start()
        wait_until(lambda: count_sessions() > previous_count)
        try:
            yield publisher
        finally:
            publisher.stop_stream()
            thread.join()


@contextmanager
def run_http_server(handle_request, tls_context=None):
    """Yield the URL of a server that calls `handle_request(request)` for each GET or POST."""

    class RequestHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError, av.FFmpegError):
                handle_request(self)

        def do_POST(self):
            self.do_GET()

        def start_response(self, status=200, **headers):
            """Send the status line and `headers`, whose underscores become hyphens."""
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()

        def log_message(self, *arguments):
            """Disable the access log."""

    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        options = {"poll_interval": 0.02}
        threading.Thread(target=server.serve_forever, kwargs=options, daemon=True).start()
        try:
            yield f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def send_mjpeg(request, images, fps=FPS):
    """Respond to `request` with `images` as a multipart MJPEG stream, which has no timestamps."""
    request.start_response(Content_Type="multipart/x-mixed-replace; boundary=frame")
    for image in images:
        _, encoded_image = cv2.imencode(".jpg", image)
        jpeg = encoded_image.tobytes()
        header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
        request.wfile.write(header.encode() + jpeg + b"\r\n")
        time.sleep(1 / fps)


@contextmanager
def run_rtsp_server(build_response, host="127.0.0.1"):
    """Yield the URL of a server that answers with `build_response(method, headers)`.

    That returns the status, any header lines, and after a blank line any body.
    """

    class RequestHandler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                while request_line := self.rfile.readline():
                    headers = parse_headers(self.rfile)
                    response = build_response(request_line.split()[0].decode(), headers)
                    head, _, body = response.partition("\n\n")
                    head += f"\nCSeq: {headers['CSeq']}\nContent-Length: {len(body)}\n\n"
                    self.wfile.write(f"RTSP/1.0 {head.replace('\n', '\r\n')}{body}".encode())

    with socketserver.ThreadingTCPServer((host, 0), RequestHandler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"rtsp://{host}:{server.server_address[1]}/"
        finally:
            server.shutdown()


@contextmanager
def run_silent_camera():
    """Yield the RTSP URL of a socket that accepts connections and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, port = listener.getsockname()
        yield f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/stream"
