"""The records that a camera's connection passes to its reader."""

from dataclasses import dataclass
from typing import NamedTuple

import av
from av.codec.hwaccel import HWAccel
from av.container import OutputContainer

from followspot.errors import InputError
from followspot.operators.imaging.conversion import Size
from followspot.operators.sources.ffmpeg import Packet, limit_decoder_resources


@dataclass(eq=False)
class StreamParameters:
    """The codec parameters of one connection's video. They outlive the connection."""

    codec_name: str
    extradata: bytes | None
    pixel_aspect_ratio: float
    fps: float
    connect_time: float
    """The POSIX time at which the connection was requested."""
    is_undecodable: bool = False
    """Set by the consumer if the packets decode to no images. The connection then closes."""
    template: av.VideoStream | None = None
    """A stream to copy when remuxing. PyAV has no other way to set a muxer's `extradata`."""

    def create_decoder(self, accelerator: HWAccel | None = None) -> av.VideoCodecContext:
        decoder = av.CodecContext.create(self.codec_name, "r", accelerator)
        assert isinstance(decoder, av.VideoCodecContext)
        if accelerator and not decoder.is_hwaccel:
            raise InputError(
                f"the hardware decoder does not support {self.codec_name}; decode it in software"
            )
        decoder.extradata = self.extradata
        limit_decoder_resources(decoder)
        return decoder

    def add_output_stream(self, container: OutputContainer, size: Size) -> av.stream.Stream:
        """Return a new stream for these packets. Raise ValueError if the format cannot hold it."""
        width, height = size
        if self.template is None:
            return container.add_mux_stream(self.codec_name, width=width, height=height)
        stream = container.add_stream_from_template(self.template, opaque=True)
        # The connection's short probe can leave the size unknown, and a camera can change it.
        stream.codec_context.width = width
        stream.codec_context.height = height
        return stream


class ReceivedPacket(NamedTuple):
    """A video packet from a camera."""

    parameters: StreamParameters
    packet: Packet
    timestamp: float | None
    """The presentation time on the camera's clock, in seconds."""
    arrival_time: float
    """In POSIX seconds."""
    decode_time: float | None = None
    """Like `timestamp`, but in the order of arrival."""
    dropped_count: int = 0
    """The number of packets that were dropped immediately before this one."""
    delay_seconds: float = 0.0
    """How long the packet is known to have been buffered before it arrived."""
    burst_offset_seconds: float = 0.0
    """How long after the first packet of its burst it was captured."""
    has_unknown_age: bool = False
    """Whether it may predate a stall. It is decoded for the frames that follow, but not used."""


class ConnectionFailure(NamedTuple):
    """The reason that a connection ended. A fatal failure is not retried."""

    reason: str
    is_fatal: bool = False
