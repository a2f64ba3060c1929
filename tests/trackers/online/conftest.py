"""Fixtures for the tests of the online trackers."""

import pytest

from followspot.operators.sources import synthetic
from followspot.trackers.loading import load_model
from followspot.trackers.settings import Settings


@pytest.fixture(scope="module")
def street_frames():
    return list(synthetic.convert_to_frames(synthetic.generate_street(seconds=1)))


@pytest.fixture(scope="module")
def relation_model():
    return load_model(Settings("relation", "cpu"))
