import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
from rasterio.windows import Window

import fanyan
from fanyan import FanyanError
from fanyan.depth.inputs import dates
from fanyan.depth.inputs.dates import combine, open_dates
from fanyan.depth.options import MapOptions
from fanyan.depth.simulation import BANDS, simulate_reef
from fanyan.depth.tide.levels import WaterLevel

PATCH = np.s_[85:115, 85:115]  # in the lagoon
HAZE = np.array([0.015, 0.012, 0.009, 0.006], "float32")[:, None, None]
PLUME = np.array([0.015, 0.03, 0.03, 0.004], "float32")[:, None, None]


def combined(folder, *reefs):
    paths = [reef.write_image(folder / f"{n}.tif") for n, reef in enumerate(reefs)]
    return combine(open_dates(paths, MapOptions()), [WaterLevel(0, None, [])] * len(paths))[0]


def changed(reef, change, where=PATCH):
    values = reef.reflectance.copy()
    values[:, *where] = change(values[:, *where])
    return replace(reef, reflectance=values)


def green_error(scene, reef, where=PATCH):
    """Against the reef's own green, less glint."""
    green, nir = scene.select("green,nir").read() - reef.reflectance[[1, 3]]
    return np.abs(green - nir)[where].mean()


@pytest.fixture(scope="module")
def later():
    return simulate_reef(size=200, haze=0.025, glint=0.012, tide_m=0.8)


def test_a_gap_is_filled_as_under_the_same_haze_and_tide(reef, later, tmp_path):
    gappy = (
        changed(reef, lambda values: np.nan),
        changed(later, lambda values: np.nan, np.s_[:60, :]),
    )
    assert green_error(combined(tmp_path, later), reef) > 0.006
    (tmp_path / "0.tif").unlink()
    assert green_error(combined(tmp_path, *gappy), reef) < 0.002


def test_a_gap_is_filled_from_murkier_water_at_every_depth(reef, tmp_path):
    gap = np.s_[:, :100]
    murky = simulate_reef(size=200, turbidity=2, haze=0.02)
    scene = combined(tmp_path, changed(reef, lambda values: np.nan, gap), murky)
    blue, green = scene.select("blue,green").read() - reef.reflectance[:2]
    for low, high in ((1, 3), (6, 9), (12, 16)):
        band = ((reef.depth > low) & (reef.depth < high))[gap]
        assert abs(np.median((blue - green)[gap][band])) < 0.0045


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "change",
    [lambda v: v + PLUME, lambda v: v + 0.3, lambda v: HAZE + 0.4 * (v - HAZE)],
    ids=["plume", "boat or cloud", "shadow"],
)
def test_what_only_one_date_shows_is_left_out(reef, tmp_path, change, count):
    scene = combined(tmp_path, changed(reef, change), *[reef] * (count - 1))
    # Two dates leave a doubt where the bottom is faint.
    assert green_error(scene, reef) < (0.003 if count == 2 else 0.001)


def test_a_date_in_another_crs_and_one_of_another_place(reef, image):
    cloudy = rioxarray.open_rasterio(image).load()
    warped = cloudy.rio.reproject("EPSG:32650", resolution=5)
    cloudy[:, *PATCH] = np.nan
    levels = [WaterLevel(0, None, [])] * 2
    scene = combine(open_dates([cloudy, warped], MapOptions()), levels)[0]
    assert green_error(pickle.loads(pickle.dumps(scene)), reef) < 0.002
    assert "lies outside" not in str(scene.notes)
    tiles = [cloudy[..., :60], cloudy[..., 30:90]]
    notes = combine(open_dates(tiles, MapOptions()), levels)[0].notes
    assert any("50% of" in note.text and "only the first image" in note.text for note in notes)
    with pytest.raises(FanyanError, match="does not overlap"):
        combine(open_dates([cloudy, cloudy.assign_coords(x=cloudy.x + 9000)], MapOptions()), levels)


def test_memory_and_values_do_not_follow_the_number_of_dates_or_the_window(image, monkeypatch):
    monkeypatch.setattr(dates, "_MOST_HELD", 40_000)
    peaks = []
    for count in (2, 16):
        scene = combine(
            open_dates([image] * count, MapOptions()), [WaterLevel(0, None, [])] * count
        )[0]
        tracemalloc.start()
        whole = scene.read()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert scene.read(Window(30, 50, 7, 9)) == pytest.approx(whole[:, 50:59, 30:37], abs=1e-6)


def test_a_list_of_band_files_is_one_date(reef, tmp_path, write_image):
    files = [
        write_image(tmp_path / f"{name}.tif", band[None])
        for name, band in zip(BANDS, reef.reflectance, strict=True)
    ]
    assert len(open_dates(files, MapOptions())) == 1
    assert len(open_dates([files, files], MapOptions())) == 2


def test_each_date_has_its_own_tide_and_the_map_is_on_the_datum(
    reef, image, later, survey, tmp_path, command, bands_of
):
    paths = []
    for hour, (date, rows) in enumerate([(reef, np.s_[:80]), (later, np.s_[120:])]):
        paths.append(changed(date, lambda v: np.nan, (rows,)).write_image(tmp_path / f"{hour}.tif"))
        with rasterio.open(paths[-1], "r+") as file:
            file.update_tags(ACQUISITION_TIME=f"2021-03-04T0{hour}:00:00+00:00")
    times = ["2021-03-04T00:00Z", "2021-03-04T01:00Z"]
    pd.DataFrame({"time": times, "tide (m)": [0, 0.8]}).to_csv(tmp_path / "tide.csv", index=False)
    survey.to_csv(tmp_path / "survey.csv", index=False)
    words = "depth", "fit", *paths, tmp_path / "survey.csv", "--method", "lyzenga"
    words += "--max-depth", "15", "--out", tmp_path / "run"
    assert "holds for one image" in command(*words, "--tide", "0.8").err
    said = command(*words, "--tide", tmp_path / "tide.csv").out
    assert "+0.00 m" in said
    assert "+0.80 m" in said
    clear = fanyan.depth.fit(image, survey, method="lyzenga", max_depth=15)
    change = bands_of(fanyan.load(tmp_path / "run"))[0] - bands_of(clear)[0]
    change[(reef.depth <= 0.5) | (reef.depth >= 8)] = np.nan
    assert abs(np.nanmedian(change[:80])) < 0.2
    assert abs(np.nanmedian(change[120:])) < 0.2
    assert np.isfinite(fanyan.depth.predict(tmp_path / "run", paths[0])["depth"]).any()
