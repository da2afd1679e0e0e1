import dataclasses
import functools
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import rioxarray
from rasterio.windows import Window

import fanyan
from fanyan import FanyanError
from fanyan.depth import Check, Flag, prediction
from fanyan.depth.inputs.pixels import HALO, Block, Optics
from fanyan.depth.models.model import map_bands
from fanyan.depth.simulation import BANDS, simulate_reef
from fanyan.imagery.maps import map_blocks


def stacked(result):
    return result.to_dataarray().to_numpy()


def elsewhere(reef):
    return dataclasses.replace(reef, grid=reef.grid.part(Window(1000, 0, *reef.depth.shape)))


def error(result, reef):
    return np.sqrt(np.nanmean((result["depth"].to_numpy() - reef.depth)[reef.depth < 15] ** 2))


@pytest.fixture(scope="module")
def own_map(run, bands_of):
    return bands_of(run)


@pytest.mark.parametrize("size", [37, 512])
def test_a_saved_run_repeats_its_map_at_any_block_size(run, image, own_map, monkeypatch, size):
    monkeypatch.setattr(prediction, "map_blocks", functools.partial(map_blocks, block_size=size))
    result = fanyan.depth.predict(run.folder, image)
    assert np.array_equal(stacked(result), own_map, equal_nan=True)
    assert result.rio.crs == "EPSG:32649"


@pytest.mark.parametrize("method", ["dual-band", "forest"])
def test_other_methods_are_saved_too(image, survey, method, monkeypatch, bands_of):
    monkeypatch.setattr("fanyan.depth.models.methods._FOREST", {"n_estimators": 20})
    run = fanyan.depth.fit(image, survey[::3], method=method)
    own = bands_of(run)
    assert np.array_equal(stacked(fanyan.depth.predict(run, image)), own, equal_nan=True)


def test_a_crop_without_deep_water_gets_the_same_depths(run, image, own_map):
    crop = rioxarray.open_rasterio(image)[:, 60:130, 70:150]
    result = stacked(fanyan.depth.predict(run, crop))[:, 5:-5, 5:-5]
    assert np.array_equal(result, own_map[:, 65:125, 75:145], equal_nan=True)


def test_another_scene_is_unvalidated_and_its_haze_does_little_harm(run, tmp_path):
    errors = []
    for haze in (0.01, 0.03):
        other = elsewhere(simulate_reef(size=200, seed=1, haze=haze))
        result = fanyan.depth.predict(run, other.write_image(tmp_path / f"{haze}.tif"))
        mapped = np.isfinite(result["depth"].to_numpy())
        assert (result["flags"].to_numpy()[mapped].astype(int) & Flag.UNVALIDATED).all()
        assert mapped[other.depth > 50].mean() < 0.01
        errors.append(error(result, other))
    assert max(errors) < 1.2
    assert result.attrs["summary"].startswith("WARNING")


def test_another_places_map_does_not_depend_on_where_it_lies(run, tmp_path):
    other = rioxarray.open_rasterio(simulate_reef(size=200, seed=1).write_image(tmp_path / "a.tif"))
    here, there = (
        fanyan.depth.predict(run, other.assign_coords(x=other.x + m)) for m in (3e3, 9e4)
    )
    assert np.array_equal(stacked(here), stacked(there), equal_nan=True)


def test_check_soundings_recalibrate_murkier_water(run, tmp_path):
    other = elsewhere(simulate_reef(size=200, seed=2, turbidity=1.6))
    image = other.write_image(tmp_path / "a.tif")
    before = fanyan.depth.predict(run, image)
    after = fanyan.depth.predict(run, image, check=Check(other.survey(lines=4)))
    assert error(after, other) < 0.8 * error(before, other)
    depth, lower, upper, flags = stacked(after)
    mapped = np.isfinite(depth)
    assert 0.8 < ((lower <= other.depth) & (other.depth <= upper))[mapped].mean() < 0.995
    assert not (flags.astype(int) & Flag.UNVALIDATED).any()
    assert "Held out" in after.attrs["summary"]


def test_check_soundings_take_keywords_too_and_their_conflicts_are_told(run, tmp_path):
    other = simulate_reef(size=120, seed=2)
    image, table = other.write_image(tmp_path / "a.tif"), other.survey(lines=4)
    points = gpd.points_from_xy(table["longitude"], table["latitude"])
    mislabelled = gpd.GeoDataFrame(table[["depth"]], geometry=points, crs=32649)
    keywords = fanyan.depth.predict(run, image, check=mislabelled, crs="EPSG:4326")
    bundled = fanyan.depth.predict(run, image, check=Check(mislabelled, crs="EPSG:4326"))
    assert keywords.identical(bundled)
    assert "crs='EPSG:4326' replaces" in keywords.attrs["summary"]


