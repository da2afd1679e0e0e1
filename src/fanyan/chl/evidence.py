"""Rolling-origin validation, and its scores by method, lead, calendar month and station.

Each method is fitted on the first 70% of the steps, and forecasts from each later one.
"""

import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from fanyan.chl.hindcasts import Comparison, ForecastScores, Hindcasts, reliability
from fanyan.chl.inputs.series import Series, evenly, steps_after
from fanyan.chl.inputs.stations import Stations
from fanyan.chl.inputs.zones import Zones
from fanyan.chl.models.calibration import TERCILES, Adjustment, Arrays, zone_spread
from fanyan.chl.models.methods import CONTROLS, METHODS
from fanyan.chl.models.networks import Training
from fanyan.chl.models.past import NORMAL_THIRDS, Climate, replay
from fanyan.chl.output import grid_coordinates
from fanyan.core.evidence import Evidence, Scores, unstored
from fanyan.files.netcdf import ON_GRID
from fanyan.learn.metrics import mean
from fanyan.notes import tr
from fanyan.progress import track

TRAINING_SHARE = 0.7  # the paper's split
# These bound the time and the memory. A larger grid is scored on an even sample of its pixels.
_MOST_ORIGINS, _MOST_CASES = 150, 500_000
_STATION_CONTROLS = ("station climatology", "station persistence")
_TABLE_ROWS = 30_000  # keeps validation.csv to a few megabytes


