import numpy as np
import pandas as pd
import pytest
import rasterio

from fanyan import gas
from fanyan.gas.level2.trends import Monthly

GROWTH = 2.4


def cycle(years):
    return 3 * np.cos(2 * np.pi * (years - 0.3))


def soundings(years, latitude, longitude):
    """Air that grows evenly, with more in the north and in the east."""
    time = np.datetime64("2018-01-01") + (years * 365.2425 * 86400).astype("m8[s]")
    xco2 = 405 + GROWTH * years + cycle(years) + latitude / 10 + longitude / 2
    return pd.DataFrame({"time": time, "latitude": latitude, "longitude": longitude, "xco2": xco2})


def test_growth_and_season_do_not_follow_a_satellite_that_drifts_in_place_and_season():
    random = np.random.default_rng(0)
    years = random.uniform(0, 4, 20_000)
    years = years[random.random(len(years)) < np.where(cycle(years) > 0, years / 4, 1 - years / 5)]
    north, east = (1 + 2 * random.binomial(9, 0.2 + 0.15 * years) for _ in range(2))
    table = soundings(years, north, east)
    maps = gas.grid(table, cell_degrees=30)
    assert np.polyfit(years, table.xco2, 1)[0] > GROWTH + 1.5
    assert maps.xco2_growth_rate == pytest.approx(GROWTH, abs=0.02)
    np.testing.assert_allclose(maps.xco2_zonal_growth_rate.sel(zone=[5, 15]), GROWTH, atol=0.05)
    np.testing.assert_allclose(maps.xco2_seasonal_cycle, cycle(np.arange(0.5, 12) / 12), atol=0.1)
    assert "highest in month 4 and lowest in month 10" in maps.summary


def test_a_zone_that_is_dark_in_winter_does_not_come_and_go():
    years = np.arange(0.5, 36) / 12
    summers = years[abs(years % 1 - 0.5) < 0.2]
    maps = gas.grid(pd.concat([soundings(years, 1, 1), soundings(summers, 71, 1)]))
    np.testing.assert_allclose(maps.xco2_series, soundings(years, 1, 1).xco2, atol=0.1)
    assert maps.xco2_zonal_growth_rate.sel(zone=75) == pytest.approx(GROWTH, abs=0.01)
    difference = maps.xco2_zonal_mean.sel(zone=75) - maps.xco2_zonal_mean.sel(zone=5)
    np.testing.assert_allclose(difference.dropna("month"), 7, atol=0.1)


def test_a_month_of_wild_soundings_counts_for_little():
    random = np.random.default_rng(0)
    years = random.uniform(0, 3, 7000)
    table = soundings(years, 1, random.choice([1, 3, 5], len(years)))
    wild = np.where(years < 1 / 12, random.normal(-20, 10, len(years)), 0)
    maps = gas.grid(table.assign(xco2=table.xco2 + wild + random.normal(size=len(years))))
    assert maps.xco2_growth_rate == pytest.approx(GROWTH, abs=0.1)  # unweighted, it is 3.2


def test_a_second_products_bias_is_no_growth():
    def product(name, years, bias):
        table = soundings(years, 1, 1)
        dataset = table.assign(xco2=table.xco2 + bias, xco2_apriori=400).to_xarray()
        return dataset.assign_attrs(Sensor=name)

    years = np.arange(0.5, 48) / 12
    maps = gas.grid([product("OCO-2", years[:30], 0), product("OCO-3", years[20:] + 1e-4, 3)])
    assert maps.xco2_growth_rate == pytest.approx(GROWTH, abs=0.02)
    assert "mix OCO-2 Lite, OCO-3 Lite" in maps.summary


@pytest.mark.parametrize(
    ("months", "longitude", "reason"),
    [(18, 1, "too short to tell"), (36, np.arange(36) // 12 * 4 + 1, "too sparse to tell")],
)
def test_what_cannot_be_told_is_said(months, longitude, reason):
    maps = gas.grid(soundings(np.arange(0.5, months) / 12, 1, longitude))
    assert reason in maps.summary
    assert maps.xco2_growth_rate.isnull() and maps.xco2_seasonal_cycle.isnull().all()


@pytest.mark.parametrize("persistence", [0, 0.6])
def test_the_interval_of_the_growth_holds_with_correlated_months(persistence):
    random, months = np.random.default_rng(0), np.arange(48)
    covariance = persistence ** np.abs(months - months[:, None])
    held = []
    for noise in random.multivariate_normal(np.zeros(48), covariance, 150):
        growth = Monthly(months, months / 12 + noise, np.zeros((48, 48))).growth()
        held.append(abs(growth.value - 1) < growth.margin)
    assert 0.85 < np.mean(held) < 0.98


def test_a_sounding_at_the_pole_is_drawn(tmp_path, soundings_at):
    table = soundings_at(latitude=[90]).drop(columns="xch4")
    assert gas.grid(table, out=tmp_path / "maps.nc").xco2.sel(latitude=89).max() == 420


def test_a_box_across_the_date_line_is_mapped_with_its_series(tmp_path, soundings_at):
    table = soundings_at(longitude=[179, -179, 0], xco2=[420, 424, 440])
    maps = gas.grid(table, bbox="177,45,-177,55", out=tmp_path / "maps.nc").isel(time=0)
    assert list(maps.xco2.sel(latitude=51, longitude=[179, 181])) == [420, 424]
    assert maps.sizes["longitude"] == 4 and "1 good soundings lie outside bbox=" in maps.summary
    assert pd.read_csv(tmp_path / "maps-series.csv")["mean"].iloc[0] == 422


def test_a_gis_can_place_the_maps_and_a_spreadsheet_sees_the_gaps(tmp_path):
    gas.grid(soundings(np.array([0.5, 1.5, 4.5]) / 12, 1, 1), out=tmp_path / "maps.nc")
    with rasterio.open(f'NETCDF:"{tmp_path / "maps.nc"}":xco2') as file:
        assert file.crs.to_epsg() == 4326
    rows = pd.read_csv(tmp_path / "maps-series.csv").query("part == 'region'")
    assert rows["month"].tolist() == [f"2018-0{month}" for month in range(1, 6)]
    assert rows["mean"].isna().tolist() == [False, False, True, True, False]
