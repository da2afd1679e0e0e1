import dataclasses

import numpy as np
import pandas as pd
import pytest
import rioxarray

import fanyan
from fanyan.depth import Flag
from fanyan.depth.evidence import hold_out, scores
from fanyan.depth.inputs.pixels import dark_level
from fanyan.depth.job import read
from fanyan.depth.models.methods import METHODS
from fanyan.depth.options import Fit
from fanyan.depth.simulation import simulate_reef
from fanyan.imagery.opening import open_scene
from fanyan.learn.folds import block_folds, splits


def test_the_reported_error_and_coverage_are_those_of_the_whole_map(reef, run, bands_of):
    depth, lower, upper, flags = bands_of(run)
    mapped = np.isfinite(depth)
    assert mapped[(reef.depth > 0.3) & (reef.depth < 12) & ~reef.cloud].mean() > 0.95
    within = mapped & (reef.depth <= run.metrics["mask"]["limit_m"])
    error = np.sqrt(np.mean((depth - reef.depth)[within] ** 2))
    assert error < 1.1
    unflagged = np.sqrt(np.mean((depth - reef.depth)[within & (flags == 0)] ** 2))
    assert run.metrics["rmse"] == pytest.approx(unflagged, rel=0.35)
    assert run.metrics["unflagged"]["share"] == pytest.approx((flags[mapped] == 0).mean(), abs=0.02)
    covered = (lower <= reef.depth) & (reef.depth <= upper)
    for part in (within, within & (depth > 12)):
        assert 0.83 < covered[part].mean() < 0.98
    assert np.nanmedian((upper - depth)[depth > 12]) > 2 * np.nanmedian((upper - depth)[depth < 3])


@pytest.mark.parametrize("deepest_m", [5, 15, 30, np.inf])
def test_land_cloud_and_ocean_get_no_depth_whatever_the_soundings_reach(
    reef, image, deepest_m, bands_of
):
    run = fanyan.depth.fit(image, reef.survey(lines=10, deepest_m=deepest_m))
    depth, *_, flags = bands_of(run)
    assert np.isnan(depth[(reef.depth < 0) | reef.cloud]).mean() > 0.99
    assert (flags[reef.depth < 0] == Flag.LAND_OR_CLOUD).all()
    assert np.isnan(depth[reef.depth > 50]).mean() > 0.98
    assert np.isnan(depth[reef.depth > 120]).mean() > 0.999
    assert np.isfinite(depth[(reef.depth > 0.5) & (reef.depth < 4) & ~reef.cloud]).mean() > 0.9


def test_the_optical_limit_follows_the_waters_clarity(run, tmp_path):
    murky = simulate_reef(size=200, turbidity=8)
    limited = fanyan.depth.fit(murky.write_image(tmp_path / "a.tif"), murky.survey(lines=10))
    assert 4 < limited.metrics["mask"]["optical_limit_m"] < 15
    assert (run.metrics["mask"]["optical_limit_m"] or 30) > 20
    assert limited.metrics["mask"]["deep_mapped"] < 0.1


@pytest.mark.parametrize("method", ["default", "gbdt"])
def test_held_out_truth_changes_no_estimate_mask_or_limit(image, survey, method):
    inputs = read(Fit(image, survey))
    samples = inputs.samples
    split = splits(block_folds(samples.pixels.places_m, 300))[:1]
    changed = dataclasses.replace(samples, depth=samples.depth.copy())
    changed.depth[split[0][1]] = 3.0
    first, second = (
        hold_out(these, inputs.shoals, split, [method, "interpolation"], seed=0)[0]
        for these in (samples, changed)
    )
    truth = ["depth", "within", "scored"]
    assert first.drop(columns=truth).equals(second.drop(columns=truth))


def test_the_default_clearly_beats_every_other_method_on_the_same_folds(image, survey):
    run = fanyan.depth.fit(image, survey, compare=True, max_depth=20)
    errors = {name: found["rmse"] for name, found in run.metrics["methods"].items()}
    assert set(errors) == {*METHODS, "interpolation"}
    assert errors.pop("default") < 0.8 * min(errors.values())
    assert max(run.metrics["importance_m"], key=run.metrics["importance_m"].get) in (
        "blue",
        "green",
    )
    assert sum(run.metrics["tree_importance"].values()) == pytest.approx(1)
    rows = run.validation.query("scored")
    assert np.sqrt(np.mean((rows["gbdt"] - rows["depth"]) ** 2)) == pytest.approx(
        errors["gbdt"], 1e-3
    )


