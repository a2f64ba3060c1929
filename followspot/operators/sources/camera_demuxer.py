"""Opens one camera address, and demuxes its video into packets."""

import io
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from socket import socket

import av
from av.container import InputContainer

from followspot.errors import InputError
from followspot.io.urls import Address
from followspot.operators.sources.camera_packets import ReceivedPacket, StreamParameters
from followspot.operators.sources.camera_requests import RedirectError, get_ca_file, open_socket
from followspot.operators.sources.clocks import WallClock
from followspot.operators.sources.ffmpeg import FALLBACK_FPS, Packet, find_video_stream
from followspot.operators.sources.http_stream import HttpStream, open_http_response
from followspot.operators.sources.mjpeg import JpegSplitter
from followspot.operators.sources.rtsp_redirects import find_rtsp_redirect
from followspot.operators.sources.stall_timer import StallTimer

MAX_FPS = 240
UDP_BUFFER_BYTES = 4 * 2**20
PROBE_DRAIN_SECONDS = 0.1
"""FFmpeg returns the packets that it buffered while probing within this time."""
_RECORDING_MESSAGE = "it is a recording, not a live stream; download it first"
_HTTP_FORMATS = "mpegts,flv,live_flv,mov,matroska,h264,hevc,asf,dhav,ogg"
_FORMATS_WITHOUT_TIMESTAMPS = ("h264", "hevc")
"""FFmpeg synthesizes timestamps for these, which are ignored."""
# Packets that FFmpeg reads to probe the stream reach the tracker late.
_PROBE_OPTIONS = {"fpsprobesize": "0", "analyzeduration": "300000", "probesize": "500000"}

PacketStream = Generator[ReceivedPacket, None, None]


