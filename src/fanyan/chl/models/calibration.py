"""From a forecaster's logarithms to a result: intervals, odds and the stations' scales."""

from dataclasses import replace
from typing import Self

import numpy as np

from fanyan.chl.inputs.series import Series
from fanyan.chl.inputs.stations import Stations
from fanyan.chl.inputs.zones import Zones
from fanyan.chl.models.past import LAST_STEP_ONLY, NORMAL_THIRDS, THIRDS, Climate, season_weights
from fanyan.errors import FanyanError
from fanyan.learn.intervals import LEVEL, Intervals
from fanyan.learn.models import Model

Arrays = dict[str, np.ndarray]
# The probabilities whose quantiles a run stores, and the places of the interval's ends among them.
_LEVELS = np.r_[0.001, 0.002, 0.005, np.arange(1, 100) / 100, 0.995, 0.998, 0.999]
_ENDS = np.searchsorted(_LEVELS, np.array([1 - LEVEL, 1 + LEVEL]) / 2 - 1e-9)
TERCILES = "below_normal", "near_normal", "above_normal"
_ODDS_STEP = 1 / 256  # so that the three sum to 1 exactly, and compress well
_USUAL_ZONE_SPREAD, _ZONE_PRIOR_YEARS = 0.1, 1  # judgements: of log10 means, until there are data
_FEWEST_ERRORS = 30  # a judgement: fewer say no more than the spread does
# The rest are judgements, tried on Hong Kong's stations. A prior counts as so many values.
_FEWEST_VALUES = 3  # before a station's offset is its own
_WIDEST_RATIO = 100  # of satellite to stations; beyond it, their units differ
_SEASON_WIDTH_MONTHS = 0.8
# Of means over all year, the network's and then a station's; then the same by season.
_MEAN_PRIORS = 1e-6, 0.5, 2.0, 3.0
_SLOPE_PRIOR, _STEEPEST_SLOPE = 5, 1.5
_MIDDLE_MEMORY_STEPS, _MEMORY_PRIOR, _MEMORY_PENALTY = 3, 0.5, 10
_LEFT_AFTER_A_MONTH = 0.5  # of a departure, until the records say otherwise
_USUAL_SPREAD, _NETWORK_PRIOR, _STATION_PRIOR = 0.3, 5, 10  # of log10 values about their means
_FITTED_MEANS, _FITTED_MEANS_PRIOR = 8, 4  # the degrees of freedom that a station's means use up


class Uncertainty(Model):
    """Quantiles of held-out log errors at each lead, in units of the pixel's seasonal spread.

    Blooms make errors lopsided, so the shape is kept. It is centred on the forecast, since a
    few years' bias need not last, and stretched until the interval covers 90% of those errors.
    """

    stored = ("quantiles_",)
    constants = {"levels": _LEVELS}

    def fit(self, scores: np.ndarray) -> Self:
        """`scores` is truth less forecast over the spread, as (origins, leads, places)."""
        self.quantiles_ = np.array([_quantiles(lead) for lead in scores.swapaxes(0, 1)], np.float32)
        return self

    def describe(
        self,
        logs: np.ndarray,
        spread: np.ndarray,
        threshold: float | None,
        climate: Climate | None = None,
    ) -> Arrays:
        """The `lower` and `upper` ends about log10 forecasts, and any probabilities.

        The last two axes are leads and places. `probability` is that of more than `threshold`, in
        mg m-3. With a `climate` come those of `TERCILES`.
        """
        lower, upper = self.quantiles_[:, _ENDS].T[..., None]
        result = {"lower": logs + lower * spread, "upper": logs + upper * spread}
        if threshold:
            result["probability"] = self._above((np.float32(np.log10(threshold)) - logs) / spread)
        if climate:
            # The limits lie about a mean of logarithms, so the errors must lie about theirs.
            mean = np.array(np.trapezoid(self.quantiles_, _LEVELS), np.float32)[:, None]
            low, high = (self._above((limit - logs) / spread + mean) for limit in climate[1:])
            low, high = (np.round(odds / _ODDS_STEP) * _ODDS_STEP for odds in (low, high))
            result |= dict(zip(TERCILES, (1 - low, low - high, high), strict=True))
        return result

    def _above(self, scores: np.ndarray) -> np.ndarray:
        """The probability of an error above each score, in its place."""
        for lead, quantiles in enumerate(self.quantiles_):
            scores[..., lead, :] = np.interp(scores[..., lead, :], quantiles, 1 - _LEVELS, 1, 0)
        return scores


