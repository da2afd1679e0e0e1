import pytest
import rasterio

import fanyan
from fanyan.depth.simulation import simulate_reef


@pytest.fixture(scope="package")
def reef():
    return simulate_reef(size=200)


@pytest.fixture(scope="package")
def image(reef, tmp_path_factory):
    return reef.write_image(tmp_path_factory.mktemp("reef") / "礁 1.tif")


@pytest.fixture(scope="package")
def survey(reef):
    return reef.survey(lines=10)


@pytest.fixture(scope="package")
def run(image, survey):
    return fanyan.depth.fit(image, survey)


@pytest.fixture(scope="package")
def bands_of():
    """Reads a run's map. rioxarray would leave it open, and Windows then keeps its folder."""

    def read(run):
        with rasterio.open(run.folder / "depth.tif") as file:
            return file.read()

    return read
