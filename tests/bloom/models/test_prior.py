"""What the shipped network must know, on pictures that are not made as its training scenes were."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy.ndimage import binary_erosion
from scipy.special import expit

import fanyan
from fanyan.bloom import Flag
from fanyan.bloom.inputs.labels import BACKGROUND, BLOOM
from fanyan.bloom.inputs.tiles import Tile
from fanyan.bloom.mapping import areas
from fanyan.bloom.mapping.quicklook import true_colour, without_haze
from fanyan.bloom.models.default import PretrainedNetwork, TunedNetwork
from fanyan.bloom.models.prior import Prior, is_mud, is_thicker_mud
from fanyan.bloom.options import TrainingOptions
from fanyan.bloom.water import descriptions
from fanyan.bloom.water.contrast import NEAR
from fanyan.bloom.water.descriptions import describe
from fanyan.bloom.water.overview import BANDS
from fanyan.languages import catalogue
from fanyan.notes import Note, worded

FOUR = {"bands": "blue,green,red,nir"}
COASTS = {
    "bloom/coast/accra.tif": FOUR | {"scale": 1e-4, "offset": -0.1},
    "bloom/coast/palau_s2_20160210_toa.tif": {"scale": 1e-4},
    "bloom/coast/wistari_s2_20160131.tif": FOUR | {"scale": np.pi},
    "depth/semak_daun/image.tif": FOUR | {"scale": 1e-4},
}


def test_the_two_kinds_are_found_and_told_apart_among_lookalikes(picture):
    sea = picture().paint("red tide", np.s_[20:26], 0.3).paint("weed", np.s_[60:63], 0.15)
    sea.paint("cloud", np.s_[100:110], 0.1).paint("mud", share=((sea.rows - 150) / 60).clip(0, 1))
    result = fanyan.bloom.detect(sea.scene)
    found, flags = result.map["bloom"].to_numpy() == 1, result.map["flags"].to_numpy().astype(int)
    assert found[20:26].mean() > 0.95
    assert found[60:63].mean() > 0.95
    assert found[64:].mean() < 0.001
    assert (flags[20:26] & Flag.DISCOLOURED > 0).mean() > 0.95
    assert not (flags[60:63] & Flag.DISCOLOURED).any()
    areas = result.summary[["discoloured_km2", "floating_km2"]].tolist()
    assert areas == pytest.approx([6 * 256e-4, 3 * 256e-4], rel=0.06)
    assert result.summary["validated"] == result.map.attrs["validated"] == "no"


@pytest.mark.parametrize("cover", [0.2, 0.5])
@pytest.mark.parametrize("columns", [100, 240, 256])
def test_a_bloom_is_found_however_little_water_is_left_around_it(picture, columns, cover):
    row = fanyan.bloom.detect(picture().paint("weed", np.s_[:, :columns], cover).scene).summary
    assert row["bloom_km2"] == pytest.approx(columns * 256e-4, rel=0.2)


def test_the_red_edge_tells_a_dark_red_tide_from_stained_water(picture):
    sea = picture(bands=6).paint("coastal water")
    sea.paint("dark tide", sea.distance(70, 70) < 30).paint("stain", sea.distance(180, 180) < 30)
    probability = fanyan.bloom.detect(sea.scene).map["probability"].to_numpy()
    tide = sea.distance(70, 70) < 30
    assert (probability[tide] > 0.5).mean() > 0.9
    assert (probability[~tide] > 0.5).mean() < 0.001


def dense_cells(chlorophyll):
    """Gordon's reflectance of coastal water with so many mg/m³ of cells that scatter little."""
    absorption = np.array([0.15, 0.11, 0.44, 3.3, 0.71, 670])  # of the water and its stain
    absorption += np.array([0.215, 0.145, 0.25, 0, 0.05, 0]) * (chlorophyll / 25) ** 0.87
    backscatter = 11 / np.array([490, 560, 665, 833, 705, 1610]) + 1e-3 * chlorophyll**0.766
    share = backscatter / (absorption + backscatter)
    return (1.67 * (0.0949 + 0.0794 * share) * share + 0.005).reshape(-1, 1, 1)


