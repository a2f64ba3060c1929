"""One attempt to receive from a camera: redirects, the choice of transport, and its failure.

A failure's reason is the `detail` of `disconnected` and `gap` events, so its text is public.
"""

import errno
import ssl
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import av

from followspot.errors import InputError
from followspot.io.urls import Address
from followspot.operators.sources.camera_demuxer import CameraDemuxer, PacketStream
from followspot.operators.sources.camera_packets import ConnectionFailure, ReceivedPacket
from followspot.operators.sources.camera_requests import AuthenticationError, RedirectError
from followspot.operators.sources.clocks import WallClock
from followspot.operators.sources.http_stream import NOT_FOUND_REASON
from followspot.operators.sources.stall_timer import StallTimer

MAX_REDIRECTS = 5
_AUTHENTICATION_ERRORS = (
    AuthenticationError,
    av.error.HTTPUnauthorizedError,
    av.error.HTTPForbiddenError,
)
_TRANSPORT_ERRORS = (
    av.error.InvalidDataError,
    av.error.HTTPBadRequestError,
    av.error.HTTPOtherClientError,
    av.error.HTTPServerError,
)
"""How FFmpeg reports the refusals of a transport, other than the standard status 461."""


class CameraConnector:
    """Connects to a camera, once for each call of `receive_until_failure`."""

    def __init__(
        self, address: Address, timeout_seconds: float, tls_trust: Path | bool, clock: WallClock
    ) -> None:
        self.timeout_seconds = timeout_seconds
        self.has_authenticated = False
        """Whether the credentials have ever worked. Until they have, a rejection is fatal."""
        self._address = address
        self._tls_trust = tls_trust
        self._clock = clock
        self._transports = ["tcp", "udp"]
        self._has_tcp_worked = False

        # The state of the current attempt.
        self._current_address = address
        self._stall_timer = StallTimer(timeout_seconds, clock)
        self._is_receiving = False

    def get_stall_reason(self) -> str | None:
        """Return the reason if video has stalled, although the connection's read may still block.

        Any thread may call this.
        """
        stall_timer = self._stall_timer
        has_stalled = self._is_receiving and stall_timer.has_expired()
        return stall_timer.describe_stall() if has_stalled else None

    def receive_until_failure(
        self, on_packet: Callable[[ReceivedPacket], None], stop_event: threading.Event
    ) -> ConnectionFailure:
        """Connect, and pass each video packet to `on_packet` until the connection ends."""
        # PyAV's exceptions contain the URL and its password, so their text is never returned.
        try:
            with closing(self._read_packets()) as packets:
                for received in packets:
                    self._is_receiving = True
                    if stop_event.is_set() or received.parameters.is_undecodable:
                        return ConnectionFailure("its video cannot be decoded")
                    on_packet(received)
            return ConnectionFailure(self._describe_end(None))
        except _AUTHENTICATION_ERRORS:
            reason = "it refused the user name or password"
            if self._current_address.host != self._address.host:
                reason = f"it redirects to {self._current_address}, which needs its own password"
            # Cameras lock an account after a few wrong passwords.
            return ConnectionFailure(reason, is_fatal=not self.has_authenticated)
        except InputError as error:
            return ConnectionFailure(str(error), is_fatal=True)
        except Exception as error:
            return ConnectionFailure(self._describe_end(error))
        finally:
            self._is_receiving = False

    def _read_packets(self) -> PacketStream:
        """Yield the camera's packets, following redirects and checking each address first."""
        self._current_address = self._address
        self._stall_timer = StallTimer(self.timeout_seconds, self._clock)
        self._address.check_host()
        for _ in range(MAX_REDIRECTS + 1):
            try:
                if self._current_address.scheme == "rtsp":
                    yield from self._read_with_either_transport()
                elif self._current_address.scheme == "rtsps":
                    yield from self._create_demuxer().read_rtsp_packets("tcp")
                else:
                    yield from self._create_demuxer().read_http_packets()
                return
            except RedirectError as redirect:
                self._follow_redirect(redirect.location)
        raise ConnectionError(f"it redirects more than {MAX_REDIRECTS} times")

    def _follow_redirect(self, location: str) -> None:
        try:
            target = self._current_address.resolve_redirect(location)
            target.check_host()
        except (InputError, ConnectionError) as error:
            raise ConnectionError(f"its redirect was not followed: {error}") from None
        self._current_address = target

    def _read_with_either_transport(self) -> PacketStream:
        """Yield RTSP packets over the preferred transport, or over the other if it is refused."""
        preferred, fallback = self._transports
        try:
            yield from self._read_with_transport(preferred)
        except av.FFmpegError as error:
            is_refusal = (
                isinstance(error, _TRANSPORT_ERRORS) or error.errno == errno.EPROTONOSUPPORT
            )
            if not is_refusal or self._is_receiving or self._stall_timer.has_expired():
                raise
            try:
                yield from self._read_with_transport(fallback)
            except av.FFmpegError as fallback_error:
                if fallback_error.errno == errno.EPROTONOSUPPORT:
                    raise error from None
                raise
        finally:
            # Some cameras accept a transport and then send nothing over it.
            is_silent = not self._is_receiving and self._stall_timer.has_expired()
            if self._has_tcp_worked:
                self._transports = ["tcp", "udp"]
            elif is_silent:
                self._transports.reverse()

    def _read_with_transport(self, transport: str) -> PacketStream:
        with closing(self._create_demuxer().read_rtsp_packets(transport)) as packets:
            for received in packets:
                self._has_tcp_worked |= transport == "tcp"
                yield received

    def _create_demuxer(self) -> CameraDemuxer:
        """Return a demuxer for the current address, and make its timer the current one."""
        demuxer = CameraDemuxer(
            self._current_address, self.timeout_seconds, self._tls_trust, self._clock
        )
        self._stall_timer = demuxer.stall_timer
        return demuxer

    def _describe_end(self, error: Exception | None) -> str:
        """Return the reason for a connection that ended with `error`, or without one."""
        # A timeout has many forms: during the RTSP handshake, FFmpeg reports it as invalid data.
        if self._stall_timer.has_expired():
            return self._stall_timer.describe_stall()
        if error is None or isinstance(error, av.error.EOFError):
            return "its stream ended"
        if isinstance(error, av.error.HTTPNotFoundError):
            return NOT_FOUND_REASON
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"{error.verify_message}; is its certificate trusted?"
        if isinstance(error, av.FFmpegError):
            if self._current_address.uses_tls and error.errno == errno.EIO:
                return f"{error.strerror}; is its certificate trusted?"
            return str(error.strerror)
        if isinstance(error, OSError):
            return error.strerror or str(error)
        return f"its stream cannot be read ({type(error).__name__})"
