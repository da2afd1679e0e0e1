"""A simulated coast, sounded along two lines in its east, and scored everywhere."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
import rioxarray
from rasterio.transform import Affine
from scipy.ndimage import distance_transform_edt

import fanyan
from fanyan.depth import Flag
from fanyan.depth.job import read
from fanyan.depth.models.extent import Extent
from fanyan.depth.models.model import DepthModel
from fanyan.depth.options import Fit
from fanyan.depth.simulation import simulate_coast

COLUMNS = [62, 110]  # of the lines. The first runs down the channel.


@pytest.fixture(scope="module")
def coast():
    return simulate_coast(size=160)


@pytest.fixture(scope="module")
def sounded(coast):
    return np.isin(np.indices(coast.depth.shape)[1], COLUMNS) & (coast.depth > 0.7)


@pytest.fixture(scope="module")
def coast_run(coast, sounded, tmp_path_factory):
    image = coast.write_image(tmp_path_factory.mktemp("coast") / "coast.tif")
    return fanyan.depth.fit(image, soundings_at(coast, sounded), crs="EPSG:32649")


@pytest.fixture(scope="module")
def bands(coast_run, bands_of):
    return bands_of(coast_run)


def soundings_at(coast, chosen):
    x, y = coast.grid.places(*np.add(chosen.nonzero(), 0.5))
    return pd.DataFrame({"x": x, "y": y, "depth": coast.depth[chosen]})


def mapped_again(run, coast, reflectance, path):
    image = dataclasses.replace(coast, reflectance=reflectance).write_image(path)
    result = fanyan.depth.predict(run, image)
    return result.to_dataarray().to_numpy(), result.attrs["summary"]


def covered(bands, truth, where):
    """The share of the mapped pixels among these whose interval holds the truth."""
    depth, lower, upper, _ = bands
    return ((lower <= truth) & (truth <= upper))[where & np.isfinite(depth)].mean()


def test_the_claim_and_the_intervals_hold_off_the_lines(coast, coast_run, bands):
    depth, lower, upper, flags = bands
    error = np.sqrt(np.mean((depth - coast.depth)[flags == 0] ** 2))
    assert 0.5 < error / coast_run.metrics["rmse"] < 1.5
    assert ((lower <= coast.depth) & (coast.depth <= upper))[np.isfinite(depth)].mean() > 0.82
    assert set(coast_run.metrics["left_out"]) == {"lines", "regions"}


def test_hidden_water_far_from_the_lines_is_flagged_and_may_be_deeper(coast, sounded, bands):
    depth, lower, upper, flags = bands
    far = (distance_transform_edt(~sounded) > 45) & (coast.depth > 15) & np.isfinite(depth)
    assert far.sum() > 100
    assert (flags[far].astype(int) & Flag.FAINT_BOTTOM > 0).mean() > 0.95
    assert np.median((upper - depth)[far] / (depth - lower)[far]) > 1.1


def test_the_channel_the_kelp_and_the_beach_are_mapped(coast, sounded, bands):
    depth = bands[0]
    assert np.isfinite(depth[sounded & (coast.depth < 20)]).mean() > 0.95
    assert np.isfinite(depth[(coast.depth > 0.5) & (coast.depth < 8)]).mean() > 0.95
    assert np.nanmax(depth[coast.depth < 0.5]) < 4


@pytest.mark.parametrize("fitted_on_it", [True, False])
def test_a_clouds_shadow_is_flagged_and_within_its_interval(
    reef, run, survey, tmp_path, fitted_on_it
):
    cloud = np.hypot(*(np.indices(reef.depth.shape) - np.array([40, 150])[:, None, None])) < 16
    shade = np.roll(cloud | reef.cloud, (25, -45), axis=(0, 1))
    dark = np.array(run.settings["dark_level"], "float32")[[0, 1, 3, 2], None, None]
    later = np.where(shade, dark + 0.35 * (reef.reflectance - dark), reef.reflectance) + 0.002
    later[:, cloud] = 0.6
    if fitted_on_it:
        image = dataclasses.replace(reef, reflectance=later).write_image(tmp_path / "b.tif")
        run = fanyan.depth.fit(image, survey[::3])
    found, _ = mapped_again(run, reef, later, tmp_path / "a.tif")
    unlike, seen = found[3].astype(int) & Flag.UNLIKE_TRAINING > 0, np.isfinite(found[0])
    assert unlike[shade & seen].mean() > 0.95
    assert covered(found, reef.depth, shade & (reef.depth < 15)) > 0.9
    assert unlike[~shade & seen].mean() < 0.25


def test_another_date_is_calibrated_by_the_runs_own_soundings(coast, coast_run, bands, tmp_path):
    later = 1.3 * coast.reflectance + np.float32([0.02, 0.012, 0.006, 0.002])[:, None, None]
    (depth, *_, flags), summary = mapped_again(coast_run, coast, later, tmp_path / "a.tif")
    shallow = (coast.depth > 0.5) & (coast.depth < 8)
    before, after = (np.nanmean(np.abs(d - coast.depth)[shallow]) for d in (bands[0], depth))
    assert after < 1.5 * before
    assert (flags[np.isfinite(depth)].astype(int) & Flag.UNVALIDATED).all()
    assert "colours were learnt anew" in summary


def test_a_larger_image_is_flagged_past_the_fitted_edge(coast, coast_run, bands, tmp_path):
    wider = dataclasses.replace(coast, grid=dataclasses.replace(coast.grid, width=320))
    mirrored = np.dstack([coast.reflectance, coast.reflectance[..., ::-1]])
    result, summary = mapped_again(coast_run, wider, mirrored, tmp_path / "a.tif")
    assert "is the scene that the run was validated on" in summary
    assert "of the fitted image. In the" in summary
    assert re.search("(49|50)% of a.tif lies past the fitted image", summary)
    assert np.array_equal(result[..., :150], bands[..., :150], equal_nan=True)
    depth, *_, flags = result[..., 165:]
    assert (flags[np.isfinite(depth)].astype(int) & Flag.FAR_FROM_SOUNDINGS).all()
    assert np.isfinite(depth).mean() > 0.2
    assert covered(result[..., 165:], coast.depth[:, ::-1][:, 5:], flags == 64) > 0.85


def test_a_checks_correction_is_doubted_in_hidden_water_far_from_it(coast, coast_run, tmp_path):
    away = coast.grid.transform * Affine.translation(9e3, 0)
    other = dataclasses.replace(coast, grid=dataclasses.replace(coast.grid, transform=away))
    image, line = other.write_image(tmp_path / "a.tif"), np.zeros_like(coast.depth, bool)
    line[:, COLUMNS[1]] = (coast.depth[:, COLUMNS[1]] > 6) & (coast.depth[:, COLUMNS[1]] < 12)
    pit = soundings_at(other, line).eval("depth = depth + 8")
    before = fanyan.depth.predict(coast_run, image)["depth"].to_numpy()
    after = fanyan.depth.predict(coast_run, image, check=pit, crs="EPSG:32649")
    depth, lower, _, flags = after.to_dataarray().to_numpy()
    faint = (flags.astype(int) & Flag.FAINT_BOTTOM > 0) & np.isfinite(before)
    far = faint & (distance_transform_edt(~line) > 40)
    assert far.sum() > 100
    assert np.nanmedian((depth - before)[line]) > 6
    assert (lower <= before)[far].mean() > 0.95
    shoals = (coast.depth > 0.5) & (before < 3)
    assert np.nanmean((depth - before)[shoals]) < 0.5
    assert (flags[shoals].astype(int) & Flag.UNLIKE_TRAINING > 0).mean() > 0.9


def test_a_check_gives_way_to_the_runs_own_soundings(coast, coast_run, sounded, bands, tmp_path):
    line = (np.indices(coast.depth.shape)[1] == 10) & (coast.depth > 0.7)
    check = soundings_at(coast, line).eval("depth = depth + 5")
    image = coast.write_image(tmp_path / "a.tif")
    after = fanyan.depth.predict(coast_run, image, check=check, crs="EPSG:32649")
    depth = after["depth"].to_numpy()
    assert np.nanmean(np.abs(depth - bands[0])[sounded]) < 0.1
    assert np.nanmedian((depth - coast.depth)[line]) == pytest.approx(5, abs=1)
    assert after.attrs["summary"].startswith("Expect a typical error")


def test_a_survey_with_no_shoal_leaves_them_shallow_and_is_warned_of(
    coast, coast_run, sounded, tmp_path, bands_of
):
    table = soundings_at(coast, sounded & (coast.depth > 6))
    run = fanyan.depth.fit(coast.write_image(tmp_path / "a.tif"), table, crs="EPSG:32649")
    assert "shoals are untested" in " ".join(run.summary)
    assert "shoals are untested" not in " ".join(coast_run.summary)
    found = bands_of(run)
    shoals = (coast.depth > 0.5) & (coast.depth < 2)
    assert np.nanmean((found[0] - coast.depth)[shoals]) < 1.2
    assert covered(found, coast.depth, shoals) > 0.85
    assert (found[3, shoals] > 0).mean() > 0.9


def test_a_survey_of_shallows_alone_leaves_deeper_water_deep(reef, image, bands_of):
    run = fanyan.depth.fit(image, reef.survey(lines=10, deepest_m=4))
    found = bands_of(run)
    deeper = (reef.depth > 8) & (reef.depth < 15) & ~reef.cloud
    assert abs(np.nanmean((found[0] - reef.depth)[deeper])) < 3
    assert covered(found, reef.depth, deeper) > 0.85
    assert (found[3, deeper] > 0).mean() > 0.95


def test_hidden_water_past_the_deepest_sounding_is_flagged_and_within_its_interval(
    coast, sounded, tmp_path, bands_of
):
    table = soundings_at(coast, sounded & (coast.depth < 8))
    run = fanyan.depth.fit(coast.write_image(tmp_path / "a.tif"), table, crs="EPSG:32649")
    found = bands_of(run)
    assert covered(found, coast.depth, coast.depth > 10) > 0.9
    assert np.sqrt(np.mean((found[0] - coast.depth)[found[3] == 0] ** 2)) < 1.2


@pytest.mark.parametrize("sounded_part", ["shallows", "harbour"])
def test_a_murky_bay_is_not_bounded_by_the_depths_that_were_sounded(data, sounded_part, bands_of):
    folder = data / "depth/ponce"
    grid = -rioxarray.open_rasterio(folder / "ponce_depth_aoi1_10m_crct.tif")[0]
    truth, (rows, columns) = grid.to_numpy(), np.indices(grid.shape)
    part = {"shallows": (truth > 0) & (truth < 4), "harbour": (rows < 110) & (columns < 130)}
    rows, columns = (part[sounded_part] & (rows % 15 == 0) & (columns % 2 == 0)).nonzero()
    table = pd.DataFrame({"x": grid.x[columns], "y": grid.y[rows], "depth": truth[rows, columns]})
    image, names = folder / "ponceRGBNSS_S2_190108_aoi1.tif", "red,green,blue,nir,swir1,swir2"
    run = fanyan.depth.fit(image, table, bands=names, scale=1e-4, crs="EPSG:32619")
    found = bands_of(run)
    assert covered(found, truth, truth > 0) > 0.88
    error = np.sqrt(np.mean((found[0] - truth)[(found[3] == 0) & (truth > 0)] ** 2))
    assert error < 1.4 * run.metrics["rmse"]


def test_two_soundings_fewer_hardly_move_the_map(image, survey):
    inputs = read(Fit(image, survey))
    pixels, depth = inputs.samples.pixels, inputs.samples.depth
    maps = []
    for kept in (np.arange(len(depth)), np.delete(np.arange(len(depth)), [3, 150])):
        extent = Extent(inputs.shoals, None, 0).fit(pixels[kept], depth[kept])
        model = DepthModel("default", extent, 0).fit(pixels[kept], depth[kept])
        maps.append(model.predict(inputs.samples.map_pixels))
    assert np.mean(np.abs(maps[1] - maps[0]) / (maps[0] + 1)) < 0.005


def test_the_summarys_counts_are_those_of_the_validation_table(run):
    rows, mask = run.validation, run.metrics["mask"]
    beyond = rows[rows["depth"] > mask["limit_m"]]
    assert len(beyond) == mask["deep_count"] > 0
    assert beyond["estimate"].notna().mean() == pytest.approx(mask["deep_mapped"])
    assert not any("r2" in scores for scores in run.metrics["by_depth_m"].values())
