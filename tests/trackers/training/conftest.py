"""A small training data set."""

import zipfile

import cv2
import numpy as np
import pytest

from followspot.operators.sources.video_file import VideoFile
from followspot.trackers.training.corpus import read_corpus
from tests.helpers.commands import write_labelled_street


@pytest.fixture(scope="package")
def data_directory(tmp_path_factory):
    """One labelled video, and masked images of white ellipses on black."""
    root = tmp_path_factory.mktemp("train")
    write_labelled_street(root / "clips/street")
    (root / "stills").mkdir()
    with zipfile.ZipFile(root / "stills/objects.zip", "w") as archive:
        for index in range(8):
            mask = np.zeros((150, 150), np.uint8)
            cv2.ellipse(mask, (75, 70), (20 + 4 * index, 50 - 3 * index), 0, 0, 360, 255, -1)
            for suffix in (".webp", ".png"):
                archive.writestr(f"{index}{suffix}", cv2.imencode(suffix, mask)[1].tobytes())
    return root


@pytest.fixture(scope="package")
def corpus(data_directory):
    return read_corpus([data_directory], VideoFile)
