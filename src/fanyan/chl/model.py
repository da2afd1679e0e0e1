"""A fitted forecaster with its uncertainty and its history, and the forecasts that it issues."""

from dataclasses import replace
from typing import NotRequired, Self, TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from fanyan.chl import output
from fanyan.chl.inputs.series import LatLonGrid, Series
from fanyan.chl.inputs.stations import Stations
from fanyan.chl.inputs.steps import STEPS
from fanyan.chl.inputs.zones import Zones
from fanyan.chl.models.calibration import Adjustment, Arrays, Uncertainty, zone_spread
from fanyan.chl.models.methods import METHODS
from fanyan.chl.models.networks import Training
from fanyan.chl.models.past import NORMAL_THIRDS, Climate, Past, replay
from fanyan.chl.options import StepName
from fanyan.chl.output import Flag
from fanyan.learn.models import Model
from fanyan.notes import tr
from fanyan.progress import track

_RECENT_STEPS = 3  # a judgement: the steps that are "lately"


class Settings(TypedDict):
    """What `predict` reads of a run's settings. Most are the options that `fit` was given.

    `step` is that of the series, and `averaged` says whether its maps were averaged to it.
    `stations` has the columns of `Stations.places`. `trust` is where the run's notes on its skill
    start and end.
    """

    leads: int
    step: StepName
    averaged: bool
    threshold: float | None
    variable: str | None
    units: str | None
    station_column: NotRequired[str | None]  # format 1 lacks it
    stations: dict[str, list[str | float]] | None
    zone_names: NotRequired[list[str]]
    trust: NotRequired[tuple[int, int]]


