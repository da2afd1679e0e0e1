"""``fanyan chl predict``: a saved run applied to the latest maps."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from fanyan.chl.inputs.cube import Cube, find_sources, read_cube
from fanyan.chl.inputs.layers import GEOTIFFS
from fanyan.chl.inputs.quantity import are_whole, finite_sample
from fanyan.chl.inputs.series import MAX_VALUES, Series, evenly
from fanyan.chl.inputs.stations import describe_unmatched, match_stations, read_records
from fanyan.chl.inputs.zones import Zones
from fanyan.chl.model import ChlModel, Settings
from fanyan.chl.models.networks import NetworkForecaster, Training
from fanyan.chl.options import Predict, PredictFile, SeriesOptions
from fanyan.chl.outlook import doubts, outlook
from fanyan.chl.output import annotated, table_endings, write_forecast
from fanyan.core.results import Result, write_result
from fanyan.core.runs import open_run
from fanyan.errors import FanyanError
from fanyan.files.dates import parse_date
from fanyan.files.sources import as_list
from fanyan.learn.onnx import provider
from fanyan.notes import Note, Summary
from fanyan.options import takes

_MAX_FORECAST_VALUES = MAX_VALUES // 8  # a forecast has as many bytes as eight variables
_MARGIN_CELLS = 1 / 3  # around the run's outer centres: holds them, and no others
_LONGEST_GAP_YEARS = 50  # a judgement: maps that end later than this have wrong dates
# Judgements. Medians this many times apart are in other units; they are of the last steps given.
_WIDEST_RATIO, _COMPARED_STEPS, _FEWEST_COMPARED = 50, 50, 21
# Judgements too. Maps are misread if this many times as far from normal as another reading is, and
# as the run's own maps usually are.
_FAR_FROM_NORMAL, _COMPARED_PIXELS, _LOWEST_MG_M3 = 4, 2000, 0.001


@takes(Predict)
def predict(options: Predict) -> xr.Dataset:
    """Forecast from the last step of the series.

    The maps must cover the run's grid. The run keeps the maps and the records that it was fitted
    on, so the newer ones are enough; a step that is given replaces the run's own. `threshold`,
    `variable`, `units` and `station_column` are by default those given to `fit`.

    Returns
    -------
    xarray.Dataset
        `estimate` (the median), `lower`, `upper` and `normal` in mg m-3; `anomaly` in percent;
        the odds `below_normal`, `near_normal` and `above_normal`; and `flags`. All are over
        (origin, lead, lat, lon), with the valid dates as `time`. The same with ``zone_`` before
        each name, and with ``station_`` on the stations' own scales. The attribute `summary` gives
        the outlook, and says how far to trust it.

    Examples
    --------
    >>> import fanyan
    >>> maps, _ = fanyan.chl.simulate(years=5, shape=(8, 9))
    >>> run = fanyan.chl.fit(maps[:48], leads=2)
    >>> dict(predict(run, maps[48:], start="2015-10")["estimate"].sizes)
    {'origin': 3, 'lead': 2, 'lat': 8, 'lon': 9}
    """
    return Forecast(options).load()


@takes(PredictFile)
def predict_file(options: PredictFile) -> Summary:
    """Write what `predict` gives as CF NetCDF or as a GeoTIFF, and return the summary.

    Beside ``NAME.nc`` or ``NAME.tif``, any stations go to ``NAME-stations.csv``, and any zones to
    ``NAME-zones.csv`` and ``NAME-zone-series.csv``.

    Examples
    --------
    >>> import fanyan
    >>> maps, _ = fanyan.chl.simulate(years=5, shape=(8, 9))
    >>> run = fanyan.chl.fit(maps[:48], leads=2)
    >>> predict_file(run, maps[48:], "next.nc")[0]
    'Forecast for 2016-01 to 2016-02 from data up to 2015-12.'
    """
    out = Path(options.out)
    for folder in (name for name in as_list(options.series) if isinstance(name, str | Path)):
        if Path(folder).resolve() in out.resolve().parents and not out.exists():  # else an input
            raise FanyanError(
                "Inside {folder}, {out} would be read as a map. Choose another {--out}.",
                folder=folder,
                out=out,
            )
    if options.start is not None and out.suffix.lower() in GEOTIFFS:
        raise FanyanError(
            "A GeoTIFF holds only the latest forecast. With {--from}, write a .nc file."
        )
    return write_result(Forecast(options), options)


class Forecast(Result[xr.Dataset]):
    """A run's forecast from newer maps and records."""

    suffixes = (".nc", *GEOTIFFS)

    def __init__(self, options: Predict) -> None:
        super().__init__()
        self.options, self.run = options, open_run(options.run, "chl")
        self.fitted = cast(Settings, self.run.settings)

    def companions(self) -> Sequence[str]:
        has_stations = self.options.stations is not None or bool(self.fitted["stations"])
        return table_endings(stations=has_stations, zones=bool(self.fitted.get("zone_names")))

    def files(self) -> list[object]:
        return [self.run.folder, *find_sources(self.options)]

    def write(self, paths: Sequence[Path]) -> None:
        tables = dict(zip(self.companions(), paths[1:], strict=True))
        write_forecast(*self._issue(), paths[0], tables)

    def load(self) -> xr.Dataset:
        return self._issue()[0]

    def _issue(self) -> tuple[xr.Dataset, Series, Zones]:
        options, run, fitted = self.options, self.run, self.fitted
        start = None if options.start is None else parse_date(options.start, where=Note("{--from}"))
        if options.device == "cuda":
            provider(options.device)  # refuses a GPU that is not there
        training = Training(fitted["leads"], device=options.device)
        model = ChlModel(run.method, training, options.threshold or fitted["threshold"])
        history, stations, zones = model.restore(run.model).history(fitted)
        series, notes, simulated = self._read_maps(history)
        origins = _origins(series, start, model.leads)
        if options.stations is None:
            notes += options.unused("station_column")
        else:
            rows, dropped = read_records(options, stations, fitted.get("station_column"))
            newer = match_stations(rows, max(history, series, key=len))
            notes += [*dropped, *describe_unmatched(newer)]
            if len(newer.places):
                stations = stations.updated(newer) if stations else newer
        if not isinstance(model.forecaster, NetworkForecaster):
            notes += options.unused("device")
        with threadpool_limits(1):  # so that the number of cores cannot change the result
            forecast = model.issue(series, stations, zones, origins)
        trust = run.notes[slice(*fitted.get("trust", (0, 2)))]  # format 1 opened with its score
        self.notes = [*outlook(forecast, series), *trust, *doubts(forecast, series), *notes]
        return annotated(forecast, self.notes, run.method, simulated=simulated), series, zones

    def _read_maps(self, history: Series) -> tuple[Series, list[Note], bool]:
        """The run's series with the given maps in it, notes, and whether those are simulated.

        They are read as the run's own were.
        """
        options, fitted, step = self.options, self.fitted, history.step
        as_fitted = SeriesOptions(
            options.series,
            bbox=history.grid.box(_MARGIN_CELLS),
            variable=options.variable or fitted["variable"],
            units=options.units or fitted["units"],
            step=step.name if fitted["averaged"] else None,
            date_order=options.date_order,
        )
        cube = read_cube(as_fitted, expected=step)
        self.run.check_input(Note("these maps"), simulated=cube.simulated)
        notes = cube.notes + cube.unused(options)
        if (gap := cube.first - history.first - len(history)) > 0:
            note = Note(
                "No maps were given for the {steps} after the run's last, {date}. The forecast is "
                "better with them.",
                steps=step.count(gap),
                date=history.label(len(history) - 1),
            )
            notes.append(note)
        return _joined(history, cube, vouched=options.units is not None), notes, cube.simulated


