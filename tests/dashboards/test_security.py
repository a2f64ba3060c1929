"""Checks that a request cannot escape the server's directories or reveal a secret."""

import shutil
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from followspot import InputError
from followspot.io.urls import Address
from followspot.operators.sources.packet_receiver import CAMERA_SCHEMES

OUTSIDE_MEDIA_ROOT = "outside the server's media root"


def get_rejection_message(server, uri="clip.mp4", source_keys=None, **pipeline_keys):
    """Post a job that must be rejected, and return the error's message."""
    source = {"name": "a", "uri": uri, "targets": [{"box": [20, 206, 84, 44]}]}
    body = {"sources": [source | (source_keys or {})], **pipeline_keys}
    return server.assert_rejected("POST", "/v1/jobs", json=body)["message"]


@pytest.fixture(scope="module")
def private_video(server, clip):
    """A video outside the media root, with symbolic links to it from inside."""
    directory = server.media_directory.parent / "outside"
    directory.mkdir()
    path = directory / "private.mp4"
    shutil.copy(clip, path)
    (server.media_directory / "links").mkdir()
    (server.media_directory / "links/file.mp4").symlink_to(path)
    (server.media_directory / "links/directory").symlink_to(directory)
    return path


def test_nothing_outside_the_media_root_is_read(server, private_video):
    for uri in (
        "../outside/private.mp4",
        str(private_video),
        "links/file.mp4",
        "links/directory/private.mp4",
        "../outside/*.mp4",
        "links/directory",
        "upload:../token",
        "../data/token",
    ):
        assert OUTSIDE_MEDIA_ROOT in get_rejection_message(server, uri), uri
    for uri in ("links", "links/*.mp4", "link*/**/*.mp4"):
        assert "holds no videos" in get_rejection_message(server, uri), uri
    assert ".." in get_rejection_message(server, "*/../../outside/*.mp4")
    for options in (
        {"source_keys": {"targets_file": str(private_video)}},
        {"tracker": {"weights": str(private_video)}},
        {"operators": [{"type": "detections", "path": "../outside/private.mp4"}]},
    ):
        assert OUTSIDE_MEDIA_ROOT in get_rejection_message(server, **options)
    assert server.get("/v1/media", folder="links")["items"] == []
    server.assert_rejected("GET", "/v1/media", params={"folder": ".."})
    server.assert_rejected("POST", "/v1/preview", json={"uri": "links/file.mp4"})


def test_playlists_are_rejected(server, private_video):
    playlists = {
        "links/a.mp4": "ffconcat version 1.0\nfile file.mp4\n",
        "b.m3u8": (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{private_video}\n#EXT-X-ENDLIST\n"
        ),
    }
    for name, text in playlists.items():
        (server.media_directory / name).write_text(text)
        assert "playlists" in get_rejection_message(server, name)
        (server.media_directory / name).unlink()


def test_nothing_is_written_outside_the_job_directory(server, tmp_path):
    for path in ("../../token", str(tmp_path / "x.csv"), "a/../..", "."):
        message = get_rejection_message(server, sinks=[{"type": "csv", "path": path}])
        assert "outside the job's directory" in message
    upload = server.request("POST", "/v1/uploads/..%5C..%5Ctoken", 201, content=b"x")
    assert (server.data_directory / "uploads" / upload["name"]).read_bytes() == b"x"
    server.request("DELETE", f"/v1/uploads/{upload['name']}", 204)


def test_environment_variables_are_not_expanded(server):
    assert "cannot use ${" in get_rejection_message(server, "rtsp://a:${SECRET}@127.0.0.1/")
    webhook = {"type": "webhook", "url": "http://127.0.0.1/${SECRET}"}
    assert "cannot use ${" in get_rejection_message(server, sinks=[webhook])


@pytest.mark.parametrize("uri", ["file:///x.mp4", "udp://127.0.0.1:1", "concat://a", "ftp://a:b@c"])
def test_unlisted_scheme_is_rejected(uri):
    with pytest.raises(InputError, match="allowed: rtsp, rtsps, http, https"):
        Address.from_url(uri, CAMERA_SCHEMES)


@pytest.mark.parametrize(
    "host",
    [
        *("169.254.169.254", "169.254.0.1:554", "2852039166", "0xa9fea9fe", "0251.254.43518"),
        *("[fe80::1]", "[::ffff:169.254.1.1]", "[fd00:ec2::254]", "user:a@b@169.254.1.1"),
    ],
)
def test_link_local_address_is_rejected(host):
    with pytest.raises(InputError, match="link-local"):
        Address.from_url(f"http://{host}/latest", CAMERA_SCHEMES)


def test_host_name_that_resolves_to_link_local_is_rejected(monkeypatch):
    address = Address.from_url("rtsp://camera.test/stream", CAMERA_SCHEMES)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a, **k: [(0, 0, 0, "", ("169.254.9.9", 0))])
    with pytest.raises(InputError, match="link-local"):
        address.check_host()


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126)))
def test_password_is_absent_from_addresses_and_errors(text):
    try:
        address = Address.from_url(
            f"rtsp://admin:{text}TOP{text}@127.0.0.1/a?pw=TOP", CAMERA_SCHEMES
        )
        output = f"{address} {address!r}"
        assert Address.from_url(address.format_url(), CAMERA_SCHEMES) == address
    except InputError as error:
        output = str(error)
    assert "top" not in output.lower()


@pytest.mark.parametrize(
    "body",
    [
        {"sources": ["rtsp://admin:hunter 2@127.0.0.1/"]},
        {"sources": "rtsp://admin:hunter2@127.0.0.1/"},
        {"sources": [{"name": "rtsp://admin:hunter2@127.0.0.1/", "uri": "a"}]},
        {"sources": [{"name": "a", "uri": "rtsp://admin:hunter2#@127.0.0.1/"}]},
        {"sources": [{"name": "a", "uri": "rtsp:/admin:hunter2@127.0.0.1/"}]},
        {"sources": [{"name": "a", "uri": "admin:hunter2@127.0.0.1/stream"}]},
        {"sources": [{"name": "a", "uri": ["rtsp://admin:hunter2@127.0.0.1/"]}]},
    ],
)
def test_invalid_request_does_not_echo_its_password(server, body):
    assert "hunter" not in str(server.assert_rejected("POST", "/v1/jobs", json=body))
