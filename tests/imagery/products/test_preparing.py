"""From a simulated product, under a sky computed by 6S, to reflectance, depth and blooms."""

import dataclasses
import math

import numpy as np
import pytest
import rasterio

import fanyan
from fanyan import FanyanError, open_scene
from fanyan.bloom.simulation import simulate
from fanyan.depth.simulation import simulate_reef
from fanyan.imagery.records import record, repeat

SIZE, FOUR = 200, ("blue", "green", "red", "nir")
# The angles, and the path reflectance, transmittance and spherical albedo by 6SV 1.1.
MARITIME = (
    (40, 150, 8, 100),
    [0.07857, 0.04888, 0.03105, 0.01907],
    [0.78544, 0.79886, 0.86084, 0.85727],
    [0.15859, 0.11848, 0.08567, 0.06308],
)
CONTINENTAL = (
    (30, 0, 3, 120),
    [0.06804, 0.0408, 0.02333, 0.01187],
    [0.77318, 0.79046, 0.85432, 0.85514],
    [0.14818, 0.10784, 0.07263, 0.04528],
)
# The water stands 1.5 m above the datum on the 13th at 03:15 UTC, and 0.3 m on the 18th.
TIDES = "日期,时间(北京时),潮高(cm)\n" + "".join(
    f"2022-04-{day},{hour}:00,{cm}\n"
    for day, hour, cm in ((13, 11, 140), (13, 12, 180), (18, 11, 35), (18, 12, 15))
)


def seen(surface, sky):
    path, transmittance, albedo = np.array(sky[1:])[:, :, None, None]
    return path + transmittance * surface / (1 - albedo * surface)


def sentinel(build, sky, *, glint, tide_m, day, level="1C"):
    surface = simulate_reef(size=SIZE, haze=0, glint=glint, tide_m=tide_m).reflectance
    counts = np.round(10_000 * (seen(surface, sky) if level == "1C" else surface) + 1000)
    planes = dict(zip(("B02", "B03", "B04", "B08"), counts.astype(np.uint16), strict=True))
    return build.sentinel_2(planes, level=level, angles=sky[0], day=day)


@pytest.fixture(scope="module")
def truth():
    return simulate_reef(size=SIZE, haze=0, glint=0, tide_m=1.5)


@pytest.fixture(scope="module")
def first(build_once):
    return sentinel(build_once, MARITIME, glint=0.012, tide_m=1.5, day=13)


@pytest.fixture(scope="module")
def second(build_once):
    return sentinel(build_once, CONTINENTAL, glint=0.005, tide_m=0.3, day=18)


@pytest.fixture(scope="module")
def run(build_once, first, truth):
    (table := build_once.folder / "潮汐.csv").write_text(TIDES, encoding="gbk")
    survey = truth.survey(lines=10)
    return fanyan.depth.fit(first, survey, tide=table, datum="理论最低潮面", deglint=True)


def depth_errors(mapped, truth):
    errors = np.asarray(mapped)[(truth.depth > 0) & (truth.depth < 12) & ~truth.cloud]
    errors = errors - truth.depth[(truth.depth > 0) & (truth.depth < 12) & ~truth.cloud]
    assert np.isfinite(errors).mean() > 0.9
    return np.nanmean(errors), np.sqrt(np.nanmean(errors**2))


def test_the_true_reflectance_comes_back_from_haze_and_glint(first, truth):
    errors = open_scene(first, deglint=True).read() - truth.reflectance
    for low, high in ((40, 300), (3, 40), (-1.5, 3)):
        part = errors[:, (truth.depth > low) & (truth.depth < high) & ~truth.cloud]
        assert np.abs(part.mean(axis=1)).max() < 0.003
        assert np.sqrt((part**2).mean(axis=1)).max() < 0.004


def test_the_true_depth_comes_back_on_the_soundings_datum(run, truth):
    with rasterio.open(run.folder / "depth.tif") as result:
        depth, lower, upper, _ = result.read()
        assert result.tags()["vertical_datum"] == "理论最低潮面"
        assert result.tags()["tide_m"] == "1.500"
    bias, rmse = depth_errors(depth, truth)
    assert abs(bias) < 0.1
    assert rmse < 0.5
    assert np.nanmin(lower) == -1.5  # banks that dry are mapped above the datum
    assert not (lower > depth).any() and not (depth > upper).any()
    table = run.validation
    rows, columns = truth.grid.pixels(table["x"].to_numpy(), table["y"].to_numpy())
    assert abs(np.mean(table["depth"] - truth.depth[rows, columns])) < 0.02
    assert abs(np.nanmedian(table["estimate"] - table["depth"])) < 0.1
    assert "The tide stood at +1.50 m on 理论最低潮面" in " ".join(run.summary)


