import os
from pathlib import Path

import pytest
from helpers import waves
from hypothesis import HealthCheck, settings
from PIL import Image

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real samples."""
    if not os.environ.get("PAIRDATA_TEST_DATA"):
        pytest.skip("PAIRDATA_TEST_DATA is not set")
    return Path(os.environ["PAIRDATA_TEST_DATA"])


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of six small JPEGs of odd sizes."""
    folder = tmp_path_factory.mktemp("photos")
    for k in range(6):
        Image.fromarray(waves((401 + 14 * k, 303 + 10 * k), 24, seed=k)).save(folder / f"{k}.jpg", quality=95)
    return folder