@pytest.mark.parametrize(("chlorophyll", "status"), [(10, "clear"), (120, "bloom"), (400, "bloom")])
def test_a_patch_of_dark_cells_is_a_bloom_once_it_is_dense(picture, chlorophyll, status):
    sea = picture(bands=6)
    patch = sea.distance(128, 128) < 40
    sea.clean = np.where(patch, dense_cells(chlorophyll), dense_cells(3))
    row = fanyan.bloom.detect(sea.scene).summary
    assert row["status"] == status
    assert row["discoloured_km2"] == pytest.approx(patch.sum() * 1e-4 * (status == "bloom"), 0.2)


def test_water_full_of_mud_is_not_called_clear(picture):
    assert fanyan.bloom.detect(picture(128).scene).summary["status"] == "clear"
    row = fanyan.bloom.detect(picture(128).paint("mud").scene).summary
    assert row["status"].endswith("inconclusive")
    assert row["bloom_km2"] < 0.01
    assert row["water_blind_km2"] > row["water_seen_km2"] / 2
    assert "A bloom would not have shown" in row["warnings"]


def silt(load):
    """Of the form of Nechad et al. (2010), in which each band saturates, at `load` g/m³."""
    slope, most = np.reshape([[130, 104, 355, 1900], [0.11, 0.145, 0.173, 0.21]], (2, 4, 1, 1))
    return (load / (slope + load / most)).astype(np.float32)


def test_eddies_of_the_thickest_mud_are_no_bloom_and_algae_on_them_are_not_mud(picture):
    sea = picture(192)
    sea.clean = mud = silt(1200 * np.exp(np.sin(sea.rows / 9) * np.cos(sea.columns / 13))) + 0.005
    row = fanyan.bloom.detect(sea.scene).summary
    assert row["bloom_km2"] < 0.01
    assert row["status"].endswith("inconclusive")
    streak = (sea.rows >= 60) & (sea.rows < 63)
    for what in ("weed", "red tide"):
        sea.clean = mud
        view = sea.paint(what, streak, 0.15).view
        assert is_thicker_mud(describe(view, streak & view.seen)).mean() < 0.01


def test_blind_water_follows_the_mud_and_not_a_grid(picture, monkeypatch):
    def in_dark_water(self, described):
        return expit(100 * (0.07 - described[:, 4 * NEAR + 1]))

    monkeypatch.setattr(Prior, "bloom", in_dark_water)
    sea = picture().paint("mud", share=((110 - picture().distance(128, 128)) / 50).clip(0, 1))
    blind = Prior.shipped().blind(sea.view)
    edge = sea.distance(128, 128)[blind & ~binary_erosion(blind)]
    assert blind[128, 128]
    assert np.ptp(edge) < 16
    assert len(np.unique(blind.sum(axis=1))) > 20


@pytest.mark.parametrize("radius", [12, 50])
def test_a_mat_with_a_sharp_edge_is_not_clear_and_an_island_with_a_beach_is(picture, radius):
    sea = picture()
    inside = sea.distance(128, 128) < radius
    row = fanyan.bloom.detect(sea.paint("weed", inside).scene).summary
    assert row["status"].endswith(("bloom", "inconclusive"))
    assert row["status"] == "bloom" or "may be a mat" in row["warnings"]
    sea.paint("sand", sea.distance(128, 128) < radius + 3).paint("forest", inside)
    assert fanyan.bloom.detect(sea.scene).summary["status"] == "clear"


@pytest.mark.parametrize("bands", [4, 6])
@pytest.mark.parametrize("shore", ["sand", "forest"])
def test_a_mat_that_joins_a_shore_lies_inside_the_range(picture, shore, bands):
    sea = picture(bands=bands).paint(shore, np.s_[:90]).paint("sand", np.s_[:30])
    assert fanyan.bloom.detect(sea.scene).summary["status"] == "clear"
    mat = (sea.distance(90, 128) < 60) & (sea.rows >= 90)
    result = fanyan.bloom.detect(sea.paint("green tide", mat).scene)
    assert result.summary["bloom_km2_upper"] == pytest.approx(mat.sum() * 1e-4, rel=0.25)
    assert result.summary["bloom_km2_upper"] > mat.sum() * 1e-4
    assert result.summary["status"].endswith(("bloom", "inconclusive"))
    assert "may be a mat" in result.summary["warnings"]
    assert result.summary["water_blind_km2"] == 0
    assert (result.map["flags"].data[mat] == Flag.LAND | Flag.BLIND).mean() > 0.95


