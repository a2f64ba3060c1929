"""A pack: a corpus and ImageNet weights in one file, for machines without PyAV or a model hub.

It is a safetensors file. Its keys never change, since older packs must keep opening:

    stills       the WebP bytes of each masked image and then its mask, concatenated
    still_ends   the offsets that delimit those, starting with 0
    tiles        the tiles of the video crops, as the bytes of an MP4 file
    sizes, visible, origins    the other fields of `VideoCrops`
    pixel_steps  its last field, which is 1 where a pack lacks it
    REPOSITORY:NAME            a tensor of a backbone
"""

import io
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from followspot.errors import InputError
from followspot.frame import Pixels
from followspot.io.atomic import write_atomically
from followspot.io.images import decode_image
from followspot.io.temporary import TemporaryDirectory
from followspot.trackers.nn.imagenet import BACKBONE_LAYERS, NamedArrays, download_backbone
from followspot.trackers.training.corpus import VIDEO_TILE_SIZE, Corpus, MaskedImage, VideoCrops

IMAGE_WEBP_QUALITY = 66
LOSSLESS_WEBP_QUALITY = 101
VIDEO_CRF = 25


def write_pack(corpus: Corpus, path: Path) -> None:
    """Compress `corpus`, download every backbone, and write them to `path`."""
    with ThreadPoolExecutor() as pool:
        encoded_pairs = pool.map(_encode_masked_image, corpus.masked_images)
        blobs = [blob for pair in encoded_pairs for blob in pair]
    crops = corpus.video_crops
    arrays: NamedArrays = {
        "stills": np.concatenate(blobs),
        "still_ends": np.cumsum([0, *map(len, blobs)]),
        "tiles": _encode_tiles(crops.tiles),
        "sizes": crops.object_sizes,
        "visible": crops.visibility,
        "origins": crops.origins,
        "pixel_steps": crops.pixel_steps,
    }
    for repository in BACKBONE_LAYERS:
        for name, tensor in download_backbone(repository).items():
            arrays[f"{repository}:{name}"] = tensor
    with write_atomically(path) as partial_path:
        partial_path.write_bytes(save(arrays))


def read_pack(path: Path) -> tuple[Corpus, dict[str, NamedArrays]]:
    """Return the corpus, and each backbone's tensors by its repository name."""
    try:
        arrays = load_file(path)
        blobs = [
            arrays["stills"][start:end].tobytes() for start, end in pairwise(arrays["still_ends"])
        ]
    except (SafetensorError, KeyError):
        raise InputError(
            f"{path}: is neither a directory nor a file from `followspot pack`"
        ) from None
    with ThreadPoolExecutor() as pool:
        tiles_future = pool.submit(_decode_tiles, arrays["tiles"], len(arrays["sizes"]))
        masked_images = [
            MaskedImage(
                image=decode_image(image, str(path), cv2.IMREAD_COLOR_RGB),
                mask=decode_image(mask, str(path), cv2.IMREAD_GRAYSCALE),
            )
            for image, mask in zip(blobs[::2], blobs[1::2], strict=True)
        ]
    video_crops = VideoCrops(
        tiles=tiles_future.result(),
        object_sizes=arrays["sizes"],
        visibility=arrays["visible"],
        origins=arrays["origins"],
        pixel_steps=arrays.get("pixel_steps", np.ones_like(arrays["visible"])),
    )
    backbones: dict[str, NamedArrays] = {}
    for key, array in arrays.items():
        repository, _, name = key.partition(":")
        if name:
            backbones.setdefault(repository, {})[name] = array
    return Corpus(masked_images, video_crops), backbones


def _encode_masked_image(masked_image: MaskedImage) -> tuple[Pixels, Pixels]:
    return (
        _encode_webp(masked_image.image[..., ::-1], IMAGE_WEBP_QUALITY),
        _encode_webp(masked_image.mask, LOSSLESS_WEBP_QUALITY),
    )


def _encode_webp(image: Pixels, quality: int) -> Pixels:
    return cv2.imencode(".webp", image, [cv2.IMWRITE_WEBP_QUALITY, quality])[1]


def _encode_tiles(tiles: Pixels) -> Pixels:
    # Imported here, because reading a pack must work without PyAV.
    import av

    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": str(VIDEO_CRF)})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width = VIDEO_TILE_SIZE
        stream.codec_context.height = VIDEO_TILE_SIZE
        for tile in tiles:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(tile, format="rgb24")))
        container.mux(stream.encode())
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _decode_tiles(video_bytes: Pixels, tile_count: int) -> Pixels:
    tiles = np.empty((tile_count, VIDEO_TILE_SIZE, VIDEO_TILE_SIZE, 3), np.uint8)
    with TemporaryDirectory() as directory:
        path = f"{directory}/tiles.mp4"
        video_bytes.tofile(path)
        capture = cv2.VideoCapture(path)
        for tile in tiles:
            cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB, dst=tile)
        capture.release()
    return tiles