def test_some_methods_can_be_compared_and_idle_options_are_told(image, survey):
    idle = {"budget": "paper", "timezone": "+08:00", "date_order": "dmy"}
    run = fanyan.depth.fit(image, survey[::3], method="lyzenga", compare="stumpf", **idle)
    assert list(run.metrics["methods"]) == ["lyzenga", "stumpf", "interpolation"]
    assert run.metrics["tree_importance"] == {}
    assert {f"{name}= has no effect here." for name in idle} < set(run.summary)


def test_an_order_of_dates_does_nothing_for_one_height(image, survey):
    notes = read(Fit(image, survey, tide=1.5, date_order="dmy")).notes
    assert list(map(str, notes)).count("date_order= has no effect here.") == 1


def test_band_order_sign_and_row_order_change_nothing(image, survey, run, bands_of):
    shuffled = rioxarray.open_rasterio(image).isel(band=[3, 1, 0, 2])
    heights = survey.assign(depth=-survey["depth"]).sample(frac=1, random_state=0)
    again = fanyan.depth.fit(shuffled, heights, bands="nir,green,blue,red")
    assert "The soundings were taken as negative down." in again.summary
    assert np.array_equal(bands_of(again), bands_of(run), equal_nan=True)


def test_red_may_be_missing(image, survey, run):
    fitted = fanyan.depth.fit(image, survey, bands="blue,green,skip,nir")
    assert fitted.metrics["rmse"] < 1.5 * run.metrics["rmse"]


def test_a_model_that_loses_to_interpolation_says_so_at_once(reef, image, survey):
    tilted = survey.assign(depth=1 + 500 * (survey["latitude"] - survey["latitude"].min()))
    run = fanyan.depth.fit(image, tilted, method="stumpf")
    assert run.summary[2].startswith("WARNING: it does not beat interpolation")
    assert run.summary[2] in run.report.read_text(encoding="utf-8")


def test_the_deep_water_level_can_come_from_a_polygon(reef, image):
    import geopandas as gpd
    import shapely

    west, _, _, north = reef.grid.bounds
    corner = gpd.GeoDataFrame(
        geometry=[shapely.box(west, north - 200, west + 200, north)], crs=32649
    )
    scene = open_scene(image, deep_water=corner.to_crs(4326))
    level = dark_level(scene.select(["blue", "green", "nir"]))
    assert level == pytest.approx(np.median(reef.reflectance[[0, 1, 3], :20, :20], axis=(1, 2)))


def test_a_table_with_no_rows_is_refused(image, survey, tmp_path):
    survey[:0].to_csv(tmp_path / "empty.csv", index=False)
    for empty in (survey[:0], tmp_path / "empty.csv"):
        with pytest.raises(fanyan.FanyanError, match=r"has (no row with|a header but no rows)"):
            fanyan.depth.fit(image, empty)


def test_catzoc_shares():
    truth = np.full(4, 10.0)  # the tolerances here are 0.6, 1.2 and 2.5 m
    rows = pd.DataFrame({"depth": truth, "estimate": truth + np.array([0.59, -0.61, 2.49, 2.51])})
    assert [scores(rows)[f"within_{zone}"] for zone in ("A1", "A2/B", "C")] == [0.25, 0.5, 0.75]


def test_a_real_reef_is_mapped_and_the_unsounded_ocean_around_it_is_not(data, bands_of):
    site = data / "depth/semak_daun"
    options = {"bands": "blue,green,red,nir", "target": "Z_Koreksi"}
    run = fanyan.depth.fit(site / "image.tif", site / "depth_sample.shp", **options)
    depth = bands_of(run)[0]
    assert run.metrics["rmse"] < 1
    assert np.isnan(depth[160:, 200:]).all()
    assert np.isfinite(depth[50:80, 150:280]).mean() > 0.95
    assert any("cover little of the map" in line for line in run.summary)