@pytest.mark.parametrize(("day", "has_scum"), [("2025-01-28", False), ("2026-04-28", True)])
def test_real_scum_that_four_bands_take_for_land_is_doubted_and_forest_is_not(data, day, has_scum):
    path = data / f"bloom/lake/amatitlan_{day}.tif"
    scene = fanyan.open_scene(path, sensor="sentinel-2", scale=1e-4).select(BANDS, Note("Four."))
    assert ("may be a mat" in fanyan.bloom.detect(scene).summary["warnings"]) == has_scum


@pytest.fixture(scope="module")
def sargassum_run(data):
    patch = data / "bloom/marida/S2_27-1-19_16QED/S2_27-1-19_16QED_12"
    labels = {"positive": "2,3", "unlabelled": 0}
    return fanyan.bloom.fit(f"{patch}.tif", f"{patch}_cl.tif", **labels, **FOUR, scale=1e-4)


@pytest.mark.parametrize("image", COASTS)
def test_real_coasts_are_quiet_with_and_without_a_run(data, sargassum_run, image):
    scene = fanyan.open_scene(data / image, **COASTS[image])
    for result in (fanyan.bloom.detect(scene), fanyan.bloom.predict(sargassum_run, scene)):
        assert "bloom" not in result.summary["status"]
        assert result.summary["bloom_km2"] < 0.002 * result.summary["water_seen_km2"]


def test_the_scum_of_a_real_lake_is_found_and_is_not_land(data):
    def read(day):
        with rasterio.open(data / f"bloom/lake/amatitlan_{day}.tif") as file:
            return file.name, file.read([3, 6, 8]) * 1e-4

    _, (_, nir, swir) = read("2025-01-28")
    lake = binary_erosion((nir < 0.05) & (swir < 0.04), iterations=2)
    path, (red, nir, swir) = read("2026-04-28")
    scum = lake & (swir < 0.06) & (nir - red - (swir - red) * 0.177 > 0.04)
    result = fanyan.bloom.detect(path, sensor="sentinel-2", scale=1e-4)
    assert pd.Series(result.map["bloom"].data[scum]).eq(1).mean() > 0.85
    assert (result.map["flags"].data[scum] < Flag.DISCOLOURED).mean() > 0.85


@pytest.mark.parametrize(("what", "cover"), [("red tide", 0.4), ("red tide", 0.7), ("weed", 0.12)])
def test_a_bloom_that_fills_the_image_is_not_taken_for_haze(picture, what, cover):
    row = fanyan.bloom.detect(picture(128).paint(what, share=cover).scene).summary
    assert row["bloom_km2"] == pytest.approx(128**2 * 1e-4, rel=0.1)
    kind = "floating_km2" if what == "weed" else "discoloured_km2"
    assert row[kind] > 0.9 * row["bloom_km2"]
    assert row["status"] == "bloom" or "may fill the image" in row["warnings"]


@pytest.mark.parametrize("cover", [0.18, 0.25, 0.33])
def test_a_thin_tide_that_fills_the_image_is_not_clear(picture, cover):
    row = fanyan.bloom.detect(picture(64).paint("red tide", share=cover).scene).summary
    assert row["status"] != "clear"
    assert row["bloom_km2_upper"] == pytest.approx(64**2 * 1e-4, rel=0.01)
    assert row["status"] == "bloom" or "may fill the image" in row["warnings"]


@pytest.mark.parametrize("silt", [0.2, 0.5])
def test_red_tide_is_found_in_turbid_water_and_against_a_shore(picture, silt):
    sea = picture().paint("coastal water")
    sea.paint("mud", share=silt * (1.5 - sea.columns / 170).clip(0, 1))
    sea.paint("red tide", np.s_[120:134], 0.5).paint("forest", np.s_[:, :40])
    result = fanyan.bloom.detect(sea.scene)
    found = result.map["bloom"].to_numpy() == 1
    assert found[120:134, 43:].mean() > 0.8
    assert np.delete(found, np.s_[120:134], 0).mean() < 0.02
    assert "against the shore" not in result.summary["warnings"]


def test_real_flooded_fields_are_no_bloom(data):
    row = fanyan.bloom.detect(data / "bloom/water/Spain_7370579.tif", **FOUR, scale=1e-4).summary
    assert "bloom" not in row["status"]
    assert row["bloom_km2"] < 0.02 * row["water_seen_km2"]


