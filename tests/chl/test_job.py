import dataclasses

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fanyan
from fanyan import FanyanError
from fanyan.chl import Flag, fit, predict, predict_file, station_table
from fanyan.chl.models.methods import CONTROLS, METHODS
from fanyan.files.netcdf import read_netcdf


@pytest.fixture(scope="module")
def hindcast(run, estuary):
    return predict(run, estuary[0], stations=estuary[1], start="2016-12")


def test_the_run_beats_its_controls_and_says_so(run):
    assert run.metrics["skill"] > 0.03
    assert run.metrics["lead"] == 1
    assert any(line.startswith("It beats the best simple forecast") for line in run.summary)
    assert run.metrics["split"]["held_out"] == ["2015-03", "2016-12"]
    assert set(run.metrics["by_month"]) == {str(month) for month in range(1, 13)}
    pixels = run.validation.query("station.isna() and lead == 1")
    errors = np.log10(pixels["estimate"] / pixels["observed"])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(run.metrics["log_rmse"], rel=1e-3)
    skill = read_netcdf(run.folder / "skill.nc").sel(lead=1)
    pooled = np.sqrt((skill["log_rmse"] ** 2 * skill["count"]).sum() / skill["count"].sum())
    assert pooled == pytest.approx(run.metrics["log_rmse"], rel=1e-4)


def test_new_years_fall_inside_the_intervals(hindcast, estuary):
    ahead, truth = hindcast.sel(lead=1).isel(origin=slice(-1)), estuary[0][72:].to_numpy()
    np.testing.assert_array_equal(ahead["time"], estuary[0].time[72:])
    inside = (ahead["lower"] <= truth) & (truth <= ahead["upper"])
    assert 0.86 < inside.to_numpy()[np.isfinite(truth)].mean() < 0.94
    np.testing.assert_array_equal(ahead["probability"] > 0.95, ahead["lower"] > 3)
    land = estuary[0].isnull().all("time").to_numpy()
    assert (hindcast["estimate"].isnull() == land).all()
    assert ((hindcast["flags"] == Flag.NO_FORECAST) == land).all()


def test_station_forecasts_are_on_their_own_scale(hindcast, estuary):
    buoys = estuary[1].assign(time=estuary[1]["time"].dt.normalize())
    truth = buoys.groupby(["station", "time"], as_index=False)["chlorophyll (ug/L)"].mean()
    table = station_table(hindcast).query("lead == 1").merge(truth)
    measured = table["chlorophyll (ug/L)"]
    assert len(table) == 4 * 24
    assert abs(np.log10(table["estimate"] / measured).mean()) < 0.05  # the satellite's is 0.18
    assert 0.8 < measured.between(table["lower"], table["upper"]).mean() < 0.99


def test_later_data_change_no_forecast(run, hindcast, estuary):
    maps, buoys = estuary
    early = predict(run, maps[:80], stations=buoys[buoys["time"] < "2017-09"])
    xr.testing.assert_equal(early, hindcast.sel(origin=early.origin))


def test_the_run_needs_only_the_newer_maps(run, hindcast, estuary):
    maps, buoys = estuary
    own = read_netcdf(run.folder / "forecast.nc")
    xr.testing.assert_equal(own, hindcast.isel(origin=[0]))
    wider = maps[72:].pad(lon=1, mode="edge").assign_coords(lon=121.2 + np.arange(-1, 19) / 24)
    newer = predict(run, wider[:, ::-1], stations=buoys[buoys["time"] > "2017"])
    xr.testing.assert_equal(newer, hindcast.isel(origin=[-1]))


def test_pixels_never_seen_in_a_season_are_flagged_and_less_sure(hindcast):
    june = hindcast.sel(origin="2018-05-01", lead=1)
    unseen = june["flags"] & Flag.UNSEEN_SEASON > 0
    assert unseen[-1, -1]
    assert not unseen[0, -1]
    width = np.log10(june["upper"] / june["lower"])
    beside = unseen.rolling(lat=5, lon=5, center=True, min_periods=1).max().astype(bool) & ~unseen
    assert width.where(unseen).mean() > 1.15 * width.where(beside).mean()