class CameraDemuxer:
    """One connection. Its packets end when the stream does, or when `stall_timer` expires.

    A redirect raises `RedirectError`, and is never followed.
    """

    def __init__(
        self, address: Address, timeout_seconds: float, tls_trust: Path | bool, clock: WallClock
    ) -> None:
        self.stall_timer = StallTimer(timeout_seconds, clock)
        self._address = address
        self._timeout_seconds = timeout_seconds
        self._tls_trust = tls_trust
        self._clock = clock
        self._connect_time = clock.get_time()

    def read_rtsp_packets(self, transport: str) -> PacketStream:
        """Yield the video packets of an RTSP stream whose `transport` is "tcp" or "udp"."""
        protocols = "tcp,tls" if self._address.uses_tls else "tcp"
        options = _PROBE_OPTIONS | {
            # Without `rtsp` on this list, FFmpeg follows no redirect.
            "protocol_whitelist": protocols if transport == "tcp" else "tcp,udp,rtp",
            "format_whitelist": "rtsp,asf",
            "rtsp_transport": transport,
            "buffer_size": str(UDP_BUFFER_BYTES),
            "tls_verify": "1" if self._tls_trust else "0",
            "ca_file": get_ca_file(self._tls_trust),
        }
        try:
            container = av.open(
                self._address.format_url(), options=options, timeout=self._timeout_seconds
            )
        except (av.error.ArgumentError, av.error.InvalidDataError):
            if not self.stall_timer.has_expired() and (location := self._find_redirect()):
                raise RedirectError(location) from None
            raise
        with container:
            # A probe that times out still returns its packets, which are then of unknown age.
            skip_seconds = PROBE_DRAIN_SECONDS if self.stall_timer.has_expired() else 0
            resume_time = time.monotonic() + skip_seconds
            for received in self._demux_container(container):
                if time.monotonic() >= resume_time:
                    yield received

    def read_http_packets(self) -> PacketStream:
        """Yield the video packets of an HTTP stream. Raise InputError for a finished recording."""
        with open_http_response(self._address, self._open_socket) as response:
            self.stall_timer.reset_timeout()
            stream = HttpStream(response, self.stall_timer)
            if stream.is_unfragmented_mp4():
                raise InputError(_RECORDING_MESSAGE)
            if not stream.is_mjpeg():
                yield from self._demux_http_stream(stream)
            elif stream.is_file():
                raise InputError(_RECORDING_MESSAGE)
            else:
                yield from self._split_mjpeg(stream)

    def _open_socket(self) -> socket:
        return open_socket(self._address, self._timeout_seconds, self._tls_trust)

    def _find_redirect(self) -> str | None:
        """Return the location that the RTSP server redirects to, if it answers with one."""
        with (
            suppress(OSError, HTTPException, ValueError, IndexError),
            self._open_socket() as client,
        ):
            return find_rtsp_redirect(client, self._address)
        return None

    def _split_mjpeg(self, stream: HttpStream) -> Iterator[ReceivedPacket]:
        splitter = JpegSplitter()
        parameters = None
        while chunk := stream.read():
            for image in splitter.split_chunk(chunk, self._clock.get_time()):
                self.stall_timer.reset_timeout()
                packet = _create_packet(image.data, is_keyframe=True)
                parameters = parameters or self._probe_jpeg(packet)
                yield ReceivedPacket(parameters, packet, None, image.arrival_time)

    def _probe_jpeg(self, packet: Packet) -> StreamParameters:
        """Return the parameters of an MJPEG stream, whose first image is in `packet`."""
        parameters = StreamParameters("mjpeg", None, 1.0, FALLBACK_FPS, self._connect_time)
        decoder = parameters.create_decoder()
        with suppress(av.FFmpegError):
            decoder.decode(packet)
        parameters.pixel_aspect_ratio = float(decoder.sample_aspect_ratio or 1)
        return parameters

    def _demux_http_stream(self, stream: HttpStream) -> Iterator[ReceivedPacket]:
        options = _PROBE_OPTIONS | {"protocol_whitelist": "none", "format_whitelist": _HTTP_FORMATS}
        try:
            with stream.allow_probing():
                container = av.open(stream, "r", options=options)
        except (av.error.ArgumentError, av.error.InvalidDataError):
            raise ConnectionError(
                "its format is not supported; playlists such as HLS are not"
            ) from None
        with container:
            # The duration of a fragmented MP4 stream is that of the fragments read so far.
            if stream.is_file() or (container.duration and "mp4" not in container.format.name):
                raise InputError(_RECORDING_MESSAGE)
            if stream.has_ended:
                return
            for received in self._demux_container(container):
                # At the end FFmpeg flushes its parser, whose packet is stale or truncated.
                if stream.has_ended:
                    return
                yield received

    def _demux_container(self, container: InputContainer) -> Iterator[ReceivedPacket]:
        if not (stream := find_video_stream(container)):
            raise ConnectionError("it sends no video")
        parameters = StreamParameters(
            codec_name=stream.codec_context.name,
            extradata=stream.codec_context.extradata,
            pixel_aspect_ratio=float(stream.sample_aspect_ratio or 1),
            fps=float(min(stream.guessed_rate or FALLBACK_FPS, MAX_FPS)),
            connect_time=self._connect_time,
            template=_copy_stream(stream),
        )
        has_timestamps = container.format.name not in _FORMATS_WITHOUT_TIMESTAMPS
        time_base = stream.time_base

        def convert_to_seconds(ticks: int | None) -> float | None:
            return float(ticks * time_base) if has_timestamps and ticks is not None else None

        self.stall_timer.reset_timeout()
        # Demux every stream, because audio resets FFmpeg's timeout and hides stalled video.
        for packet in container.demux():
            # At its timeout FFmpeg first flushes its parser, whose packet predates the stall.
            if self.stall_timer.has_expired():
                return
            self.stall_timer.record_data()
            if packet.stream_index == stream.index and packet.size:
                self.stall_timer.reset_timeout()
                yield ReceivedPacket(
                    parameters,
                    _create_packet(bytes(packet), packet.is_keyframe),
                    timestamp=convert_to_seconds(packet.pts),
                    arrival_time=self._clock.get_time(),
                    decode_time=convert_to_seconds(
                        packet.pts if packet.dts is None else packet.dts
                    ),
                )


def _copy_stream(stream: av.VideoStream) -> av.VideoStream | None:
    """Return a copy of `stream` that outlives the connection, or None if MP4 cannot hold it."""
    with suppress(av.FFmpegError, ValueError):
        return av.open(io.BytesIO(), "w", "mp4").add_stream_from_template(stream, opaque=True)
    return None


def _create_packet(data: bytes, is_keyframe: bool) -> Packet:
    """Return a padded copy of `data`, which holds no reference to the connection's objects."""
    packet: Packet = av.Packet(len(data))
    packet.update(data)
    packet.is_keyframe = is_keyframe
    return packet
