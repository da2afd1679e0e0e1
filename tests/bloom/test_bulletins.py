import tracemalloc
from pathlib import Path

import dask
import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from rasterio.crs import CRS

import fanyan
from fanyan.bloom import bulletin, simulation
from fanyan.bloom.bulletins.job import BulletinResult
from fanyan.bloom.options import BulletinOptions
from fanyan.imagery.grids import Grid
from fanyan.imagery.maps import Map

LAND, CLOUD, NO_DATA, MAT = -1, -2, -4, -65  # in place of a probability, these set the flag
UTM = CRS.from_epsg(32651)
EAST, NORTH = 500_000, 4_000_000
PIXEL_KM2 = 0.01 / 0.9996**2  # 100 m on the grid, at the zone's meridian


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, values, grid=None, *, left=0, discoloured=False, **tags):
    """A map as `predict` writes it, by default of 100 m pixels and `left` of them to the east."""
    grid = grid or Grid(UTM, Affine(100, 0, EAST + 100 * left, 0, -100, NORTH), *values.shape)
    tags = {"method": "default", "validated": "yes", "sure_probability": "0.9"} | tags
    bands = np.where(values < 0, np.nan, [values, values > 0.5]).astype("float32")
    units = {"probability": "1", "bloom": "1"}
    Map(grid, units, [(grid.whole, bands)], tags).write(f"maps/{name}.tif")
    with Map(grid, {"flags": "1"}, []).writing(f"maps/{name}.flags.tif", dtype="uint8") as file:
        flags = (-values[None]).clip(0) + 128 * discoloured
        file.write(flags.astype("uint8"), window=grid.whole)


def sea(*patches, shape=(20, 40)):
    values = np.zeros(shape)
    for where, value in patches:
        values[where] = value
    return values


def columns(**spans):
    """Zones of whole columns of the default grid."""
    boxes = [(EAST + 100 * a, NORTH - 2000, EAST + 100 * b, NORTH) for a, b in spans.values()]
    shapes = [shapely.box(*box) for box in boxes]
    return gpd.GeoDataFrame({"name": list(spans)}, geometry=shapes, crs=UTM)


def in_pixels(row, *names):
    return [round(row[name] / PIXEL_KM2, 1) for name in names]


def rows_of(zones=None):
    return bulletin("maps", zones=zones).areas.set_index(["zone", "time"])


def test_areas_by_zone_are_counts_of_pixels():
    blooms = (np.s_[:2, :10], 1), (np.s_[5, 15:25], 0.7), (np.s_[8, :5], 0.3)
    save("20240501", sea(*blooms, (np.s_[:, 35:], LAND), (np.s_[10:, 20:30], CLOUD)))
    rows = rows_of(columns(west=(0, 20), east=(20, 40), middle=(10, 30)).to_crs(4490))
    names = "bloom_km2", "bloom_km2_lower", "bloom_km2_upper", "water_seen_km2", "water_hidden_km2"
    assert {zone: in_pixels(row, *names) for (zone, _), row in rows.iterrows()} == {
        "west": [25, 20, 30, 400, 0],
        "east": [5, 0, 5, 200, 100],
        "middle": [10, 0, 10, 300, 100],
        "all": [30, 20, 35, 600, 100],
    }
    assert rows["seen_share"].tolist() == pytest.approx([1, 2 / 3, 3 / 4, 6 / 7], abs=1e-3)


def test_the_range_is_the_one_that_the_map_was_made_with():
    save("20240501", sea((np.s_[0], 0.95), (np.s_[1], 0.05)), sure_probability="0.98")
    assert in_pixels(rows_of().iloc[0], "bloom_km2_lower", "bloom_km2_upper") == [0, 80]


def test_land_that_may_be_a_mat_is_possible_bloom_unless_it_stays_put():
    islet, zones = (np.s_[:10, 30:35], MAT), columns(bay=(0, 20), islet=(20, 40))
    save("20240501", sea(islet, (np.s_[15:17, :15], 1)))
    assert rows_of(zones)["status"].tolist() == ["bloom", "inconclusive", "bloom"]
    save("20240508", sea(islet, (np.s_[15:17, :15], 1)))
    save("20240515", sea(islet, (np.s_[:10, :4], MAT)))
    result = bulletin("maps", zones=zones, out="out")
    rows = result.areas.query("time == '2024-05-15'").set_index("zone")
    assert rows["status"].tolist() == ["inconclusive", "clear", "inconclusive"]
    assert in_pixels(rows["bloom_km2_upper"], "bay", "islet") == [40, 0]
    assert rows.loc["bay", "trend"] == "within range"
    assert "cannot be ruled out in these zones: bay." in " ".join(result.summary)