def test_origins_inside_the_training_period_are_flagged(run, estuary):
    forecast = predict(run, estuary[0][:73], start="2016年11月")
    assert (forecast["flags"][:, 0, 0, -1] & Flag.IN_SAMPLE > 0).values.tolist() == [1, 0, 0]
    assert "WARNING: 1 of the origins" in forecast.summary


def test_empty_months_still_give_a_forecast(run, estuary):
    forecast = predict(run, estuary[0][74:78] * 0)
    assert forecast["flags"][0, 0, 0, -1] & Flag.NOT_SEEN_LATELY
    assert np.isfinite(forecast["estimate"][0, :, 0, -1]).all()
    assert "4 months empty" in forecast.summary
    assert "No maps were given for the 2 months after" in forecast.summary


def test_a_new_station_is_forecast_and_flagged(run, estuary):
    new = pd.DataFrame(
        {"station": "=new", "time": ["2017-01-10"], "chl": 1, "lat": 30.6, "lon": 121.8}
    )
    table = station_table(predict(run, estuary[0][:73], stations=new)).set_index("station")
    assert set(table.loc["=new", "flags"]) == {"new_station"}
    assert (table["lower"] < table["estimate"]).all()
    assert len(table) == 5 * 3


def test_a_real_runs_forecast_from_simulated_maps_is_marked(run, estuary):
    real = dataclasses.replace(run, simulated=False)
    assert "FANYAN_SIMULATED" in predict(real, estuary[0]).attrs
    assert "FANYAN_SIMULATED" not in predict(real, estuary[0].drop_attrs()).attrs


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda maps: maps[:, 2:], {}, "grids do not match: the run has 16 x 18"),
        (lambda maps: maps[72:] * 100, {}, "their units differ"),
        (lambda maps: maps[:6], {}, "can forecast only from 2012-01"),
        (lambda maps: maps.drop_attrs(), {}, "fitted on simulated data"),
        (lambda maps: maps, {"start": "2030-01-01"}, "start= must lie between 2012-01 and 2018-12"),
        (lambda maps: maps, {"threshold": -1}, "threshold= must be from 0 to 1,000, not -1"),
        (
            lambda maps: maps.assign_coords(time=pd.date_range("2017", periods=96)),
            {},
            "are daily, but monthly ones are needed",
        ),
    ],
)
def test_predict_names_mistakes(run, estuary, change, options, message):
    with pytest.raises(FanyanError, match=message):
        predict(run, change(estuary[0]), **options)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda maps: maps[:30], {}, r"too short: 30 months \(2011-01 to 2013-06\).*at least 36"),
        (lambda maps: maps.where(maps.time.dt.year > 2016), {}, "0 months have data in the 70%"),
        (lambda maps: maps[:36], {"leads": 9}, "too far ahead for this series. Give at most 6"),
        (lambda maps: maps, {"leads": 0}, "leads= must be from 1"),
        (lambda maps: maps, {"method": "arima"}, "Choose one of default, lstm"),
        (
            lambda maps: maps,
            {"stations": pd.DataFrame({"site": ["A"], "date": "2012-01-01", "chl": 1})},
            "No station matches.*no coordinates: A",
        ),
    ],
)
def test_fit_names_mistakes_and_leaves_nothing(estuary, tmp_path, change, options, message):
    with pytest.raises(FanyanError, match=message):
        fit(change(estuary[0]), out=tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


def test_the_smallest_series_is_one_constant_pixel(estuary):
    run = fit(estuary[0][:36, :1, -1:].notnull() * 0 + 2.0, leads=1)
    assert "does not beat" in " ".join(run.summary)
    np.testing.assert_allclose(read_netcdf(run.folder / "forecast.nc")["estimate"], 2, rtol=1e-3)


def test_compare_scores_every_method_and_a_network_run_reloads(estuary, small_networks, tmp_path):
    maps = estuary[0][:40, ::2, ::2]
    run = fit(maps, method="Attention_GRU", compare=True, leads=2, out=tmp_path / "run")
    assert set(run.metrics["methods"]) == set(METHODS)
    assert len({found["count"] for found in run.metrics["methods"].values()}) == 1
    assert "WARNING: it does not beat" in " ".join(run.summary)
    report = run.report.read_text(encoding="utf-8")
    assert "Adam against plain SGD" in report
    assert "summed by region" in report
    again = predict(fanyan.load(tmp_path / "run"), maps)
    xr.testing.assert_equal(again, read_netcdf(run.folder / "forecast.nc"))


def test_compare_scores_a_subset_beside_the_controls(estuary):
    run = fit(estuary[0][:40, ::2, ::2], method="climatology", compare="default", leads=1)
    assert set(run.metrics["methods"]) == {"default", *CONTROLS}


def test_options_that_can_do_nothing_are_named(run, estuary):
    maps = estuary[0][:40, ::2, ::2]
    idle = {"variable": "chl", "date_order": "dmy", "budget": "paper", "device": "cpu", "seed": 1}
    idle["station_column"] = "chl"
    summary = fit(maps, leads=1, **idle).summary
    assert {f"{name}= has no effect here." for name in idle} <= set(summary)
    assert "device= has no effect here." in predict(run, estuary[0], device="cpu").summary
    assert "no effect" not in predict(run, estuary[0].to_dataset(), variable="chlor_a").summary
    assert (
        "station_column= has no effect here."
        in predict(run, estuary[0], station_column="a").summary
    )


def test_predict_reads_the_station_column_that_fit_was_given(estuary):
    maps, buoys = estuary
    buoys = buoys.assign(calibrated=buoys["chlorophyll (ug/L)"] * 3)
    run = fit(maps[:40], stations=buoys, station_column="calibrated", leads=1)
    again = predict(run, maps[:40], stations=buoys)
    xr.testing.assert_equal(again, read_netcdf(run.folder / "forecast.nc"))


def test_a_forecast_without_stations_has_an_empty_table(estuary, tmp_path):
    maps = estuary[0][:40, ::2, ::2]
    inland = pd.DataFrame({"site": ["A"], "date": "2012-01-01", "chl": 1, "lat": 50, "lon": 100})
    summary = predict_file(fit(maps, leads=1), maps, tmp_path / "next.nc", stations=inland)
    assert "Stations left out for no observed water pixel nearby: A." in summary
    assert pd.read_csv(tmp_path / "next-stations.csv").empty


def test_checkpoints_outlive_a_refusal_and_refuse_other_maps(
    estuary, small_networks, tmp_path, monkeypatch
):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    maps, options = (
        estuary[0][:40, ::2, ::2],
        {"method": "cnn", "leads": 1, "out": tmp_path / "run"},
    )
    fit(maps, leads=1, out=tmp_path / "run")
    monkeypatch.setattr("fanyan.learn.training._SAVE_EVERY_S", 0)
    monkeypatch.setattr("fanyan.chl.job.train", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(maps, overwrite=True, **options)
    (checkpoint,) = tmp_path.rglob("*.pt")
    with pytest.raises(FanyanError, match="already exists"):
        fit(maps, **options)
    with pytest.raises(FanyanError, match="had other inputs or options"):
        fit(maps.copy(data=maps * 2), overwrite=True, resume=True, **options)
    assert checkpoint.exists()


def test_hong_kong_with_its_stations(data):
    folder = data / "chl/hongkong"
    metrics = fit(folder, stations=sorted(folder.glob("*.csv"))).metrics
    stations, reasons = metrics["stations"], list(metrics["unmatched_stations"].values())
    assert metrics["skill"] > 0
    assert 0.85 < metrics["coverage"] < 0.95
    assert (reasons, len(stations["by_station"])) == (["no coordinates"] * 18, 76)
    assert 1.4 < stations["satellite_ratio"] < 1.9
    assert stations["log_rmse"] < 0.9 * stations["methods"]["unadjusted pixel"]["log_rmse"]
    assert 0.85 < stations["coverage"] < 0.95


def test_oahu_beats_the_best_control_at_every_lead(data):
    by_lead = fit(data / "chl/oahu_occci_monthly.nc").metrics["by_lead"]
    assert all(lead["skill"] > 0.08 and 0.85 < lead["coverage"] < 0.95 for lead in by_lead)
