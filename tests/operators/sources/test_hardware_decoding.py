"""The `hardware_decoder` of a source."""

import numpy as np
import pytest
from av.codec.hwaccel import hwdevices_available

from followspot import InputError
from followspot.operators.sources.factory import SourceOptions, create_sources
from followspot.operators.sources.hardware_decoding import create_accelerator
from followspot.operators.sources.video_file import VideoFile
from tests.helpers.commands import assert_rejected
from tests.helpers.documents import write_pipeline


def has_device(device_type):
    try:
        return bool(create_accelerator(device_type))
    except InputError:
        return False


def select_device_type(is_present):
    for device_type in hwdevices_available():
        if has_device(device_type) == is_present:
            return device_type
    return pytest.skip(f"no hardware decoder is {'present' if is_present else 'missing'}")


def test_an_unknown_device_type_is_rejected_with_the_known_ones(clip, tmp_path):
    source = {"name": "a", "uri": str(clip), "hardware_decoder": "nvidia"}
    sinks = [{"type": "csv", "path": "a.csv"}]
    path = write_pipeline(tmp_path, sources=[source], operators=[{"type": "motion"}], sinks=sinks)
    message = assert_rejected("run", path)
    assert "hardware_decoder" in message
    assert ", ".join(hwdevices_available()) in message


@pytest.mark.parametrize("is_camera", [False, True])
def test_a_missing_device_fails_before_the_first_frame(clip, is_camera):
    device_type = select_device_type(is_present=False)
    uri = "rtsp://127.0.0.1:1/never-connected" if is_camera else str(clip)
    (source,) = create_sources(uri, SourceOptions(hardware_decoder=device_type)).values()
    with pytest.raises(InputError, match=f"no usable {device_type} hardware decoder"):
        source.open()


def test_hardware_gives_the_frames_that_software_does(clip):
    hardware_frames = VideoFile(clip, hardware_decoder=select_device_type(is_present=True))
    for actual, expected in zip(hardware_frames, VideoFile(clip), strict=True):
        assert (actual.time, actual.encoding) == (expected.time, expected.encoding)
        assert np.array_equal(actual.planes[0], expected.planes[0])