def test_a_mat_that_stays_where_one_date_saw_open_water_is_no_land():
    save("20240501", sea())
    for day in ("0508", "0515", "0522"):
        save(f"2024{day}", sea((np.s_[:10, :5], MAT)))
    row = rows_of().iloc[-1]
    assert in_pixels(row, "bloom_km2_upper", "water_km2", "water_seen_km2") == [50, 800, 750]


def test_the_two_kinds_are_reported_apart_if_the_maps_tell_them():
    blooms, red = sea((np.s_[:3, :10], 1), (np.s_[5, :10], 0.7)), sea((np.s_[2:6, :10], 1)) > 0
    save("20240501", blooms, discoloured=red)
    save("20240508", blooms, discoloured=red & (blooms > 0), kinds="yes")
    result = bulletin("maps", out="out")
    assert result.areas.loc[0, ["floating_km2", "discoloured_km2"]].isna().all()
    assert in_pixels(result.areas.loc[1], "floating_km2", "discoloured_km2") == [20, 20]
    assert "0.200 km² are floating algae, and 0.200 km² discoloured" in result.summary[1]


@pytest.mark.parametrize("days", [("0501", "0508"), ("0508", "0501")])
@pytest.mark.parametrize("is_tide", [True, False])
def test_a_tide_that_only_a_red_edge_shows_is_no_certain_change(days, is_tide):
    bloom = sea((np.s_[:5, :10], 1))
    save(f"2024{days[0]}", sea(), red_edge="no", kinds="yes")
    save(f"2024{days[1]}", bloom, discoloured=(bloom > 0) & is_tide, red_edge="yes", kinds="yes")
    result = bulletin("maps")
    assert (result.areas["trend"][1] == "within range") == is_tide
    assert "only some of the images of 2024-05-08 and 2024-05-01" in " ".join(result.summary)


def test_a_mat_that_fills_most_of_a_bay_is_not_reported_as_no_bloom():
    save("20240501", sea())
    save("20240508", sea((np.s_[:, :30], MAT)))
    row = rows_of().iloc[-1]
    assert (row["status"], row["trend"]) == ("partly seen, inconclusive", "within range")


@pytest.mark.parametrize("bands", [4, 6])
def test_a_clear_sea_in_four_bands_may_hold_a_dark_tide(picture, run, bands):
    mapped = fanyan.bloom.predict(run, picture(64, bands=bands).scene)
    fanyan.bloom.predict_files(
        run, [picture(64, bands=bands).scene], "maps", time="2024-05-01T02:00Z"
    )
    for said in (mapped.summary["notes"], " ".join(bulletin("maps").summary)):
        assert ("a dark red tide may have been missed" in said) == (bands == 4)


def test_a_zone_that_was_not_seen_has_no_area():
    unseen = (np.s_[:, :10], CLOUD), (np.s_[:, 10:20], NO_DATA), (np.s_[:, 30:], LAND)
    save("20240501", sea(*unseen, (np.s_[0, 0], 0)))
    zones = columns(cloud=(0, 10), gap=(10, 20), sea=(20, 30), land=(30, 40), far=(900, 910))
    zones = pd.concat([zones, columns(speck=(25.1, 25.2))])
    result = bulletin("maps", zones=zones, out="out")
    rows = pd.read_csv("out/areas.csv").set_index("zone").drop("all")
    assert rows["bloom_km2"].dropna().to_dict() == {"sea": 0}
    assert rows["status"].tolist() == [*["not seen"] * 2, "clear", "no water", *["not seen"] * 2]
    assert "may hold blooms: cloud, gap, far, speck." in " ".join(result.summary)


def test_a_zone_that_reaches_beyond_the_maps_is_only_partly_seen():
    save("20240501", sea())
    row = rows_of(columns(wide=(20, 100))).iloc[0]
    assert (row["status"], row["seen_share"]) == ("partly seen", pytest.approx(0.25, abs=1e-3))


