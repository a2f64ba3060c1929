"""MJPEG over HTTP, in the forms that small cameras send."""

import io
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from followspot.operators.imaging.conversion import convert_to_bgr
from followspot.operators.sources import camera, mjpeg
from tests.helpers import video_factory
from tests.helpers.cameras import run_http_server
from tests.operators.sources.helpers import open_camera, read_frames

MULTIPART = "multipart/x-mixed-replace"
FRAMINGS = {
    "ESP32-CAM": (f"{MULTIPART};boundary=12", "Content-Length: {size}\r\n\r\n", "\r\n--12\r\n"),
    "mjpg-streamer": (
        f"{MULTIPART};boundary=donotcross",
        "--donotcross\r\nContent-Type: image/jpeg\r\nX-Timestamp: 1.5\r\n\r\n",
        "\r\n",
    ),
    "dashes in the header": (f"{MULTIPART}; boundary=--myboundary", "--myboundary\r\n\r\n", ""),
    "no dashes": (f'{MULTIPART}; boundary="a b"', "a b\ncontent-type: image/jpeg\n\n", "\n"),
    "another boundary": (f"{MULTIPART}; boundary=a", "--b\r\nContent-length: 7\r\n\r\n", "\0\0"),
    "wrong type": ("text/plain", "\r\n--a\r\nContent-Length: {size}\r\n\r\n", ""),
    "no framing": ("video/x-motion-jpeg", "", ""),
}
"""The content type, and the text before and after each image."""


def encode_jpeg(bgr_image, **options):
    file = io.BytesIO()
    Image.fromarray(bgr_image[..., ::-1]).save(file, "jpeg", **options)
    return file.getvalue()


def remove_huffman_tables(jpeg):
    while 0 < (start := jpeg.find(b"\xff\xc4")) < jpeg.find(b"\xff\xda"):
        jpeg = jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4]) :]
    return jpeg


def receive_frames(jpeg, framing="ESP32-CAM", is_chunked=False):
    """Return two frames from a camera that sends each image only after the last was received."""
    content_type, prefix, suffix = FRAMINGS[framing]
    part = prefix.format(size=len(jpeg)).encode() + jpeg + suffix.encode()
    frame_received = threading.Semaphore(0)

    def handle_request(request):
        encoding = "transfer-encoding: chunked\n" if is_chunked else ""
        request.wfile.write(f"HTTP/1.1 200 OK\ncontent-type: {content_type}\n{encoding}\n".encode())
        for _ in range(2):
            request.wfile.write(b"%x\r\n%b\r\n" % (len(part), part) if is_chunked else part)
            frame_received.acquire()

    frames = []
    with run_http_server(handle_request) as url:
        reader = open_camera(url)
        for frame in read_frames(reader, 2):
            frames.append(frame)
            frame_received.release()
    assert reader.health.reconnects == 0
    return frames


@pytest.mark.parametrize("framing", FRAMINGS)
def test_each_image_is_read_without_waiting_for_the_next(framing):
    image = video_factory.draw_scene()
    jpeg = remove_huffman_tables(encode_jpeg(image, subsampling="4:2:2"))
    for frame in receive_frames(jpeg, framing, is_chunked=framing == "ESP32-CAM"):
        assert np.abs(convert_to_bgr(frame).astype(int) - image).mean() < 5


def test_large_images_are_read():
    noise = np.random.default_rng(0).integers(0, 256, (1944, 2592, 3), np.uint8)
    frames = receive_frames(encode_jpeg(noise, quality=90), is_chunked=True)
    assert [frame.width for frame in frames] == [2592, 2592]


def test_a_long_frame_interval_is_not_a_decoding_failure(monkeypatch):
    monkeypatch.setattr(camera, "DECODE_TIMEOUT_SECONDS", 0)
    assert receive_frames(encode_jpeg(video_factory.draw_scene()))


@given(st.integers(1, 3000))
def test_images_are_split_at_any_chunk_size(chunk_size):
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    plain = encode_jpeg(noise)
    expected = [
        encode_jpeg(noise, exif=b"Exif\0\0" + plain),
        encode_jpeg(noise, progressive=True),
        plain.removesuffix(b"\xff\xd9"),
        encode_jpeg(noise, restart_marker_blocks=1),
    ]
    data = b"".join(expected)
    splitter = mjpeg.JpegSplitter()
    chunks = (data[start : start + chunk_size] for start in range(0, len(data), chunk_size))
    assert [image.data for chunk in chunks for image in splitter.split_chunk(chunk, 0)] == expected


def test_an_image_that_never_ends_is_discarded(monkeypatch):
    monkeypatch.setattr(mjpeg, "MAX_IMAGE_BYTES", 10_000)
    jpeg = encode_jpeg(np.zeros((8, 8, 3), np.uint8))
    splitter = mjpeg.JpegSplitter()
    assert not list(splitter.split_chunk(jpeg[:-2] + bytes(10_000), 0))
    assert list(splitter.split_chunk(jpeg, 1)) == [(jpeg, 1)]
