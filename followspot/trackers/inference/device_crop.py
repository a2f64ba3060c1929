"""`trackers.crop.crop` on a torch device, from one upload of only the regions that it needs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from followspot.frame import Pixels, get_rgb_matrix
from followspot.trackers.crop import Window, get_border_values


class _RegionLayout(NamedTuple):
    """One channel of a window, in pixels of the plane region that is uploaded for it."""

    center_x: float
    center_y: float
    window_width: float
    window_height: float
    region_width: int
    region_height: int
    border_value: int


def allocate_host_buffer(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return host memory that `device` can copy to or from asynchronously."""
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")


def upload_array(array: np.ndarray, device: torch.device) -> Tensor:
    """Start a copy of `array` to `device`, as float32."""
    host_buffer = allocate_host_buffer(array.shape, torch.float32, device)
    host_buffer.numpy()[...] = array
    return host_buffer.to(device, non_blocking=True)


def crop_on_device(windows: Sequence[Window], size: int, device: torch.device) -> Tensor:
    """Return (N, 3, size, size) RGB crops. The windows' frames may differ in size and encoding."""
    regions, layouts = _extract_regions(windows)
    channels = _sample_regions(
        _upload_regions(regions, device), upload_array(np.array(layouts), device), size
    )
    rgb_matrices = upload_array(
        np.array([get_rgb_matrix(window.frame.encoding) for window in windows]), device
    )
    rgb = rgb_matrices[..., :3] @ channels.view(-1, 3, size**2) + rgb_matrices[..., 3:]
    return rgb.round().clamp(0, 255).view(-1, 3, size, size)


def _extract_regions(windows: Sequence[Window]) -> tuple[list[Pixels], list[_RegionLayout]]:
    """Return a view of the pixels that each channel of each window needs, and its layout."""
    regions = []
    layouts = []
    for window in windows:
        frame = window.frame
        planes = frame.planes if frame.encoding else frame.planes[0].transpose(2, 0, 1)
        for plane, border_value in zip(planes, get_border_values(frame), strict=True):
            subsampling_x, subsampling_y = frame.subsampling(plane)
            center_x = window.x / subsampling_x
            center_y = window.y / subsampling_y
            width = window.side / subsampling_x
            height = window.side / subsampling_y
            rows = _compute_sampled_range(center_y, height)
            columns = _compute_sampled_range(center_x, width)
            region = plane[rows, columns]
            regions.append(region)
            layouts.append(
                _RegionLayout(
                    center_x=center_x - columns.start,
                    center_y=center_y - rows.start,
                    window_width=width,
                    window_height=height,
                    region_width=region.shape[1],
                    region_height=region.shape[0],
                    border_value=border_value,
                )
            )
    return regions, layouts


def _compute_sampled_range(center: float, length: float) -> slice:
    """Return the indices along one axis that bilinear sampling of a window can read."""
    start = math.floor(center + (-length / 2 - 1))
    stop = math.floor(center + (length / 2 + 2))
    return slice(max(start, 0), max(stop, 0))


def _upload_regions(regions: Sequence[Pixels], device: torch.device) -> Tensor:
    """Concatenate `regions` into one flat buffer, and start its copy to `device`."""
    # An empty region at the end reads the extra byte, with a weight of zero.
    byte_count = sum(region.size for region in regions) + 1
    host_buffer = allocate_host_buffer([byte_count], torch.uint8, device)
    packed_pixels = host_buffer.numpy()
    offset = 0
    for region in regions:
        packed_pixels[offset : offset + region.size].reshape(region.shape)[...] = region
        offset += region.size
    return host_buffer.to(device, non_blocking=True)


def _sample_regions(packed_pixels: Tensor, layouts: Tensor, size: int) -> Tensor:
    """Return (R, size, size) bilinear samples. Each of the R rows of `layouts` is a layout."""
    # The first three are (R, 2, 1), with x before y.
    centers, window_sizes, region_sizes, border_values = layouts[..., None].split(2, 1)
    unit_offsets = (torch.arange(size, device=layouts.device) + 0.5) / size - 0.5
    coordinates = centers + window_sizes * unit_offsets - 0.5
    row_strides = region_sizes[:, :1].long()
    region_areas = region_sizes.long().prod(1, keepdim=True)
    region_offsets = region_areas.cumsum(0) - region_areas
    taps = []
    for neighbors in (coordinates.floor(), coordinates.floor() + 1):
        is_inside = (neighbors >= 0) & (neighbors < region_sizes)
        weights = (1 - (coordinates - neighbors).abs()) * is_inside
        taps.append((neighbors.minimum(region_sizes - 1).clamp_min(0).long(), weights))
    samples: Tensor = border_values
    for row_indices, row_weights in taps:
        for column_indices, column_weights in taps:
            local_indices = row_indices[:, 1, :, None] * row_strides + column_indices[:, 0, None]
            pixels = packed_pixels[region_offsets + local_indices * (region_areas > 0)]
            samples = samples + (
                (pixels - border_values) * row_weights[:, 1, :, None] * column_weights[:, 0, None]
            )
    return samples.round()
