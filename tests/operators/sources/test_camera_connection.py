"""Connecting to a camera: backoff, authentication, TLS, redirects, transports and formats."""

import hashlib
import socket
import ssl
import threading
from contextlib import closing
from ipaddress import ip_address
from urllib.request import parse_http_list, parse_keqv_list

import pytest

from followspot import InputError
from followspot.io import urls
from followspot.operators.sources import camera_connection, packet_receiver
from tests.helpers import cameras, video_factory
from tests.helpers.cameras import (
    PASSWORD,
    VideoPublisher,
    run_http_server,
    run_rtsp_server,
    send_mjpeg,
)
from tests.helpers.commands import assert_rejected
from tests.helpers.processes import wait_until
from tests.operators.sources.helpers import (
    PARKED_BOX,
    open_camera,
    read_failure_reason,
    read_frames,
)

OTHER_HOST = "127.0.0.2"
DESCRIPTION = "200 OK\n\nv=0\nm=video 0 RTP/AVP 96\na=rtpmap:96 H264/90000\na=control:track1\n"


def add_credentials(url):
    return url.replace("//", f"//admin:{PASSWORD}@")


def run_rtsp_redirect(location, redirected_method="DESCRIBE"):
    """Return a context that yields the URL of a server which redirects after authentication."""

    def build_response(method, headers):
        if "Authorization" not in headers:
            return '401 Unauthorized\nWWW-Authenticate: Digest realm="cam", nonce="n0nce"'
        if method == redirected_method:
            return f"302 Found\nLocation: {location}"
        return DESCRIPTION if method == "DESCRIBE" else "200 OK"

    return run_rtsp_server(build_response)


def run_http_redirect(location):
    return run_http_server(lambda request: request.start_response(302, Location=location))