def test_predict_repeats_the_steps_and_finds_haze_glint_and_tide_anew(run, second, truth):
    result = fanyan.depth.predict(run, second)
    bias, rmse = depth_errors(result["depth"], truth)
    assert abs(bias) < 0.4
    assert rmse < 0.9
    for said in ("is not the scene", "Removed glint of 0.00", "Corrected", "+0.30 m"):
        assert said in result.attrs["summary"]
    # The run's own soundings hold another date of its place to their datum, even at a wrong tide.
    given = fanyan.depth.predict(run, second, tide=1.3)
    assert (result.attrs["tide_m"], given.attrs["tide_m"]) == ("0.300", "1.300")
    assert np.nanmean(result["depth"] - given["depth"]) == pytest.approx(0, abs=0.05)


def test_check_soundings_are_brought_to_their_scenes_own_tide(run, second, truth):
    result = fanyan.depth.predict(run, second, check=fanyan.depth.Check(truth.survey(seed=1)))
    assert abs(depth_errors(result["depth"], truth)[0]) < 0.1


def test_a_part_of_the_fitted_product_and_its_prepared_image_map_as_the_whole(run, first, tmp_path):
    with rasterio.open(run.folder / "depth.tif") as file:
        whole = file.read(1)
    part = fanyan.depth.predict(run, first, bbox=(570_400, 1_823_600, 571_400, 1_824_600))
    assert "is the scene that the run was validated on" in part.attrs["summary"]
    assert "lies past" not in part.attrs["summary"]
    assert np.array_equal(part["depth"][5:-5, 5:-5], whole[45:135, 45:135], equal_nan=True)
    fanyan.prepare_file(first, tmp_path / "ready.tif", deglint=True)
    again = fanyan.depth.predict(run, tmp_path / "ready.tif")
    assert np.nanquantile(np.abs(again["depth"] - whole), 0.99) < 0.04


def test_a_run_with_a_tide_never_maps_another_scene_without_one(run, second):
    with pytest.raises(FanyanError, match=r"kept in the run\) covers .* but the image is from"):
        fanyan.depth.predict(run, second, time="2022-05-01T03:00Z")
    scene = open_scene(second)
    far = dataclasses.replace(scene.grid, crs=rasterio.CRS.from_epsg(32650))
    with pytest.raises(FanyanError, match="needs the tide of"):
        fanyan.depth.predict(run, dataclasses.replace(open_scene(scene, deglint=True), grid=far))


@pytest.fixture(scope="module")
def toa_run(first, truth):
    return fanyan.depth.fit(first, truth.survey(lines=6), level="toa", method="lyzenga")


def test_a_run_without_a_tide_takes_none(toa_run, second):
    with pytest.raises(FanyanError, match="fitted without tide="):
        fanyan.depth.predict(toa_run, second, tide=1)


def test_a_run_at_the_top_of_the_atmosphere_stays_there_or_refuses(toa_run, second, build):
    assert "Corrected" not in fanyan.depth.predict(toa_run, second).attrs["summary"]
    level_2 = sentinel(build, MARITIME, glint=0, tide_m=0, day=20, level="2A")
    with pytest.raises(
        FanyanError, match=r"fitted on top-of-atmosphere.*surface reflectance already"
    ):
        fanyan.depth.predict(toa_run, level_2)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda values: values * 0.275, "contrast of its shallows"),
        (lambda values: values * np.pi, "contrast of its shallows"),
        (lambda values: values + 0.085, "darkest green"),
        (lambda values: seen(values, MARITIME), "darkest water's blue"),
        (lambda values: values[:, :20] * 0.2, "brightest green"),
        (lambda values: values * 1.3 + 0.03, None),
    ],
    ids=["Landsat's scale", "times pi", "lifted", "uncorrected", "too dim", "only brighter"],
)
def test_a_plain_image_on_another_scale_is_refused(run, truth, tmp_path, write_image, change, said):
    image = write_image(tmp_path / "plain.tif", change(truth.reflectance).astype("float32"), FOUR)
    if said is None:
        assert np.isfinite(fanyan.depth.predict(run, image, tide=0)["depth"]).any()
    else:
        with pytest.raises(FanyanError, match=f"another radiometric scale.*{said}"):
            fanyan.depth.predict(run, image, tide=0)