class Backtest:
    """The named methods and the controls, fitted on the first steps and tried from each later one.

    The first of the `names` is the method of the run. Maps are scored as they come, and not kept,
    so memory does not grow with the origins.

    Attributes
    ----------
    known
        The number of steps that the `models` were fitted on. Each took so many `seconds`.
    origins, pixels
        The indices in the series of those that were scored.
    at_pixels, at_zones, at_stations
        The hindcasts. Those at any `stations` were put on their scales, and given intervals, by
        the `adjustment`, which was fitted on the known steps too.
    unseen
        Which of those at pixels are in a season in which the pixel had never been seen.
    squares
        The sums of squared log errors of the run's method and of climatology, then their counts,
        for each lead and every pixel.
    absolute_errors
        Each named method's sums in mg m-3, at the first lead, for every pixel.
    """

    def __init__(
        self,
        series: Series,
        stations: Stations | None,
        names: list[str],
        training: Training,
        zones: Zones | None = None,
    ) -> None:
        self.zones = zones or Zones(series)
        self.series, self.stations, self.training = series, stations, training
        self.method, self.leads = names[0], training.leads
        self.known = known = int(TRAINING_SHARE * len(series))
        merged, count = series, series.logs.shape[1]
        if stations:
            self.adjustment = Adjustment(self.leads).fit(series.head(known), stations.head(known))
            merged = self.adjustment.merged(series, stations)
        self.models, self.seconds = {}, {}
        for name in dict.fromkeys([*names, *CONTROLS]):
            start = time.perf_counter()
            self.models[name] = model = METHODS[name].build(training).fit(merged.head(known))
            self.seconds[name] = getattr(model, "seconds", time.perf_counter() - start)
        self.origins = evenly(np.arange(self.known - 1, len(series) - 1), _MOST_ORIGINS)
        self.pixels = evenly(np.arange(count), _MOST_CASES // (len(self.origins) * self.leads))
        self.squares = np.zeros((3, self.leads, count))
        self.absolute_errors = {name: np.zeros(count) for name in names}
        extra = self._roll(merged, stations.pixel if stations else self.pixels[:0])
        self.at_stations = self._at_stations(stations, extra) if stations else None

    def _roll(self, merged: Series, extra: np.ndarray) -> Arrays:
        """Score the forecasts from every origin, and return those at the `extra` pixels."""
        pixels, leads, kept = self.pixels, self.leads, np.r_[self.pixels, extra]
        shape = len(self.origins), leads
        estimates = {name: np.empty((*shape, len(kept)), np.float32) for name in self.models}
        truth, spread, *climate = np.empty((5, *shape, len(pixels)), np.float32)
        zones, means = self.zones, []
        self.unseen = np.empty(truth.shape, bool)
        for row, past in enumerate(replay(merged, track(self.origins, tr("Validating")))):
            observed = steps_after(self.series.logs, past.origin, leads)  # never a merged value
            truth[row], spread[row] = observed[:, pixels], past.error_scale(leads)[:, pixels]
            normal = (usual := past.climate(leads)).normal
            for kept_values, values in zip(climate, usual, strict=True):
                kept_values[row] = values[:, pixels]
            self.unseen[row] = past.years[past.seasons_ahead(leads)][:, pixels] == 0
            maps = {name: model.forecast(past) for name, model in self.models.items()}
            for name, values in maps.items():
                estimates[name][row] = values[:, kept]
            means.append(
                [zones.observed(observed, normal), *map(zones.mean, (normal, *maps.values()))]
            )
            errors = [maps[name] - observed for name in (self.method, "climatology")]
            self.squares += np.nan_to_num([*np.square(errors), np.isfinite(observed)])
            for name, total in self.absolute_errors.items():
                total += np.nan_to_num(abs(10 ** maps[name][0] - 10 ** observed[0]))
        sampled = {name: values[..., : len(pixels)] for name, values in estimates.items()}
        self.at_pixels = Hindcasts(self.method, truth, sampled, Climate(*climate), spread)
        self.at_zones = self._at_zones(*np.swapaxes(means, 0, 1))
        return {name: values[..., len(pixels) :] for name, values in estimates.items()}

    def _at_zones(self, truth: np.ndarray, normal: np.ndarray, *estimates: np.ndarray) -> Hindcasts:
        """From the zones' means, with an estimate for each of the `models`."""
        seasons = self.series.seasons_ahead(self.origins, self.leads)
        spread = zone_spread(self.series.head(self.known), self.zones)[seasons]
        climate = Climate.around(normal, spread, NORMAL_THIRDS)
        named = dict(zip(self.models, estimates, strict=True))
        return Hindcasts(self.method, truth, named, climate, spread)

    def _at_stations(self, stations: Stations, at_pixels: Arrays) -> Hindcasts:
        """Each method on the stations' own scales, beside the stations' own two controls."""
        series, origins, adjustment = self.series, self.origins, self.adjustment
        truth = np.array([steps_after(stations.logs, origin, self.leads) for origin in origins])
        normal = (climate := adjustment.climate(series, origins)).normal
        at_pixels = {n: np.where(stations.has_pixel, logs, np.nan) for n, logs in at_pixels.items()}
        steps = np.arange(len(series))[:, None]
        last_seen = np.maximum.accumulate(np.where(np.isfinite(stations.logs), steps, 0))
        latest = np.take_along_axis(stations.logs, last_seen, 0)[origins, None]
        names = [name for name in at_pixels if name == self.method or name not in CONTROLS]
        estimates = {n: adjustment.forecast(series, stations, origins, at_pixels[n]) for n in names}
        estimates["station climatology"] = normal
        estimates["station persistence"] = np.where(np.isnan(latest), normal, latest)
        estimates["unadjusted pixel"] = at_pixels[self.method]
        spread = np.broadcast_to(adjustment.spread_, truth.shape)
        bounds = adjustment.uncertainty.describe(estimates[self.method], spread, None, climate)
        return Hindcasts(self.method, truth, estimates, climate, spread, bounds)


class StationScores(ForecastScores, Comparison):
    """The first lead's at all stations together, the rest, and how stations relate to pixels."""

    by_station: dict[str, ForecastScores]
    satellite_ratio: float
    pairs: int
    weight_in_grid: float


@dataclass(frozen=True)
class Exceedance:
    """Brier scores at the first lead. The control is each pixel's seasonal rate in training.

    `rate` is the share of held-out values above the threshold. `reliability` has the mean
    `forecast` probability, the share `observed` and the `count`, in bins of the first.
    """

    threshold: float
    rate: float
    brier: float
    control_brier: float
    reliability: list[Scores]


@dataclass(frozen=True)
class Periods:
    """The first and last steps of each part, and how much was scored."""

    training: tuple[str, str]
    held_out: tuple[str, str]
    origins: int
    pixels: int
    pixels_scored: int


@dataclass(eq=False, kw_only=True)
class ChlEvidence(Evidence):
    """`methods` has the first lead's scores, and the control is the best one there.

    `terciles` has the `reliability` of the odds of below and of above normal, and `zones` the
    scores of each zone's mean, both at the first lead.
    `by_month`, `zones` and `unseen_season` are against climatology.
    `climatology_only_leads` is of the final model, and so is filled in once that is trained.
    """

    methods: dict[str, ForecastScores]  # type: ignore[assignment]
    log_rmse_by_lead: dict[str, list[float]]
    by_lead: list[ForecastScores]
    by_month: dict[int, ForecastScores]
    unseen_season: ForecastScores
    terciles: dict[str, list[Scores]]
    zones: dict[str, ForecastScores]
    split: Periods
    exceedance: Exceedance | None
    stations: StationScores | None
    unmatched_stations: dict[str, str]
    climatology_only_leads: list[int] = field(default_factory=list)
    backtest: Backtest = unstored()


def summarize(test: Backtest, threshold: float | None) -> ChlEvidence:
    """Score a backtest. With a `threshold` in mg m-3, its probability is scored too."""
    series, cases, stations = test.series, test.at_pixels, None
    cases.calibrate(threshold)
    test.at_zones.calibrate(threshold)
    terciles = map(reliability, *cases.terciles(np.s_[:, 0]))
    zones = [
        test.at_zones.against("climatology", np.s_[:, 0, n]) for n in range(len(test.zones.names))
    ]
    comparison = cases.compare(CONTROLS)
    for name, seconds in test.seconds.items():
        comparison["methods"][name]["seconds"] = seconds
    latitude, longitude = series.centres(test.pixels)
    table = _table(test, cases, pd.DataFrame({"latitude": latitude, "longitude": longitude}))
    if test.stations and test.at_stations:
        places = test.stations.places.drop(columns="pixel")
        stations = _station_scores(test.at_stations, places["station"], test.adjustment)
        table = pd.concat([table, _table(test, test.at_stations, places)], ignore_index=True)
        table.insert(0, "station", table.pop("station"))
    months = pd.DatetimeIndex(series.date(test.origins + 1)).month.to_numpy()
    training = series.label(0), series.label(test.known - 1)
    held_out = series.label(test.known), series.label(len(series) - 1)
    return ChlEvidence(
        score="log_rmse",
        method=test.method,
        control=comparison["by_lead"][0]["control"],
        **comparison,
        held_out=table,
        by_month={m: cases.against("climatology", (months == m, 0)) for m in np.unique(months)},
        unseen_season=cases.against("climatology", test.unseen),
        terciles=dict(zip(TERCILES[::2], terciles, strict=True)),
        zones=dict(zip(test.zones.names, zones, strict=True)),
        split=Periods(
            training, held_out, len(test.origins), series.logs.shape[1], len(test.pixels)
        ),
        exceedance=_exceedance(test, threshold) if threshold else None,
        stations=stations,
        unmatched_stations=test.stations.unmatched if test.stations else {},
        backtest=test,
    )


def skill_maps(test: Backtest) -> xr.Dataset:
    """The content of ``skill.nc``: the method's error and skill at each lead and pixel."""
    ours, climatology, count = test.squares
    with np.errstate(invalid="ignore", divide="ignore"):
        error, skill = np.sqrt(ours / count), 1 - np.sqrt(ours / climatology)
    maps = xr.Dataset(coords=grid_coordinates(test.series, len(count)))
    for name, values, long_name in (
        ("log_rmse", error, "RMSE of log10 chlorophyll-a"),
        ("skill", skill, "1 less the ratio of log RMSE to climatology's"),
        ("count", count, "held-out observations"),
    ):
        attributes = {"long_name": long_name, "units": "1"} | ON_GRID
        maps[name] = ("lead", "lat", "lon"), test.series.maps(values.astype(np.float32)), attributes
    return maps


def _station_scores(cases: Hindcasts, names: pd.Series, adjustment: Adjustment) -> StationScores:
    comparison = cases.compare(_STATION_CONTROLS)
    each = [cases.against("station climatology", np.s_[:, 0, n]) for n in range(len(names))]
    return {
        **comparison["by_lead"][0],
        **comparison,
        "by_station": dict(zip(names, each, strict=True)),
        "satellite_ratio": adjustment.ratio_,
        "pairs": adjustment.pairs_,
        "weight_in_grid": adjustment.to_pixel_,
    }


def _table(test: Backtest, cases: Hindcasts, places: pd.DataFrame) -> pd.DataFrame:
    """Rows of ``validation.csv``: each observed case, or an even sample of many, in mg m-3."""
    chosen = evenly(np.flatnonzero(np.isfinite(cases.truth)), _TABLE_ROWS)
    at = row, lead, place = np.unravel_index(chosen, cases.truth.shape)
    origin, date, estimates = test.origins[row], test.series.date, dict(cases.estimates)
    when = pd.DataFrame({"origin": date(origin), "lead": lead + 1, "date": date(origin + lead + 1)})
    logs = {"observed": cases.truth, "estimate": estimates.pop(cases.method)}
    logs |= {"lower": cases.bounds["lower"], "upper": cases.bounds["upper"], **estimates}
    values = pd.DataFrame({name: 10.0 ** log[at].astype(float) for name, log in logs.items()})
    where = places.iloc[place].reset_index(drop=True)
    return pd.concat([when, where.round(4), values.round(4)], axis=1)


def _exceedance(test: Backtest, threshold: float) -> Exceedance:
    series, limit = test.series, np.float32(np.log10(threshold))
    logs, truth = series.logs[: test.known, test.pixels], test.at_pixels.truth[:, 0]
    events, observations = (logs > limit).astype(float), np.isfinite(logs).astype(float)
    same_season = series.season(test.origins + 1)[:, None] == series.season(np.arange(test.known))
    all_year = events.sum(axis=0) / observations.sum(axis=0).clip(1)
    seasonal_rate = (same_season @ events + all_year) / (same_season @ observations + 1)
    seen = np.isfinite(truth)
    above, forecast = truth[seen] > limit, test.at_pixels.bounds["probability"][:, 0][seen]
    brier, control = mean((forecast - above) ** 2), mean((seasonal_rate[seen] - above) ** 2)
    return Exceedance(threshold, mean(above), brier, control, reliability(forecast, above))