def _joined(history: Series, cube: Cube, *, vouched: bool) -> Series:
    """The run's series, carried on or cut back to end where the cube does, with the cube's maps."""
    if not history.grid.matches(cube.grid):
        raise FanyanError(
            "The grids do not match: the run has {ours}, but there the maps have {theirs}. Give "
            "the product that the run was fitted on, or fit a new run.",
            ours=history.grid.extent,
            theirs=cube.grid.extent,
        )
    shift, year = cube.first - history.first, history.step.per_year
    length = shift + len(cube.values)
    ends = {"end": history.label(length - 1), "first": history.label(year)}
    if length <= year:
        raise FanyanError(
            "The maps end in {end}, but this run can forecast only from {first} on.", **ends
        )
    if length > len(history) + _LONGEST_GAP_YEARS * year:
        raise FanyanError("The maps end in {end}. Check their dates.", **ends)
    logs = np.full((length, history.logs.shape[1]), np.nan, np.float32)
    logs[: len(history)] = history.logs[:length]
    steps = [step for step in np.flatnonzero(cube.present) + shift if step >= 0]
    for step in steps:
        logs[step] = np.log10(cube.values[step - shift][history.water])
    usual, given = _median(history.logs), _median(logs[steps[-_COMPARED_STEPS:]])
    if max(given / usual, usual / given) > _WIDEST_RATIO:
        raise FanyanError(
            "The maps' median is {given:.3g} mg m-3 and the run's {usual:.3g}, so their units "
            "differ. Give the true one with {--units}.",
            given=given,
            usual=usual,
        )
    if not vouched:
        _check_scale(history, logs, np.array(steps[-_COMPARED_STEPS:], int))
    return dataclasses.replace(history, logs=logs)