def zone_spread(series: Series, zones: Zones) -> np.ndarray:
    """The usual size of the anomalies of each zone's mean, as (seasons, zones)."""
    seasons = series.seasons
    anomalies = np.full((len(series), len(zones.names)), np.nan)
    for steps, mean in series.by_season():
        anomalies[steps] = zones.observed(series.logs[steps], mean[None]) - zones.mean(mean[None])
    # Values lie nearer to a mean that they helped to make than new ones will.
    years = len(series) / series.step.per_year
    squares, seen = np.nan_to_num(anomalies) ** 2 * (years + 1) / (years - 1), ~np.isnan(anomalies)
    overall = (squares.sum(axis=0) + _USUAL_ZONE_SPREAD**2) / (seen.sum(axis=0) + 1)
    near = season_weights(series.step.seasons, _SEASON_WIDTH_MONTHS)[:, seasons]
    prior = _ZONE_PRIOR_YEARS * series.step.per_year
    return np.sqrt((near @ squares + prior * overall) / (near @ seen + prior))


class Adjustment:
    """Relates stations to their pixels, in logarithms, from the training steps alone.

    Each side has a seasonal mean, and the difference of the two is the bias. Departures from
    those means are tied by two regressions, so a noisy sample moves its pixel only as far as
    such samples have been found to agree with the satellite. A run does not store it, but fits it
    again to the series and the records that it keeps.

    Attributes
    ----------
    ratio_
        The median of satellite over station, on the `pairs_` steps that have both.
    means_, pixel_means_
        Of the stations and of their pixels, as (seasons, stations).
    to_pixel_, to_station_
        The share of one side's anomaly that shows on the other.
    settled_
        Which stations had enough training values to be merged into the grid.
    lasting_
        For each lead, the weights on the last and running values of what the pixel leaves over.
    spread_, thirds_
        The usual size of each station's anomalies, and their terciles in units of that.
    """

    def __init__(self, leads: int) -> None:
        self.leads = leads
        self.uncertainty = Uncertainty()

    def fit(self, series: Series, stations: Stations) -> Self:
        """Learn from a series and the stations' values at the same steps."""
        seasons, satellite = series.seasons, stations.at_pixels(series.logs)
        gaps = (satellite - stations.logs)[np.isfinite(satellite + stations.logs)]
        self.ratio_, self.pairs_ = 10 ** np.median(gaps) if gaps.size else np.nan, gaps.size
        if abs(np.log10(self.ratio_)) > np.log10(_WIDEST_RATIO):
            raise FanyanError(
                "The satellite reads {ratio:.3g} times the stations, so their units differ. "
                "Put the stations' unit in the header, as in 'chlorophyll (mg/L)'.",
                ratio=self.ratio_,
            )
        self.pixel_means_ = _seasonal_means(satellite, seasons, series.step.seasons)
        offsets = stations.logs - self.pixel_means_[seasons]
        self.means_ = self.pixel_means_ + _seasonal_means(offsets, seasons, series.step.seasons)
        self.settled_ = np.isfinite(stations.logs).sum(axis=0) >= _FEWEST_VALUES
        of_pixel, of_station = self._anomalies(series, stations)
        self.to_pixel_ = _slope(of_station, of_pixel)
        self.to_station_ = _slope(of_pixel, of_station)

        self.steps_ = len(series)
        residuals, memory, _ = self._memory(series, stations)
        identity = np.eye(memory.shape[-1])
        self.lasting_ = np.zeros((self.leads, len(identity)))
        errors = np.full((len(series), self.leads, len(stations.pixel)), np.nan)
        for lead in range(1, self.leads + 1):
            seen = np.isfinite(residuals[lead:])
            before, after = memory[:-lead][seen], residuals[lead:][seen]
            penalty = identity * (_MEMORY_PENALTY * after @ after / len(series) + 1)
            prior = identity[1] * _LEFT_AFTER_A_MONTH ** (12 * lead / series.step.per_year)
            pull = before.T @ after + penalty @ prior
            self.lasting_[lead - 1] = np.linalg.solve(before.T @ before + penalty, pull)
            errors[lead:, lead - 1] = of_station[lead:] - memory[:-lead] @ self.lasting_[lead - 1]
        counts, squares = np.isfinite(of_station).sum(axis=0), np.nansum(of_station**2, axis=0)
        pooled = squares.sum() + _NETWORK_PRIOR * _USUAL_SPREAD**2
        usual = pooled / (counts.sum() + _NETWORK_PRIOR)
        spread = np.sqrt((squares + _STATION_PRIOR * usual) / (counts + _STATION_PRIOR))
        self.uncertainty.fit(errors / spread)
        # Those errors are about means that they helped to make, and so are too small.
        self.spread_ = spread * np.sqrt(1 + _FITTED_MEANS / (counts + _FITTED_MEANS_PRIOR))
        scores = (of_station / spread)[np.isfinite(of_station)]
        is_enough = len(scores) >= _FEWEST_ERRORS
        self.thirds_ = np.quantile(scores, THIRDS) if is_enough else np.array(NORMAL_THIRDS)
        return self

    def climate(self, series: Series, origins: np.ndarray) -> Climate:
        """What is normal at each station, as (origins, leads, stations)."""
        normal = self.means_[series.seasons_ahead(origins, self.leads)]
        return Climate.around(normal, self.spread_, self.thirds_)

    def merged(self, series: Series, stations: Stations) -> Series:
        """The series with its gaps at station pixels filled. Satellite values are kept."""
        seasons = series.seasons
        values = self.pixel_means_[seasons] + self.to_pixel_ * self._anomalies(series, stations)[1]
        logs = series.logs.copy()
        for pixel in np.unique(stations.pixel[self.settled_ & stations.has_pixel]):
            here = values[:, self.settled_ & (stations.pixel == pixel)]
            fill = np.isnan(logs[:, pixel]) & np.isfinite(here).any(axis=1)
            logs[fill, pixel] = np.nanmean(here[fill], axis=1)
        return replace(series, logs=logs)

    def forecast(
        self, series: Series, stations: Stations, origins: np.ndarray, at_pixels: np.ndarray
    ) -> np.ndarray:
        """Each station's log10 forecast from its pixel's, both as (origins, leads, stations)."""
        seasons = series.seasons_ahead(origins, self.leads)
        _, memory, drift = self._memory(series, stations)
        lasting = np.einsum("osk,lk->ols", memory[origins], self.lasting_) + drift[origins, None]
        shared = self.to_station_ * np.nan_to_num(at_pixels - self.pixel_means_[seasons])
        return (self.means_[seasons] + shared + lasting).astype(np.float32)

    def _anomalies(self, series: Series, stations: Stations) -> tuple[np.ndarray, np.ndarray]:
        """Of the pixels and of their stations, each as (steps, stations)."""
        seasons = series.seasons
        satellite = stations.at_pixels(series.logs)
        return satellite - self.pixel_means_[seasons], stations.logs - self.means_[seasons]

    def _memory(self, series: Series, stations: Stations) -> tuple[np.ndarray, ...]:
        """What the pixel does not explain, its last and running values, and its drift.

        The drift is how far the values since training, up to each step, move a station's mean. It
        is all that puts a station that began later on its own scale.
        """
        of_pixel, of_station = self._anomalies(series, stations)
        residuals = of_station - self.to_station_ * np.nan_to_num(of_pixel)
        later = np.arange(len(series))[:, None] >= self.steps_
        counts = np.isfinite(residuals).cumsum(0)
        drift = np.nancumsum(residuals * later, 0) / (counts + _MEMORY_PRIOR)
        residuals -= drift
        decay = np.exp(-1 / np.array([LAST_STEP_ONLY, _MIDDLE_MEMORY_STEPS, series.step.per_year]))
        sums, weights = np.zeros((2, len(stations.pixel), len(decay)))
        memory = np.empty((*residuals.shape, 2 * len(decay)), np.float32)
        for step, residual in enumerate(residuals[..., None]):  # each station's, then the network's
            sums = sums * decay + np.nan_to_num(residual)
            weights = weights * decay + np.isfinite(residual)
            memory[step, :, : len(decay)] = sums / (weights + _MEMORY_PRIOR)
            memory[step, :, len(decay) :] = sums.sum(axis=0) / (weights.sum(axis=0) + _MEMORY_PRIOR)
        return residuals, memory, drift


