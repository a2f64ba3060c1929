"""Selects a hardware decoder in PyAV. It is used only on request, and never falls back."""

from functools import cache

import av
from av.codec.hwaccel import HWAccel, HWDevice, hwdevices_available

from followspot.errors import InputError


def check_device_type(device_type: str) -> None:
    """Raise InputError unless PyAV's FFmpeg was built with `device_type`. This opens no device."""
    if device_type not in hwdevices_available():
        allowed = ", ".join(hwdevices_available()) or "none in this build of PyAV"
        raise InputError(f"the hardware decoder is {device_type!r:.40}; allowed: {allowed}")


def create_accelerator(device_type: str | None) -> HWAccel | None:
    """Return PyAV's `hwaccel` argument. Raise InputError if this machine lacks the device."""
    if device_type is None:
        return None
    _probe_device(device_type)
    return HWAccel(device_type, allow_software_fallback=False)


@cache
def _probe_device(device_type: str) -> None:
    check_device_type(device_type)
    try:
        HWDevice(device_type)
    except av.FFmpegError as error:
        raise InputError(
            f"this machine has no usable {device_type} hardware decoder ({error.strerror}); "
            "check its driver, or decode in software"
        ) from None