class ChlModel(Model):
    """All that a run needs. It keeps its series, so a forecast needs only the newer maps.

    With a `threshold` in mg m-3, its forecasts include the probability of exceeding it.
    """

    stored = ("logs_", "water_", "first_", "latitude_", "longitude_", "forecaster", "uncertainty")
    optional = ("station_logs_", "zone_members_", "zone_uncertainty")

    def __init__(self, method: str, training: Training, threshold: float | None) -> None:
        self.leads, self.threshold = training.leads, threshold
        self.forecaster = METHODS[method].build(training)
        self.uncertainty, self.zone_uncertainty = Uncertainty(), Uncertainty()

    def fit(self, series: Series, stations: Stations | None, zones: Zones) -> Self:
        """Fit the forecaster to the whole series."""
        if zones.members.size:
            self.zone_members_ = zones.members
        self.logs_, self.water_, self.first_ = series.logs, series.water, series.first
        self.latitude_, self.longitude_ = series.grid.latitude, series.grid.longitude
        if stations:
            self.station_logs_ = stations.logs
            series = Adjustment(self.leads).fit(series, stations).merged(series, stations)
        self.forecaster.fit(series)
        return self

    def calibrate(self, at_pixels: np.ndarray, at_zones: np.ndarray) -> Self:
        """Learn the intervals and the odds from the standardized errors of the validation."""
        self.uncertainty.fit(at_pixels)
        self.zone_uncertainty.fit(at_zones)
        return self

    def history(self, settings: Settings) -> tuple[Series, Stations | None, Zones]:
        """What it was fitted to, given the settings of its run."""
        grid, places = LatLonGrid(self.latitude_, self.longitude_), settings["stations"]
        series = Series(grid, STEPS[settings["step"]], self.first_, self.logs_, self.water_)
        zones = Zones(series, settings.get("zone_names", ()), getattr(self, "zone_members_", None))
        return series, Stations(pd.DataFrame(places), self.station_logs_) if places else None, zones

    def skilful(self) -> np.ndarray:
        """For each lead, false if it fell back to climatology."""
        return getattr(self.forecaster, "skilful_", np.ones(self.leads, bool))

    def issue(
        self, series: Series, stations: Stations | None, zones: Zones, origins: np.ndarray
    ) -> xr.Dataset:
        """Forecasts from the `origins` of a series that starts where the history does."""
        merged, fitted = series, replace(series, logs=self.logs_)
        if stations:
            adjustment = Adjustment(self.leads).fit(fitted, stations.head(len(fitted)))
            stations = stations.head(len(series))
            merged = adjustment.merged(series, stations)
        shape, maps, means = (len(origins), self.leads, *series.water.shape), Arrays(), []
        for row, past in enumerate(replay(merged, track(origins, tr("Forecasting")))):
            logs, climate = self.forecaster.forecast(past), past.climate(self.leads)
            values = self._values(logs, past.error_scale(self.leads), climate, self.uncertainty)
            if not maps:
                maps = {name: np.full(shape, np.nan, np.float32) for name in values}
                maps["flags"] = np.full(shape, Flag.NO_FORECAST, np.uint8)
            for name, layer in (values | {"flags": self._flags(past)}).items():
                maps[name][row][:, series.water] = layer
            means.append([zones.mean(logs), zones.mean(climate.normal)])
        forecast = output.variables(maps, "", self.threshold)
        forecast.coords.update(output.grid_coordinates(series, self.leads))
        forecast.coords.update(output.time_coordinates(series, origins, self.leads))
        forecast.update(self._at_zones(fitted, zones, origins, *np.swapaxes(means, 0, 1)))
        if stations:
            forecast.update(self._at_stations(series, stations, origins, adjustment, maps))
        forecast.encoding["unlimited_dims"] = ["origin"]  # CF lets only that precede `lead`
        return forecast

    def _at_zones(
        self,
        fitted: Series,
        zones: Zones,
        origins: np.ndarray,
        logs: np.ndarray,
        normal: np.ndarray,
    ) -> xr.Dataset:
        """From the zones' mean forecasts and normals, as (origins, leads, zones)."""
        seasons = fitted.seasons_ahead(origins, self.leads)
        spread, uncertainty = zone_spread(fitted, zones)[seasons], self.zone_uncertainty
        if not hasattr(uncertainty, "quantiles_"):  # format 1 validated no zones
            uncertainty = Uncertainty().fit(np.empty((0, self.leads, 0)))
        climate = Climate.around(normal, spread, NORMAL_THIRDS)
        dataset = output.variables(
            self._values(logs, spread, climate, uncertainty), "zone", self.threshold
        )
        names = np.array(zones.names, object)
        return dataset.assign_coords(zone_name=("zone", names, {"long_name": "zone"}))

    def _at_stations(
        self,
        series: Series,
        stations: Stations,
        origins: np.ndarray,
        adjustment: Adjustment,
        maps: Arrays,
    ) -> xr.Dataset:
        """From the forecast `maps`, on the stations' own scales."""
        at_pixels = np.log10(stations.at_pixels(maps["estimate"][..., series.water]))
        logs = adjustment.forecast(series, stations, origins, at_pixels)
        climate = adjustment.climate(series, origins)
        values = self._values(logs, adjustment.spread_, climate, adjustment.uncertainty)
        stale = np.array([_not_seen_lately(stations.logs[: origin + 1]) for origin in origins])
        flags = maps["flags"].max(axis=(2, 3))[..., None] & Flag.IN_SAMPLE | stale[:, None]
        flags |= np.where(adjustment.settled_, 0, Flag.NEW_STATION)
        flags |= np.where(stations.has_pixel, 0, Flag.NO_PIXEL)
        values["flags"], places = flags.astype(np.uint8), stations.places
        return output.variables(values, "station", self.threshold).assign_coords(
            station_name=("station", places["station"].to_numpy(object), {"long_name": "station"}),
            station_lat=("station", places["latitude"].to_numpy(), output.NORTH),
            station_lon=("station", places["longitude"].to_numpy(), output.EAST),
        )

    def _values(
        self, logs: np.ndarray, spread: np.ndarray, climate: Climate, uncertainty: Uncertainty
    ) -> Arrays:
        """The variables of a log10 forecast, in mg m-3."""
        values = {"estimate": logs, "normal": climate.normal}
        values["anomaly"] = output.percent_off(logs, climate.normal)
        values |= uncertainty.describe(logs, spread, self.threshold, climate)
        values |= {name: 10 ** values[name] for name in ("estimate", "normal", "lower", "upper")}
        return {name: value.astype(np.float32) for name, value in values.items()}

    def _flags(self, past: Past) -> np.ndarray:
        """As (leads, pixels)."""
        return (
            np.where(past.years[past.seasons_ahead(self.leads)] == 0, Flag.UNSEEN_SEASON, 0)
            | _not_seen_lately(past.logs)
            | np.where(self.skilful(), 0, Flag.CLIMATOLOGY_ONLY)[:, None]
            | (Flag.IN_SAMPLE if past.origin < len(self.logs_) - 1 else 0)
        )


def _not_seen_lately(logs: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(logs[-_RECENT_STEPS:]).all(axis=0), Flag.NOT_SEEN_LATELY, 0)
