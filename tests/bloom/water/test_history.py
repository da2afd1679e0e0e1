import dataclasses

import numpy as np
import pytest
import rasterio

import fanyan
from fanyan.bloom import Flag


def mapped_land(picture, days, out):
    """Dates of a coast with a green islet, a raft that drifts, and scum ashore on the first."""
    scenes = []
    for number, day in enumerate(days):
        sea = picture(131, 203).paint("weed", np.s_[:, : 40 if number else 90])
        sea.paint("forest", np.s_[:, :40]).paint("weed", sea.distance(100, 170) < 5, 0.4)
        sea.paint("weed", sea.distance(30, 130 + 20 * number) < 5, 0.4)
        scenes.append(dataclasses.replace(sea.scene, name=f"sea_{day}.tif"))
    row = fanyan.bloom.detect_files(scenes, out).iloc[0]
    with rasterio.open(out / f"{row['name']}.flags.tif") as file:
        return file.read(1) & Flag.LAND > 0, row


def test_what_stays_put_is_land_and_what_was_water_is_not(picture, tmp_path):
    land, row = mapped_land(picture, ["2024-05-01", "2024-05-20", "2024-06-11"], tmp_path)
    sea = picture(131, 203)
    assert land[sea.distance(100, 170) < 5].all()
    assert land[:, :40].all()
    assert not land[:, 43:160].any()
    assert "on 3 dates from 2024-05-01 to 2024-06-11" in row["notes"]


def test_algae_that_one_dates_swir_shows_are_not_land_for_staying_put(picture, tmp_path):
    scenes, mat = [], picture().distance(128, 128) < 40
    for day in (1, 8, 15, 22):
        sea = picture(bands=6).paint("weed", mat)
        sea.clean[5, mat] = 0.02 if day == 1 else 0.07  # later too dense to be told from plants
        scenes.append(dataclasses.replace(sea.scene, name=f"sea_2024-06-{day:02}.tif"))
    rows = fanyan.bloom.detect_files(scenes, tmp_path)
    assert rows["bloom_km2"][0] == pytest.approx(mat.sum() * 1e-4, rel=0.1)
    assert (rows["bloom_km2_upper"] > 0.9 * mat.sum() * 1e-4).all()


@pytest.mark.parametrize("days", [("05-01", "05-02", "05-04"), ("05-01", "06-11", "06-11")])
def test_a_few_days_or_two_dates_show_nothing(picture, tmp_path, days):
    land, row = mapped_land(picture, [f"2024-{day}" for day in days], tmp_path)
    assert not land[100, 170]
    assert "dates from" not in row["notes"]
    assert np.all(land[:, :40])