def test_zones_whose_border_runs_through_pixel_centres_share_no_pixel():
    save("20240501", sea((np.s_[:], 1)))
    x, y = EAST + 2050, NORTH - 1050
    corners = [(east, north) for east in (EAST, EAST + 4000) for north in (NORTH, NORTH - 2000)]
    zones = gpd.GeoDataFrame(geometry=[shapely.box(x, y, *corner) for corner in corners], crs=UTM)
    areas = rows_of(zones)["bloom_km2"]
    assert areas.iloc[:4].sum() == pytest.approx(areas.iloc[4], abs=1e-5)


def test_cloud_that_moves_is_no_change():
    bloom = np.s_[:5, 2:36], 1
    save("20240501", sea(bloom, (np.s_[:, :15], CLOUD)))
    save("20240508", sea(bloom, (np.s_[:, 38:], CLOUD)))
    rows = rows_of()
    assert rows["bloom_km2"].iloc[1] > 1.5 * rows["bloom_km2"].iloc[0]
    assert in_pixels(rows.iloc[1], "change_km2", "compared_km2") == [0, 23 * 20]
    assert rows["trend"].iloc[1] == "within range"


def test_a_change_passes_over_dates_that_saw_other_water():
    save("20240501", sea((np.s_[:2, :10], 1), (np.s_[2, :4], 0.3), (np.s_[:, 20:], CLOUD)))
    save("20240502", sea((np.s_[:], CLOUD)))
    save("20240503", sea((np.s_[:, :20], NO_DATA)))
    save("20240504", sea((np.s_[1:6, :10], 1), (np.s_[:, 20:], CLOUD)))
    result = bulletin("maps")
    assert result.areas["change_km2"].notna().tolist() == [False, False, False, True]
    assert result.areas["bloom_km2"].isna().tolist() == [False, True, False, False]
    row = result.areas.iloc[-1]
    assert (row["compared_with"], row["trend"]) == ("2024-05-01", "larger")
    names = "change_km2", "change_km2_lower", "change_km2_upper", "new_km2", "gone_km2"
    assert in_pixels(row, *names) == [30, 26, 30, 40, 10]
    assert "has grown by 0.300 km², in the 50% of the water" in result.summary[2]


def test_an_overcast_latest_date_says_nothing_of_the_bloom():
    save("20240501", sea((np.s_[:5], 1)))
    save("20240508", sea((np.s_[:], CLOUD)))
    first, second, *_ = bulletin("maps").summary
    assert first == "WARNING: on 2024-05-08, 0% of the water was seen: too little to say anything."
    assert second.startswith("On 2024-05-01, blooms covered 2.00 km²")


def test_water_that_one_date_takes_for_land_was_not_seen():
    save("20240501", sea((np.s_[:, 30:], LAND)))
    save("20240502", sea((np.s_[:, 30:], LAND), (np.s_[:, 35:], CLOUD)))
    save("20240503", sea((np.s_[:, 15:], LAND)))
    assert rows_of()["seen_share"].tolist() == pytest.approx([1, 1, 0.5], abs=1e-4)


def test_frequency_is_over_the_dates_on_which_a_pixel_was_seen():
    days = [[1, 1, CLOUD, LAND, 0], [0, CLOUD, CLOUD, LAND, 0], [0, 1, CLOUD, LAND, NO_DATA]]
    for day, values in enumerate(days, 1):
        save(f"2024-05-0{day}", np.tile(values, (4, 1)))
    save("2024-05-01 again", np.tile(days[0], (4, 1)))
    bulletin("maps", out="out")
    with rasterio.open("out/frequency.tif") as file:
        expected = [[1 / 3, 1, np.nan, np.nan, 0], [3, 2, 0, np.nan, 2], [1, 2, 0, np.nan, 0]]
        np.testing.assert_allclose(file.read()[:, 0], expected)
        assert (file.crs, file.transform.c) == (UTM, EAST)
    assert sorted(path.stem for path in Path("out/maps").iterdir()) == [
        f"2024-05-0{day}" for day in (1, 2, 3)
    ]


def test_a_mat_that_drifts_between_the_passes_of_a_day_counts_once():
    save("a_20240501", sea((np.s_[:2, 25:30], 1), (np.s_[10:, 30:], CLOUD)))
    save("b_20240501", sea((np.s_[3:5, 5:10], 1), (np.s_[15, 10:30], 1)), left=20)
    assert in_pixels(rows_of().iloc[0], "bloom_km2", "water_seen_km2") == [10 + 20, 20 * 60]