def _check_scale(history: Series, logs: np.ndarray, steps: np.ndarray) -> None:
    """Refuse the new steps if they fit the run's seasons far better with a logarithm more or less.

    A few maps of logarithms may have no negative value to give them away. Whole numbers where the
    run had none are refused too.
    """
    if are_whole(10 ** finite_sample(logs[steps])) and not are_whole(
        10 ** finite_sample(history.logs)
    ):
        raise FanyanError(
            "The maps hold whole numbers and the run's did not, so they look like scaled counts. "
            "Apply their scale or, if they really are mg m-3, give {--units=mg/m3}."
        )
    pixels = evenly(np.arange(logs.shape[1]), _COMPARED_PIXELS)
    seasons = history.seasons
    means = pd.DataFrame(history.logs[:, pixels]).groupby(seasons).mean()
    given, normal = logs[steps][:, pixels], means.reindex(history.season(steps)).to_numpy()
    seen = np.isfinite(given + normal)
    if seen.sum() < _FEWEST_COMPARED:
        return
    given, normal = given[seen], normal[seen]
    usual = np.nanmedian(abs(history.logs[:, pixels] - means.reindex(seasons).to_numpy()))
    readings = given, 10**given, 10**given / np.log(10), np.log10(given.clip(_LOWEST_MG_M3))
    error, *others = (np.median(abs(reading - normal)) for reading in readings)
    if error > _FAR_FROM_NORMAL * max(min(others), usual):
        raise FanyanError(
            "The maps are {factor:.1f} times off the run's normal for their season, and fit it "
            "with a logarithm taken or undone. Say what they hold, with {--units=log10}, "
            "{--units=ln} or {--units=mg/m3}.",
            factor=10**error,
        )


def _median(logs: np.ndarray) -> float:
    """In mg m-3, or NaN of too few values."""
    sample = finite_sample(logs)
    return 10 ** float(np.median(sample)) if len(sample) >= _FEWEST_COMPARED else np.nan


def _origins(series: Series, start: object, leads: int) -> np.ndarray:
    """The indices of the steps from the one that holds `start`, or of the last alone."""
    first = last = len(series) - 1
    if start is not None:
        first = int(series.step.number(np.array(start, "datetime64[s]"))) - series.first
    if not series.step.per_year <= first <= last:
        ends = {"from": series.label(series.step.per_year), "to": series.label(last)}
        raise FanyanError("{--from} must lie between {from} and {to}, where the maps end.", **ends)
    if (last + 1 - first) * leads * series.water.size > _MAX_FORECAST_VALUES:
        raise FanyanError(
            "The forecasts from {first} on would be over the limit of {most:,} values. Give a "
            "later {--from}.",
            first=series.label(first),
            most=_MAX_FORECAST_VALUES,
        )
    return np.arange(first, last + 1)