def test_prepare_writes_what_the_jobs_see_and_no_step_is_taken_twice(command, first, tmp_path):
    expected = open_scene(first, deglint=True)
    outcome = command("prepare", first, "--out", tmp_path / "toa.tif", "--level", "toa")
    assert "top-of-atmosphere reflectance in blue, green, red, nir" in outcome.out
    for name, source in (
        ("a.tif", first),
        ("b.tif", tmp_path / "toa.tif"),
        ("c.tif", tmp_path / "a.tif"),
    ):
        assert command("prepare", source, "--out", tmp_path / name, "--deglint").status == 0
        with rasterio.open(tmp_path / name) as file:
            assert file.descriptions == (*FOUR, "cloud")
            assert np.quantile(np.abs(file.read()[:4] - expected.read()), 0.999) < 3e-4
        assert open_scene(tmp_path / name).time == expected.time
    in_memory = open_scene(fanyan.prepare(first, deglint=True), level="surface", deglint=True)
    assert in_memory.read() == pytest.approx(expected.read(), abs=2e-5)


def test_prepare_never_replaces_a_file_of_the_product(command, build):
    product = build.landsat(build.counts([9000] * 7))
    band = next(product.glob("*B2.TIF"))
    assert "is an input" in command("prepare", product, "--out", band, "--overwrite").err


def test_a_plain_image_cannot_be_corrected(command, truth, tmp_path):
    image = truth.write_image(tmp_path / "plain.tif")
    outcome = command("prepare", image, "--out", tmp_path / "out.tif", "--level", "surface")
    assert "does not say its sensor and sun angle" in outcome.err