def test_a_validated_map_goes_before_a_draft_of_the_same_day():
    save("a_20240501", sea((np.s_[:], 1)), validated="no")
    save("b_20240501", sea((np.s_[0], 0.3)))
    assert bulletin("maps").summary[0].endswith("water seen, though one is possible in 0.400 km².")


def test_a_zone_that_is_mostly_in_doubt_is_not_clear():
    save("a_20240501", sea((np.s_[:, :15], 0.3)))
    found = bulletin("maps", zones=columns(west=(0, 20), east=(20, 40)), out="out")
    assert found.areas["status"].tolist() == ["inconclusive", "clear", "inconclusive"]


def grid_around(longitude, latitude, epsg, size, count):
    x, y = pyproj.Transformer.from_crs(4326, epsg, always_xy=True).transform(longitude, latitude)
    transform = Affine(size, 0, x - size * count / 2, 0, -size, y + size * count / 2)
    return Grid(CRS.from_epsg(epsg), transform, count, count)


def disc(grid, longitude, latitude, radius_m=3000):
    x, y = grid.degrees(*(np.indices((grid.height, grid.width)).reshape(2, -1) + 0.5))
    centre = np.full_like(x, longitude), np.full_like(x, latitude)
    metres = pyproj.Geod(ellps="WGS84").inv(*centre, x, y)[2]
    return (metres < radius_m).reshape(grid.height, grid.width) * 1.0


@pytest.mark.parametrize(
    ("longitude", "first", "second"),
    [
        (120, (32650, 50), (32651, 50)),
        (120, (4326, 0.0005), (32651, 70)),
        (120, (32650, 50), (3857, 110)),
        (180, (32660, 50), (32601, 50)),
        (180, (32601, 50), (4326, 0.0008)),
        (180, (4326, 0.0005), (32601, 70)),
    ],
)
def test_scenes_on_different_grids_count_once(longitude, first, second):
    """Each holds about two thirds of a round bloom, whose halves are zones."""
    for name, shift, (epsg, size) in (("a", -0.035, first), ("b", 0.035, second)):
        grid = grid_around(longitude + shift, 36, epsg, size, 180)
        save(f"{name}_20240501", disc(grid, longitude, 36), grid)
    east = (longitude + 180) % 360 - 180
    halves = [shapely.box(longitude - 1, 35, longitude, 37), shapely.box(east, 35, east + 1, 37)]
    around = gpd.GeoSeries.from_xy([longitude], [36], crs=4326).to_crs(32660 if east < 0 else 32650)
    areas = rows_of(gpd.GeoDataFrame(geometry=halves, crs=4326))["bloom_km2"]
    assert areas.tolist() == pytest.approx(np.pi * 9 * np.array([0.5, 0.5, 1]), rel=0.01)
    row = rows_of(gpd.GeoDataFrame(geometry=around.buffer(2000))).iloc[0]
    assert (row["bloom_km2"], row["seen_share"]) == pytest.approx((np.pi * 4, 1), rel=0.01)


def test_the_result_depends_on_neither_block_nor_workers():
    random = np.random.default_rng(0)
    for number, (epsg, size) in enumerate([(32650, 50), (32651, 50), (4326, 0.0008)] * 2):
        values = random.choice([LAND, CLOUD, 0, 0, 0.3, 0.7, 1], (70, 70))
        grid = grid_around(120 + number / 200, 36, epsg, size, 70)
        save(f"{number}_2024050{number // 2 + 1}", values, grid)
    zones = gpd.GeoDataFrame(geometry=[shapely.Point(120, 36).buffer(0.02)], crs=4326)
    options = BulletinOptions("maps", zones=zones)
    with dask.config.set(num_workers=3):
        small = BulletinResult(options, block_size=40).load().areas
    pd.testing.assert_frame_equal(small, BulletinResult(options).load().areas, atol=2e-6, rtol=0)