def test_a_real_plume_is_told_as_mud_whatever_the_network_has_learned():
    described = np.full((3, descriptions.COLUMNS), np.nan, np.float32)
    core, edge = [0.085, 0.115, 0.155, 0.121], [0.07, 0.09, 0.119, 0.102]  # of MARIDA's plume
    described[:, descriptions.SPECTRA] = np.tile([core, edge, core], 10)
    described[2, :4] = 0.055, 0.079, 0.124, 0.103  # half under Noctiluca
    assert is_mud(described).tolist() == [True, True, False]


@pytest.mark.parametrize("cover", [0.03, 0.1, 0.2])
def test_white_haze_over_the_whole_image_is_no_bloom(picture, cover):
    assert (
        fanyan.bloom.detect(picture(128).paint("cloud", share=cover).scene).summary["bloom_km2"]
        == 0
    )


def test_reddish_glint_over_the_whole_image_is_no_bloom(picture):
    sea = picture(128)
    sea.clean += np.reshape([0.03, 0.035, 0.054, 0.064], (4, 1, 1))
    row = fanyan.bloom.detect(sea.scene).summary  # a tide under haze has nearly this colour
    assert row["status"] != "bloom"
    assert row["bloom_km2_lower"] == 0
    assert row["bloom_km2"] < 0.02 * row["water_seen_km2"]


def test_bright_glint_is_not_taken_for_land_by_its_swir(picture):
    sea = picture(128, bands=6)
    sea.clean += 0.1
    row = fanyan.bloom.detect(sea.scene).summary
    assert row["water_seen_km2"] == pytest.approx(128**2 * 1e-4, rel=0.01)
    assert row["bloom_km2"] == 0


def test_a_red_tide_that_fills_the_image_looks_red_in_its_picture(picture):
    view = picture(64).paint("red tide").view
    red, green, blue = true_colour(without_haze(view.excess, view.dark))[8:-8, 8:-8].mean((0, 1))
    assert red > 1.3 * green > 1.5 * blue


def test_labels_can_say_that_a_tint_is_no_bloom(picture):
    sea = picture(128).paint("red tide", share=0.4).paint("weed", np.s_[40:46], 0.3)
    view, labels = sea.view, np.full((128, 128), BACKGROUND)
    labels[40:46] = BLOOM
    assert PretrainedNetwork(TrainingOptions()).predict(view)[64:].mean() > 0.5
    tile = Tile(view, labels, "a", "a", 0, 0, (0, 0), sea.grid, "")
    found = TunedNetwork(TrainingOptions(epochs=4)).fit([tile]).predict(view) > 0.5
    assert found[40:46].mean() > 0.9
    assert found[64:].mean() < 0.01


def test_the_infrared_that_a_forest_scatters_over_a_lake_is_no_bloom(picture):
    lake = picture(192)
    lake.clean[3] += 0.018
    lake.paint("forest", lake.distance(96, 96) > 80)
    row = fanyan.bloom.detect(lake.scene).summary  # so would thin scum all over it
    assert row["status"] != "bloom"
    assert row["bloom_km2"] < 0.01 * row["water_seen_km2"]


def test_clear_says_what_four_bands_cannot_show(picture):
    four, six = (fanyan.bloom.detect(picture(128, bands=n).scene).summary for n in (4, 6))
    assert four["status"] == six["status"] == "clear"
    assert "dark red tide" in four["notes"]
    assert "dark red tide" not in six["notes"]


def test_scum_that_may_have_been_taken_for_land_is_warned_of(data):
    path = data / "bloom/lake/amatitlan_2026-04-28.tif"
    scene = fanyan.open_scene(path, sensor="sentinel-2", scale=1e-4)
    four = scene.select(BANDS, Note("Four bands."))
    assert "taken for land" in fanyan.bloom.detect(four).summary["warnings"]
    assert "taken for land" not in fanyan.bloom.detect(scene).summary["warnings"]


def test_water_that_is_mostly_in_doubt_is_not_clear():
    probability, flags = np.full((50, 50), 0.3), np.zeros((50, 50), np.uint8)
    for rows, status in ((0, "inconclusive"), (40, "clear")):
        probability[:rows] = 0
        total = areas.tally(probability, flags, lambda *place: 1e-4, sure=0.9)
        assert (
            areas.summarise(total, placed=True, least_km2=0.01, kinds=True)[0]["status"] == status
        )


def test_the_status_is_chinese_in_a_sentence_and_english_in_the_table(picture):
    result = fanyan.bloom.detect(picture(64).scene)
    with worded(translations=catalogue("zh")):
        assert result.notes[0].text.startswith("未发现")
    assert result.summary["status"] == "clear"
