"""Crops sampled by torch must match OpenCV's."""

import numpy as np
import torch

from followspot.frame import Frame, Yuv
from followspot.trackers.crop import Window, crop
from followspot.trackers.inference.device_crop import crop_on_device
from tests.trackers.inference.devices import parametrize_device


@parametrize_device
def test_device_crops_match_host_crops(device):
    random = np.random.default_rng(0)

    def create_planes(*shapes):
        return tuple(random.integers(0, 256, shape, np.uint8) for shape in shapes)

    frames = [
        Frame(0, 0, create_planes((90, 120, 3))),
        Frame(0, 0, create_planes((91, 121), (46, 61), (46, 61)), Yuv(0.2126, 0.0722, False)),
        Frame(0, 0, create_planes((90, 120), (90, 60), (90, 60)), Yuv(0.299, 0.114, True)),
    ]
    windows = [
        Window(frame, *random.uniform([-10, -10, 8], [130, 100, 200]))
        for _ in range(5)
        for frame in frames
    ]
    centers_outside_frame = [(-50, 40), (60, 200), (300, -90)]
    windows += [Window(frames[1], x, y, 30) for x, y in centers_outside_frame]
    device_crops = crop_on_device(windows, 48, torch.device(device))
    difference = np.abs(device_crops.permute(0, 2, 3, 1).cpu().numpy() - crop(windows, 48))
    assert difference.max() <= 3
    assert difference.mean() < 0.05