def _quantiles(scores: np.ndarray) -> np.ndarray:
    scores = scores[np.isfinite(scores)]
    if len(scores) < _FEWEST_ERRORS:
        from scipy.special import ndtri

        return ndtri(_LEVELS)
    shape = np.quantile(scores, _LEVELS) - np.median(scores)
    lower, upper = abs(shape[_ENDS]) + 1e-6
    return shape * Intervals().fit(scores, np.where(scores < 0, lower, upper)).factor_


def _seasonal_means(values: np.ndarray, seasons: np.ndarray, count: int) -> np.ndarray:
    """Means by season and station, each drawn toward the network's as far as its data are thin."""
    near, seen = season_weights(count, _SEASON_WIDTH_MONTHS)[:, seasons], np.isfinite(values)
    means, all_year = np.zeros((count, values.shape[1])), np.ones((count, len(values)))
    stages = (all_year, True), (all_year, False), (near, True), (near, False)
    for (weights, pooled), prior in zip(stages, _MEAN_PRIORS, strict=True):
        sums, counts = weights @ np.nan_to_num(values - means[seasons]), weights @ seen
        if pooled:
            sums, counts = sums.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
        means += sums / (counts + prior)
    return means


def _slope(cause: np.ndarray, effect: np.ndarray) -> float:
    """Least squares through the origin, drawn toward zero when pairs are few."""
    both = np.isfinite(cause + effect)
    slope = cause[both] @ effect[both] / max(cause[both] @ cause[both], 1e-9)
    return float(np.clip(slope * both.sum() / (both.sum() + _SLOPE_PRIOR), 0, _STEEPEST_SLOPE))