def test_memory_follows_the_block():
    peaks = []
    for side in (900, 2700):
        save(f"{side}_20240501", sea((np.s_[::50], 1), shape=(side, side)))
        with dask.config.set(num_workers=1):
            tracemalloc.start()
            bulletin(f"maps/{side}_20240501.tif")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_the_day_is_local_and_comes_from_the_tag_the_name_or_the_summary():
    save("tagged_20200101", sea(), ACQUISITION_TIME="2024-05-01T23:30:00+00:00")
    save("LC08_L2SP_120035_20240503_20240827", sea())
    save("older_20200101", sea())
    for name in ("0504", "20240506", "tile2019123"):
        save(name, sea())
    rows = ["name,time,status", "older_20200101,2024-05-05T02:00:00+00:00,clear"]
    rows += ["504,2024/5/4,clear", "lost,,failed", "20240506,06/05/2024,clear"]
    rows += ["tile2019123,2024-05-07,clear"]
    Path("maps/summary.csv").write_text("\n".join(rows))
    result = bulletin("maps")
    assert result.areas["time"].tolist() == [f"2024-05-0{day}" for day in range(2, 8)]
    assert "WARNING: these images were not mapped, and are missing: lost." in result.summary


def test_doubts_are_passed_on():
    save("20240501", sea(), method="detect", validated="no")
    save("20240502", sea())
    Path("maps/summary.csv").write_text("name,status,warnings\n20240502,clear,It is hazy.")
    result = bulletin("maps", zones=columns(all=(0, 10)))
    doubts = [note.text for note in result.summary.notes if note.important]
    assert [text[:18] for text in doubts] == [
        "1 of the 2 maps we",
        "the maps were made",
        "20240502: It is ha",
    ]
    assert result.areas["zone"].unique().tolist() == ["all", "all maps"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("maps/20240501.tif").unlink(), "No bloom map was found"),
        (lambda: Path("maps/20240501.flags.tif").unlink(), "needs 20240501.flags.tif beside it"),
        (lambda: Path("maps/20240501.tif").write_text("cut"), "Could not open"),
        (lambda: save("bay_2024-05", sea()), r"no date: bay_2024-05\.tif"),
        (lambda: save("20240502", sea(), FANYAN_SIMULATED="yes"), "of simulated images"),
        (lambda: save("20240502", sea(), Grid(None, Affine.scale(2), 20, 40)), "no coordinate"),
        (
            lambda: save("20240502", sea(shape=(9, 9)), grid_around(-80, -30, 32717, 10, 9)),
            "too far from the other maps",
        ),
    ],
)
def test_what_cannot_make_a_bulletin_is_refused(spoil, message):
    save("20240501", sea())
    spoil()
    with pytest.raises(fanyan.FanyanError, match=message):
        bulletin("maps", out="out")
    assert not Path("out").exists()


def test_zones_that_all_miss_the_maps_are_refused():
    save("20240501", sea())
    with pytest.raises(fanyan.FanyanError, match=r"No zone overlaps .* longitude 123\.02"):
        bulletin("maps", zones=columns(bay=(0, 10)).set_crs(32650, allow_override=True))


def test_a_folder_of_detect_gives_its_own_areas_and_its_images(command):
    for day in (0, 7):
        made = simulation.simulate(day, 128, streaks=3)
        simulation.save(made, Path(f"sea{day}.tif"), Path("labels.tif"), day=day)
    summary = fanyan.bloom.detect_files(["sea0.tif", "sea7.tif"], "maps")
    Path("maps/sea0.png").unlink()
    assert command("bloom", "bulletin", "maps", "--out", "maps/bulletin").status == 0
    areas = pd.read_csv("maps/bulletin/areas.csv")
    names = ["bloom_km2", "bloom_km2_lower", "bloom_km2_upper", "water_seen_km2"]
    np.testing.assert_allclose(areas[names[:3]], summary[names[:3]], atol=1e-4)
    unseen = summary[names[3]].to_numpy() - areas[names[3]].to_numpy()  # it is blind water
    assert ((unseen > -1e-4) & (unseen < summary["water_blind_km2"].to_numpy() + 1e-4)).all()
    assert areas["bloom_km2"].min() > 0
    assert "Simulated data" in Path("maps/bulletin/report.html").read_text("utf-8")

    mosaic = BulletinResult(BulletinOptions("maps"))._opened[0].mosaic
    assert mosaic.picture(0, np.zeros((128, 128), int), 1) is None
    picture = mosaic.picture(1, np.zeros((128, 128), int), 1)
    assert (picture[..., :3] == np.asarray(Image.open("maps/sea7.png"))[:384:3, :384:3]).all()