def test_what_fit_was_told_of_a_file_is_not_asked_again(
    reef, survey, tmp_path, write_image, bands_of
):
    counts = (reef.reflectance[[3, 2, 1, 0]] * 10_000).round().clip(1).astype("uint16")
    fitted, other = (
        write_image(tmp_path / name, values, transform=reef.grid.transform)
        for name, values in (("a.tif", counts), ("b.tif", counts[:, ::-1]))
    )
    run = fanyan.depth.fit(fitted, survey[::3], bands="nir,red,green,blue", scale=1e-4)
    own = bands_of(run)
    assert np.array_equal(stacked(fanyan.depth.predict(run, fitted)), own, equal_nan=True)
    with pytest.raises(FanyanError, match="bands='nir,red,green,blue'"):
        fanyan.depth.predict(run, other)


def test_training_soundings_cannot_serve_as_the_check(run, image, survey):
    with pytest.raises(FanyanError, match="were not trained on"):
        fanyan.depth.predict(run, image, check=Check(survey))


def test_an_unseen_colour_is_flagged_with_a_wider_interval(run, reef, own_map, tmp_path):
    stained = reef.reflectance.copy()
    stained[2, 95:105, 110:120] += 0.15
    image = dataclasses.replace(reef, reflectance=stained).write_image(tmp_path / "a.tif")
    depth, _, upper, flags = stacked(fanyan.depth.predict(run, image))[:, 100, 115]
    assert int(flags) & Flag.UNLIKE_TRAINING
    assert upper - depth > np.nanmedian((own_map[2] - own_map[0])[abs(own_map[0] - depth) < 1])


def test_a_scene_of_land_or_nothing_gives_an_empty_map(run, reef, tmp_path):
    values = np.full_like(reef.reflectance, 0.3)
    values[:, :100] = np.nan
    image = dataclasses.replace(reef, reflectance=values).write_image(tmp_path / "a.tif")
    result = stacked(fanyan.depth.predict(run, image))
    assert np.isnan(result[:3]).all()
    assert result[3, [0, -1], 0].tolist() == [Flag.NO_DATA, Flag.LAND_OR_CLOUD]


def test_a_simulated_run_refuses_a_real_image(run, reef, tmp_path, write_image):
    with pytest.raises(FanyanError, match="fitted on simulated data"):
        fanyan.depth.predict(run, write_image(tmp_path / "a.tif", reef.reflectance, BANDS))


def test_mapping_loads_no_training_library(run, image, tmp_path):
    script = (
        "import sys, fanyan; fanyan.depth.predict_file(*sys.argv[1:]);"
        "print({'torch', 'sklearn', 'pandas', 'matplotlib', 'dask', 'jinja2'} & set(sys.modules))"
    )
    words = [sys.executable, "-c", script, run.folder, image, tmp_path / "a.tif"]
    assert subprocess.check_output(words, text=True).strip() == "set()"


@pytest.mark.parametrize("tide_m", [0.0, 0.7])
def test_bounds_are_rounded_outward_and_by_little(tide_m):
    random = np.random.default_rng(0)
    values = np.full((3, 40 + 2 * HALO, 50 + 2 * HALO), 0.01, np.float32)
    values[2, random.random(values.shape[1:]) < 0.3] = 0.5  # land
    optics = Optics(("blue", "green", "nir"), np.zeros(3), (10, 10), tide_m=tide_m)
    block = Block(values, Window(0, 0, 50, 40), optics)
    up, down = np.exp(random.uniform(-4, 3, (2, block.water.sum())))
    water_m = up + random.uniform(0.1, 10, len(up))
    bands = map_bands(block, water_m, up, down, np.zeros(len(up), np.uint8))
    depth, lower, upper, _ = bands[:, block.water] + tide_m
    assert depth == pytest.approx(water_m, abs=1.001 / 64)
    for extra, reach in ((depth - up - lower, up), (upper - depth - down, down)):
        assert np.all((extra > -1e-5) & (extra < (reach / 16).clip(1 / 32, 1 / 4) + 1e-5))
    assert np.isnan(bands[:3, ~block.water]).all()
    assert np.all(bands[3, ~block.water] == Flag.LAND_OR_CLOUD)