def test_a_cluster_prepares_an_archive_as_one_process_does(build_once, first):
    distributed = pytest.importorskip("distributed")
    archive = build_once.archive(first, ".tar.gz")
    expected = fanyan.prepare(archive, deglint=True)
    options = {"n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster:
        assert fanyan.prepare(archive, deglint=True, scheduler=cluster.scheduler_address).equals(
            expected
        )


def test_the_command_line_passes_the_tide_on(command, first, truth, tmp_path):
    truth.survey(lines=6).to_csv(tmp_path / "survey.csv", index=False)
    (tmp_path / "tide.txt").write_text(
        "Date\tTime\tGauge\n04/13/2022\t11:00\t5\n04/13/2022\t12:00\t9"
    )
    options = ["--tide", tmp_path / "tide.txt", "--tide-unit", "ft", "--tide-column", "Gauge"]
    options += ["--tide-offset", "-0.33", "--timezone", "+08:00", "--datum", "LAT"]
    arguments = first, tmp_path / "survey.csv", "--out", tmp_path / "run", "--method", "stumpf"
    outcome = command("depth", "fit", *arguments, "--max-depth", 15, *options)
    assert "The tide stood at +1.50 m on LAT" in outcome.out
    assert "mapped to 15 m, as asked" in outcome.out


def test_port_blair_from_raw_counts_to_a_depth_map(command, data, tmp_path):
    folder = data / "depth/port_blair"
    metadata = next(folder.glob("*MTL.txt"))
    with rasterio.open(folder / "green1.tif") as file:
        expected = (2e-5 * file.read(1) - 0.1) / math.sin(math.radians(59.90403235))
    assert open_scene(folder, metadata=metadata, level="toa").read()[1] == pytest.approx(
        expected, abs=1e-6
    )
    options = "--metadata", metadata, "--crs", "EPSG:32646", "--deglint", "--out", tmp_path / "run"
    assert command("depth", "fit", folder, folder / "depths.csv", *options).status == 0
    run = fanyan.load(tmp_path / "run")
    assert run.metrics["mask"]["shallow_mapped"] > 0.7
    assert run.metrics["mask"]["deep_mapped"] < 0.2
    blue, green, nir = run.settings["dark_level"]
    assert 0.03 > blue > green > abs(nir)  # the colour of clear sea
    assert "--metadata" in command("prepare", folder, "--out", tmp_path / "out.tif").err


def gaofen(build, seed, year, gains):
    """A level-1A product of a simulated red tide, and its labels on the map."""
    scene = simulate(seed, size=256, streaks=6)
    labels = np.repeat(scene.labels[None] + np.uint16(100), 4, axis=0)
    placed = open_scene(build.gaofen(labels, year=year), level="toa", scale=1e-3, gains=[0.2] * 4)
    place = {"crs": placed.grid.crs, "transform": placed.grid.transform, "nodata": 255}
    drawn = np.nan_to_num(placed.read()[0] * 1000 - 100, nan=255).round().astype(np.uint8)
    del placed  # Windows cannot write over its file
    sun = np.array([1955.11, 1847.22, 1569.45, 1087.87]) * math.cos(math.radians(24)) / 1.0125**2
    counts = seen(scene.reflectance, CONTINENTAL) * (sun / math.pi / np.array(gains))[:, None, None]
    product = build.gaofen(counts.round().astype(np.uint16), year=year)
    return build.archive(product, ".tar.gz", flat=True), build.write(
        build.folder / f"{seed}.tif", drawn, **place
    )


def test_bloom_takes_products_repeats_their_steps_and_says_when_gains_are_missing(build, command):
    product, labels = gaofen(build, 1, 2016, [0.1929, 0.154, 0.1349, 0.1359])
    options = "--out", build.folder / "run", "--deglint", "--method", "gf1-ri"
    assert command("bloom", "fit", product, labels, *options).status == 0
    run = fanyan.load(build.folder / "run")
    (recorded,) = run.settings["preparation"]
    assert [recorded[key] for key in ("sensor", "level", "deglinted")] == [
        "GF-1 WFV2",
        "surface",
        True,
    ]

    gains = [0.2057, 0.1648, 0.126, 0.1187]
    later, labels = gaofen(build, 2, 2024, gains)
    found = fanyan.bloom.predict(run, later, gains=gains)
    assert found.map.equals(
        fanyan.bloom.predict(run, open_scene(later, gains=gains, deglint=True)).map
    )
    assert "is taken to be for GF-1 WFV2 in 2024" in found.summary["warnings"]
    assert "normalised to the scene" in fanyan.bloom.predict(run, later).summary["warnings"]

    folder, out = later.with_name(later.name.removesuffix(".tar.gz")), build.folder / "maps"
    assert "normalised to the scene" in command("bloom", "detect", folder, "--out", out).out
    with rasterio.open(out / f"{folder.name}.tif") as result, rasterio.open(labels) as file:
        bloom, true = result.read(2) == 1, file.read(1)
    f1 = 2 * (bloom & (true == 1)).sum() / ((bloom & (true < 2)).sum() + (true == 1).sum())
    assert f1 > 0.7


def test_cloud_that_a_quality_band_hides_still_counts_as_cloud_over_water(build):
    sea = {"B02": 1400, "B03": 1300, "B04": 1150, "B08": 1100}
    planes = {code: np.full((240, 240), count, np.uint16) for code, count in sea.items()}
    planes["SCL"] = np.full((120, 120), 9, np.uint8)
    planes["SCL"][:8], planes["SCL"][100:] = 6, 0  # a strip of water, and the swath's edge
    product, file = build.sentinel_2(planes), build.folder / "prepared.tif"
    fanyan.prepare_file(product, file)
    assert open_scene(file).bands == open_scene(file, bands=FOUR).bands == FOUR
    for image in (product, file, fanyan.prepare(product), fanyan.prepare(file)):
        found = fanyan.bloom.detect(image).summary
        assert found["status"] == "overcast"
        assert found["water_hidden_km2"] == pytest.approx(186 * 240 / 1e4, rel=0.01)


@pytest.mark.parametrize(("factor", "shift", "refused"), [(0.3, 0, True), (1.2, 0.1, False)])
def test_a_model_for_any_sky_still_knows_vegetation(tmp_path, write_image, factor, shift, refused):
    coast = simulate(1, size=128).reflectance.astype("float32")
    coast[:, :50] = np.reshape([0.03, 0.06, 0.035, 0.36], (4, 1, 1))
    fitted = [record(open_scene(write_image(tmp_path / "a.tif", coast, FOUR)))]
    scene = open_scene(write_image(tmp_path / "b.tif", coast * factor + shift, FOUR), offset=0)
    if refused:
        with pytest.raises(FanyanError, match="vegetation's near infrared"):
            repeat(scene, fitted, hazy=True)
    else:
        assert repeat(scene, fitted, hazy=True) is scene


def test_real_sites_accept_each_other_and_refuse_a_wrong_scale(data):
    four, blair = {"bands": FOUR, "scale": 1e-4}, data / "depth/port_blair"
    ponce = next(data.glob("depth/ponce/ponceRGB*"))
    six = "red,green,blue,nir,swir1,swir2"
    scenes = [
        open_scene(ponce, bands=six, scale=1e-4),
        open_scene(data / "depth/semak_daun/image.tif", **four),
        open_scene(data / "bloom/coast/accra.tif", **four, offset=-0.1),
        open_scene(blair, metadata=next(blair.glob("*MTL.txt"))),
    ]
    for fitted in [[record(scene)] for scene in scenes]:
        assert [repeat(scene, fitted) for scene in scenes] == scenes
    for scale, offset in ((2.75e-5, 0), (2e-4, 0), (1e-4, 0.1)):
        with pytest.raises(FanyanError, match=r"another radiometric scale|offset=-0\.1"):
            repeat(open_scene(ponce, bands=six, scale=scale, offset=offset), [record(scenes[0])])
