"""The model that the `longterm` tests share."""

import pytest

from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings


@pytest.fixture(scope="module")
def model():
    return load_model(Settings(device="cpu"))