def test_the_backoff_doubles_up_to_its_maximum(monkeypatch):
    monkeypatch.setattr(packet_receiver, "INITIAL_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(packet_receiver, "MAX_BACKOFF_SECONDS", 0.008)
    monkeypatch.setattr(packet_receiver.random, "uniform", lambda low, high: high)
    delays = []
    original_wait = threading.Event.wait

    def record_wait(event, timeout=None):
        if timeout and threading.current_thread().name == "camera":
            delays.append(timeout)
        return original_wait(event, timeout)

    monkeypatch.setattr(threading.Event, "wait", record_wait)
    with (
        run_http_server(lambda request: request.start_response(503)) as url,
        closing(open_camera(url).read_items()) as items,
    ):
        while len(delays) <= 6:
            next(items)
    assert delays[:6] == [0.001, 0.002, 0.004, 0.008, 0.008, 0.008]


def test_rtsp_digest_accepts_special_characters_in_passwords(mediamtx, parked_van_h264, tmp_path):
    with (
        closing(cameras.Mediamtx(tmp_path, "digest")) as digest_server,
        digest_server.publish_stream("a", VideoPublisher(parked_van_h264)),
    ):
        for password in (PASSWORD, "p%40ss%5Ew0rd%21"):
            assert list(read_frames(open_camera(digest_server.build_url("a", password)), 1))
        wrong_url = digest_server.build_url("a", "wr@ng")
        message = assert_rejected("track", wrong_url, "--box", PARKED_BOX, "-o", tmp_path / "o")
    address = f"rtsp://127.0.0.1:{digest_server.port}"
    assert message == f"error: {address}: it refused the user name or password"


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
def test_http_accepts_special_characters_in_passwords(scheme):
    def compute_md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    expected_digest = compute_md5(
        compute_md5("admin", "cam", PASSWORD), "n0nce", compute_md5("GET", "/")
    )

    def is_authorized(header):
        if scheme == "Digest":
            return expected_digest in header
        return header == "Basic YWRtaW46cEBzc153MHJkIQ=="

    def handle_request(request):
        if is_authorized(request.headers.get("Authorization", "")):
            send_mjpeg(request, video_factory.generate_lap_images())
        else:
            challenge = f'{scheme} realm="cam", nonce="n0nce"'
            request.start_response(401, WWW_Authenticate=challenge, Content_Length="0")

    with run_http_server(handle_request) as url:
        assert list(read_frames(open_camera(url.replace("//", f"//admin:{PASSWORD}@")), 2))


def test_rtsps_verifies_the_certificate(mediamtx, parked_van_h264):
    url = mediamtx.build_url("secure", secure=True)
    with mediamtx.publish_stream("secure", VideoPublisher(parked_van_h264)):
        assert "certificate" in read_failure_reason(open_camera(url))
        assert list(read_frames(open_camera(url, tls_trust=mediamtx.certificate_path), 1))
        assert list(read_frames(open_camera(url, tls_trust=False), 1))


def test_http_digest_supports_qop_and_sha256():
    def compute_sha256(*parts):
        return hashlib.sha256(":".join(parts).encode()).hexdigest()

    def handle_request(request):
        if not (header := request.headers["Authorization"]):
            challenge = 'Digest realm="a, b", qop="auth,auth-int", nonce="n=", algorithm=SHA-256'
            request.start_response(401, WWW_Authenticate=challenge)
            return
        fields = parse_keqv_list(parse_http_list(header.removeprefix("Digest ")))
        nonce_parts = ["n=", fields["nc"], fields["cnonce"], "auth"]
        secret_hash = compute_sha256("admin", "a, b", PASSWORD)
        expected = compute_sha256(secret_hash, *nonce_parts, compute_sha256("GET", "/v?a=1"))
        if fields["response"] == expected:
            send_mjpeg(request, video_factory.generate_lap_images())

    with run_http_server(handle_request) as url:
        assert list(read_frames(open_camera(f"{add_credentials(url)}v?a=1"), 1))


def test_https_verifies_the_certificate(mediamtx):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(mediamtx.certificate_path, mediamtx.certificate_path.with_name("key"))

    def handle_request(request):
        send_mjpeg(request, video_factory.generate_lap_images())

    with run_http_server(handle_request, context) as url:
        assert "certificate" in read_failure_reason(open_camera(url))
        assert list(read_frames(open_camera(url, tls_trust=mediamtx.certificate_path), 1))
        assert list(read_frames(open_camera(url, tls_trust=False), 1))


def test_http_rejects_playlists():
    requested_paths = []

    def handle_request(request):
        requested_paths.append(request.path)
        request.start_response()
        request.wfile.write(b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n/elsewhere.ts\n")

    with run_http_server(handle_request) as url:
        assert "playlists" in read_failure_reason(open_camera(f"{url}list.m3u8"))
    assert set(requested_paths) == {"/list.m3u8"}


@pytest.mark.parametrize(
    ("container_format", "muxer_options", "has_length"),
    [
        ("mp4", {}, True),
        ("mp4", {}, False),
        ("mp4", {"movflags": "faststart"}, False),
        ("mp4", {"movflags": "frag_keyframe+empty_moov"}, True),
        ("matroska", {}, False),
        ("mpegts", {}, True),
    ],
)
def test_http_rejects_recordings(tmp_path, container_format, muxer_options, has_length):
    images = [video_factory.draw_scene()[:64, :64]] * 20
    path = video_factory.encode_video(
        tmp_path / "clip", images, format=container_format, muxer_options=muxer_options
    )

    def handle_request(request):
        request.start_response(**{"Content_Length": path.stat().st_size} if has_length else {})
        request.wfile.write(path.read_bytes())

    with (
        run_http_server(handle_request) as url,
        pytest.raises(InputError, match="a recording, not a live stream"),
    ):
        read_failure_reason(open_camera(url))


def test_live_fragmented_mp4_keeps_its_frame_intervals(parked_van_h264):
    publisher = VideoPublisher(parked_van_h264)

    def handle_request(request):
        request.start_response(Content_Type="video/mp4")
        options = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
        publisher.stream_video(request.wfile, "mp4", **options)

    with run_http_server(handle_request) as url:
        times = [frame.time for frame in read_frames(open_camera(url), 20)]
        publisher.stop_stream()
    assert times[9] == pytest.approx(0.9, abs=0.1)
    assert times[19] - times[10] == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize("method", ["OPTIONS", "DESCRIBE", "SETUP"])
def test_an_rtsp_redirect_is_followed(mediamtx, parked_van_h264, method):
    with (
        mediamtx.publish_stream("moved", VideoPublisher(parked_van_h264)),
        run_rtsp_redirect(f"rtsp://127.0.0.1:{mediamtx.port}/moved", method) as url,
    ):
        assert list(read_frames(open_camera(add_credentials(url)), 1))


def test_an_http_redirect_is_followed():
    def handle_request(request):
        if request.path == "/b/video?user=a%40b":
            send_mjpeg(request, video_factory.generate_lap_images())
        else:
            request.start_response(307, Location="../b/video?user=a@b")

    with run_http_server(handle_request) as url, run_http_redirect(f"{url}a/video") as first_url:
        assert list(read_frames(open_camera(first_url), 1))


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_each_redirect_is_checked_before_any_connection(scheme, monkeypatch):
    monkeypatch.setattr(urls, "_METADATA_ADDRESSES", {ip_address(OTHER_HOST)})
    run_redirect = run_rtsp_redirect if scheme == "rtsp" else run_http_redirect
    with (
        socket.create_server((OTHER_HOST, 0)) as listener,
        run_redirect(f"{scheme}://{OTHER_HOST}:{listener.getsockname()[1]}/") as second_url,
        run_redirect(second_url) as first_url,
    ):
        reason = read_failure_reason(open_camera(add_credentials(first_url)))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "redirect" in reason
    assert "metadata address" in reason


@pytest.mark.parametrize("scheme", ["tcp", "udp", "http"])
def test_a_redirect_to_another_protocol_is_refused(scheme):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        run_rtsp_redirect(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/") as url,
    ):
        assert read_failure_reason(open_camera(add_credentials(url)))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_redirect_may_add_tls_but_not_remove_it(scheme):
    plain = urls.Address.from_url(f"{scheme}://127.0.0.1/", [scheme])
    secure = plain.resolve_redirect(f"{scheme}s://127.0.0.1/")
    with pytest.raises(InputError, match=f"may not change from {scheme}s to {scheme}"):
        secure.resolve_redirect(plain.format_url())


def test_credentials_are_not_sent_to_another_host():
    authorizations = []

    def build_response(method, headers):
        authorizations.append(headers["Authorization"])
        return '401 Unauthorized\nWWW-Authenticate: Basic realm="cam"'

    with (
        run_rtsp_server(build_response, OTHER_HOST) as other_url,
        run_rtsp_redirect(other_url) as url,
        pytest.raises(InputError, match=f"redirects to rtsp://{OTHER_HOST}"),
    ):
        read_failure_reason(open_camera(add_credentials(url)))
    assert set(authorizations) == {None}


def test_a_redirect_loop_is_reported():
    with run_rtsp_server(lambda method, headers: f"302 Found\nLocation: {url}") as url:
        reason = read_failure_reason(open_camera(url))
    assert reason == f"it redirects more than {camera_connection.MAX_REDIRECTS} times"


def test_a_udp_only_camera_needs_no_option(mediamtx, parked_van_h264, tmp_path):
    with (
        closing(cameras.Mediamtx(tmp_path, transport="udp")) as udp_server,
        udp_server.publish_stream("a", VideoPublisher(parked_van_h264)),
    ):
        reader = open_camera(udp_server.build_url("a"))
        assert list(read_frames(reader, 3))
    assert reader.health.reconnects == 0


@pytest.mark.parametrize(
    "tcp_response",
    [
        "400 Bad Request",
        "551 Option not supported",
        "200 OK\nTransport: RTP/AVP;unicast;client_port=2-3",
        "200 OK\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1",
    ],
    ids=["400", "551", "answers with UDP", "sends nothing"],
)
def test_udp_is_tried_after_tcp_fails(tcp_response):
    transports = []

    def build_response(method, headers):
        if method != "SETUP":
            return DESCRIPTION if method == "DESCRIBE" else "200 OK"
        transports.append(headers["Transport"].partition(";")[0])
        return tcp_response if "TCP" in transports[-1] else "461 Unsupported Transport"

    with (
        run_rtsp_server(build_response) as url,
        closing(open_camera(url, timeout_seconds=0.3).read_items()) as items,
    ):
        wait_until(lambda: next(items) is None and "RTP/AVP/UDP" in transports)
    assert transports[0] == "RTP/AVP/TCP"
